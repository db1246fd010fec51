"""The stored results are those of the shipped weights, on real frames."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from capsulelib import aliases, engine
from capsulelib.book import chapter
from capsulelib.experiment import results
from capsulelib.models import networks
from capsulelib.tasks.anomaly import batches, shipped, tables
from capsulelib.tasks.anomaly.detector import Detector
from capsulelib.tasks.anomaly.study import Study

WITH_WEIGHTS = [
    ("kvasir-capsule", "ensemble"),
    ("kvasir-capsule", "patch-classifier"),
    (shipped.BOTH, "patch-classifier"),
    (shipped.BOTH, "triage"),
]


@pytest.mark.parametrize(("data", "model"), WITH_WEIGHTS)
def test_a_sample_is_recomputed(real_data, same_frames, monkeypatch, tmp_path, data, model):
    stored = results.shipped(f"anomaly/{data}/{model}/scores")
    study = Study(chapter.start("evaluate", real_data, out_dir=tmp_path))
    stem = shipped.FOLDER / data / aliases.stored(model) / "scores"
    dataset = same_frames(study, stem, data).data(data)
    assert stored.table["frame"].tolist() == dataset.test["frame"].tolist()
    sample = dataset.test.groupby(["set", "label"]).sample(1, random_state=0)
    monkeypatch.setattr(study, "data", lambda _: replace(dataset, table=sample))
    again = study.result(model, data)
    assert again.record["sha256"] == stored.record["sha256"]
    names = [name for name in tables.TITLES if name in stored.table]
    before = stored.table.set_index("frame").loc[sample["frame"], names]
    np.testing.assert_allclose(again.table[names], before, atol=0.03)


def test_the_shipped_models_keep_their_sizes():
    assert networks.parameters(Detector().model) <= 4_000_000
    assert len(engine.load(shipped.TRIAGE).blob) < 70_000


def test_the_command_gives_the_stored_scores(real_data, capsule, tmp_path):
    stored = results.load(shipped.PATCH_CLASSIFIER.with_name("scores")).table.set_index("frame")[
        "spotter"
    ]
    assert (
        capsule(
            "score", real_data / "see-ai" / "Bleeding", "--out", tmp_path, "--weights", "spotter"
        )
        == 0
    )
    rows = pd.read_csv(tmp_path / "frames.csv")
    rows = rows.join(stored, on="Bleeding/" + rows["frame"], how="inner")
    assert len(rows) > 20 and (rows["anomaly"] == (rows["spotter"] > 0)).all()
    np.testing.assert_allclose(rows["anomaly_score"], 1 / (1 + np.exp(-rows["spotter"])), atol=1e-3)


def test_a_round_field_of_view_is_no_anomaly(real_data):
    rows = Study(chapter.start(data_dir=real_data)).run("patch-classifier").data.part("training")
    rows = rows.groupby("anomaly").sample(20, random_state=0)
    y, x = np.mgrid[:224, :224] - 111.5
    frames = batches.read(rows["image"], 224) * (np.hypot(x, y) < 112)[..., None]
    flagged = (
        pd.Series(Detector("patch-classifier").many(frames) > 0.5)
        .groupby(rows["anomaly"].values)
        .mean()
    )
    assert flagged[False] <= 0.25 and flagged[True] >= 0.6  # the circle cuts some lesions off
