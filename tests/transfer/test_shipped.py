"""The stored results are those of the shipped weights, and the commands give them."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.special import expit

from capsulelib.book import chapter
from capsulelib.data import phantom
from capsulelib.data.images import read_image
from capsulelib.experiment import results
from capsulelib.models import findings
from capsulelib.tasks.anomaly.detector import Detector
from capsulelib.tasks.transfer.study import Study


@pytest.fixture(scope="module")
def dataset(real_data, same_frames):
    stem = results.ASSETS / "transfer" / "all" / "mobilenet" / "scores"
    return same_frames(Study(chapter.start(data_dir=real_data)), stem, "all").data("all")


def stored(name):
    return results.shipped(f"transfer/all/{name}/scores")


@pytest.mark.parametrize("name", ["mobilenet", "distilled", "colour-rule"])
def test_a_sample_is_recomputed(dataset, real_data, monkeypatch, tmp_path, name):
    sample = dataset.part("test").groupby(["set", "anomaly", "blood"]).sample(1, random_state=0)
    study = Study(chapter.start("evaluate", real_data, out_dir=tmp_path))
    monkeypatch.setattr(study, "data", lambda _: replace(dataset, frames=sample))
    again = study.result(name)
    assert again.record["sha256"] == stored(name).record["sha256"]
    before = stored(name).table.set_index("frame").loc[again.table["frame"]]
    columns = [column for column in ("score", "dice", "polyp") if column in before]
    np.testing.assert_allclose(again.table[columns], before[columns], atol=0.03)


@pytest.mark.parametrize("name", ["mobilenet", "teacher"])
def test_a_detector_gives_the_scores_that_are_measured(
    dataset, real_data, monkeypatch, tmp_path, name
):
    rows = dataset.part("validation").query("set == 'see-ai'").groupby("anomaly").head(2)
    study = Study(chapter.start("evaluate", real_data, out_dir=tmp_path))
    monkeypatch.setattr(study, "data", lambda _: replace(dataset, frames=rows.assign(part="test")))
    measured = study.result(name).table.set_index("frame").loc[rows["frame"], "score"]
    scores = Detector(name).many(list(map(read_image, rows["image"])))
    np.testing.assert_allclose(scores, expit(measured), atol=0.1 if name == "teacher" else 0.01)


def test_score_says_what_and_where_in_the_frames_own_pixels(dataset, capsule, tmp_path):
    table = stored("mobilenet").table.query("label == 'angiectasia' and in_box == 1")
    name = table.loc[table["angiectasia"].idxmax(), "frame"]
    image = read_image(dataset.frames.set_index("frame").loc[name, "image"])
    (tmp_path / "in").mkdir()
    Image.fromarray(np.pad(image, ((40, 0), (100, 9), (0, 0)))).save(tmp_path / "in" / "a.png")
    assert capsule("score", tmp_path / "in", "--out", tmp_path / "out") == 0
    (row,) = pd.read_csv(tmp_path / "out" / "frames.csv").itertuples()
    true = dataset.boxes.set_index("frame").loc[[name]].iloc[0]
    assert (row.finding, row.usable) == ("angiectasia", 1) and row.p_angiectasia > row.p_polyp
    assert true.left <= ((row.left + row.right) / 2 - 100) / len(image) <= true.right
    assert true.top <= ((row.top + row.bottom) / 2 - 40) / len(image) <= true.bottom


def test_a_frame_that_shows_no_gut_is_unusable_and_no_finding():
    wall, rng = phantom.render(3, category="healthy").image, np.random.default_rng(0)
    bars = np.repeat(rng.integers(2, size=(1, 8, 3), dtype=np.uint8) * 255, 28, 1).repeat(224, 0)
    noise = rng.integers(256, size=wall.shape, dtype=np.uint8)
    usable, *others = Detector().findings([wall, 0 * wall, wall // 30, 0 * wall + 255, bars, noise])
    assert usable.usable
    assert [(each.usable, each.anomaly, each.name) for each in others] == [(False, False, "")] * 5


def test_a_box_is_drawn_around_the_highest_region_alone():
    maps = np.full((len(findings.OUTPUTS), 10, 10), -6.0)
    maps[:, 1, 1], maps[:, 5:7, 6:9] = 4, 6
    assert findings.box(np.zeros(len(maps)), maps) == pytest.approx((0.6, 0.5, 0.9, 0.7), abs=0.03)
