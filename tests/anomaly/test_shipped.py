"""The stored result is that of the shipped ensemble, on real frames."""

from dataclasses import replace

import numpy as np

from capsulelib.book import chapter
from capsulelib.data.files import ASSETS
from capsulelib.experiment import results
from capsulelib.tasks.anomaly import tables
from capsulelib.tasks.anomaly.study import Study

STEM = ASSETS / "anomaly/kvasir-capsule/ensemble/scores"


def test_a_sample_is_recomputed(real_data, same_frames, monkeypatch, tmp_path):
    stored, study = (
        results.load(STEM),
        Study(chapter.start("evaluate", real_data, out_dir=tmp_path)),
    )
    dataset = same_frames(study, STEM, "kvasir-capsule").data("kvasir-capsule")
    assert stored.table["frame"].tolist() == dataset.test["frame"].tolist()
    sample = dataset.test.groupby("label").sample(1, random_state=0)
    monkeypatch.setattr(study, "data", lambda _: replace(dataset, table=sample))
    again = study.result("ensemble")
    assert again.record["sha256"] == stored.record["sha256"]
    before = stored.table.set_index("frame").loc[sample["frame"], list(tables.TITLES)]
    np.testing.assert_allclose(again.table[list(tables.TITLES)], before, atol=0.03)
