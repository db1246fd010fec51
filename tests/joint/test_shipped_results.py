"""The stored results of `joint` and `mobilenet` are those of the weights beside them."""

from dataclasses import replace

import numpy as np
import pytest

from capsulelib.book import chapter
from capsulelib.data import combined, datasets, phantom
from capsulelib.data.files import ASSETS, sha256
from capsulelib.experiment import results
from capsulelib.models.registry import MODELS
from capsulelib.tasks.anomaly import study as anomaly
from capsulelib.tasks.anomaly.detector import Detector
from capsulelib.tasks.bleeding.segment import Segmenter
from capsulelib.tasks.joint import metrics
from capsulelib.tasks.joint import study as joint

FOLDERS = {
    "joint": "joint/joint",
    "joint-refit": "joint/joint-refit",
    "mobilenet": "anomaly/all/mobilenet",
    "mobilenet-refit": "anomaly/all/mobilenet-refit",
}


@pytest.fixture(scope="module")
def data(real_data):
    return combined.load("all", real_data, real_data)


@pytest.mark.parametrize("name", FOLDERS)
def test_a_sample_is_recomputed(data, real_data, monkeypatch, tmp_path, name):
    stored = results.shipped(f"{FOLDERS[name]}/scores")
    assert stored.record["sha256"] == sha256((ASSETS / FOLDERS[name]).glob("*.safetensors"))
    listed = results.frames(ASSETS / FOLDERS[name] / "scores")
    used = (combined.for_refit(data) if "refit" in name else data).frames
    assert listed[["frame", "part"]].values.tolist() == used[["frame", "part"]].values.tolist()

    tested = data.frames[data.frames["frame"].isin(stored.table["frame"])]
    sample = tested.groupby(["set", "anomaly", "blood"]).sample(3, random_state=0)
    sample = tested.loc[sample.index.union(tested.index[tested["boxes"].map(bool)][::25])]
    study = (joint if "joint" in name else anomaly).Study(
        chapter.start("evaluate", real_data, out_dir=tmp_path)
    )
    monkeypatch.setattr(study, "data", lambda _: replace(data, table=sample))
    again = study.result(name).table
    columns = again.filter(regex="^(score|triage)$|dice|in_box").columns
    before = again[["frame"]].merge(stored.table, "left")
    assert len(again) == len(sample)
    np.testing.assert_allclose(again[columns], before[columns], atol=0.01)


def test_depth_and_sending_are_those_of_the_shipped_weights():
    (shipped,) = sha256([MODELS["joint"]])
    for name in ("depth", "recordings"):
        assert results.shipped(f"joint/{name}/scores").record["sha256"][-1] == shipped


def test_the_default_firmware_loses_no_lesion_that_the_full_pass_finds():
    played = results.shipped("joint/recordings/scores").table
    lesions = played.query("lesion > 0").groupby("lesion")[["full", "sent"]].max()
    assert (lesions["full"] >= 0).any() and lesions.query("full >= 0")["sent"].all()
    assert metrics.sending(played)["normal_sent"].iloc[0] < 0.5


def test_the_graph_and_the_weights_are_one_model():
    frames = [phantom.render(1, 0, 160, kind).image for kind in ("blood", "healthy")]
    graph, weights = (
        Detector(MODELS["mobilenet"].with_suffix(s)) for s in (".onnx", ".safetensors")
    )
    np.testing.assert_allclose(graph.many(frames), weights.many(frames), atol=1e-3)


def test_frames_full_of_blood_alarm_and_pink_wall_does_not(data):
    """On reserved videos, which no fit has seen."""
    bleeding = data.frames.query("source == 'd369e4f163df4aba' and blood == 1")[::20]
    healthy = data.frames.query("source == 'fe5d372e43f94f68'")[::5]
    bleeding, healthy = (list(datasets.pixels(rows["image"], 224)) for rows in (bleeding, healthy))
    marked = [
        np.array([each.bleeding_fraction for each in Segmenter().many(frames)])
        for frames in (bleeding, healthy)
    ]
    assert (marked[0] > 0.01).mean() > 0.85 and (marked[1] > 0.01).mean() < 0.1
    assert (Detector().many(bleeding) > 0.5).mean() > 0.85
