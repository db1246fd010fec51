"""The stored results are those of the shipped weights, on real frames."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from capsulelib import engine
from capsulelib.book import chapter
from capsulelib.experiment import results
from capsulelib.models import networks
from capsulelib.tasks.anomaly import batches, shipped, tables
from capsulelib.tasks.anomaly.detector import Detector
from capsulelib.tasks.anomaly.study import Study

WITH_WEIGHTS = [
    ("kvasir-capsule", "ensemble"),
    ("kvasir-capsule", "spotter"),
    (shipped.BOTH, "spotter"),
    (shipped.BOTH, "screen"),
]


@pytest.mark.parametrize(("data", "model"), WITH_WEIGHTS)
def test_a_sample_is_recomputed(real_data, data, model):
    folder = shipped.FOLDER / data / model
    stored, run = (
        results.load(folder / "scores"),
        Study(chapter.start(data_dir=real_data)).run(model, data),
    )
    assert stored.record["data_digest"] == run.dataset.digest
    assert stored.table["frame"].tolist() == run.dataset.test["frame"].tolist()
    sample = run.dataset.test.groupby(["set", "label"]).sample(1, random_state=0)
    again = replace(run, dataset=replace(run.dataset, table=sample)).score(folder)
    assert again.record["sha256"] == stored.record["sha256"]
    names = [name for name in tables.TITLES if name in stored.table]
    before = stored.table.set_index("frame").loc[sample["frame"], names]
    np.testing.assert_allclose(again.table[names], before, atol=0.03)


def test_the_shipped_models_keep_their_sizes():
    assert networks.parameters(Detector().model) <= 4_000_000
    assert len(engine.load(shipped.SCREEN).blob) < 70_000


def test_the_command_gives_the_stored_scores(real_data, capsule, tmp_path):
    stored = results.load(shipped.DEFAULT.with_name("scores")).table.set_index("frame")["spotter"]
    assert capsule("score", real_data / "see-ai" / "Bleeding", "--out", tmp_path) == 0
    rows = pd.read_csv(tmp_path / "frames.csv")
    rows = rows.join(stored, on="Bleeding/" + rows["frame"], how="inner")
    assert len(rows) > 20 and (rows["anomaly"] == (rows["spotter"] > 0)).all()
    np.testing.assert_allclose(rows["anomaly_score"], 1 / (1 + np.exp(-rows["spotter"])), atol=1e-3)


def test_a_round_field_of_view_is_no_anomaly(real_data):
    rows = Study(chapter.start(data_dir=real_data)).run("spotter").dataset.part("training")
    rows = rows.groupby("anomaly").sample(20, random_state=0)
    y, x = np.mgrid[:224, :224] - 111.5
    frames = batches.read(rows["image"], 224) * (np.hypot(x, y) < 112)[..., None]
    flagged = pd.Series(Detector().many(frames) > 0.5).groupby(rows["anomaly"].values).mean()
    assert flagged[False] <= 0.25 and flagged[True] >= 0.6  # the circle cuts some lesions off
