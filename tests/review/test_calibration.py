import json
import re
from statistics import NormalDist

import numpy as np
import onnx
import pandas as pd
import pytest
from PIL import Image

from capsulelib.data import phantom
from capsulelib.data.view import View
from capsulelib.errors import CapsuleError
from capsulelib.pipeline import calibration, conformal
from capsulelib.review import pools
from capsulelib.review.calibrate import check_healthy, check_sight
from capsulelib.tasks.bleeding.segment import Segmenter

# A detector whose logits are 11 + 3 x red / green of the frame's middle: over 14 on any wall.
REDNESS = """
<ir_version: 8, opset_import: ["" : 17]>
redness (uint8[n, 32, 32, 3] frames) => (float[n, 9] logits, float[n, 9, 2, 2] maps)
<int64[2] first = {14, 14}, int64[2] last = {22, 22}, int64[2] axes = {1, 2}, int64[1] red = {0},
 int64[1] green = {1}, float slope = {3}, float base = {11}, int64[4] shape = {1, 9, 2, 2}> {
    levels = Cast<to = 1>(frames)
    pixels = Add(levels, slope)
    middle = Slice(pixels, first, last, axes)
    means = ReduceMean<axes = [1, 2]>(middle)
    reds = Gather<axis = 3>(means, red)
    greens = Gather<axis = 3>(means, green)
    ratio = Div(reds, greens)
    scaled = Mul(ratio, slope)
    level = Add(scaled, base)
    maps = Expand(level, shape)
    logits = ReduceMean<axes = [2, 3], keepdims = 0>(maps)
}
"""


@pytest.fixture(scope="module")
def healthy(tmp_path_factory):
    """Twenty scenes, each filmed three times."""
    folder = tmp_path_factory.mktemp("healthy")
    for number in range(60):
        image = phantom.render(number // 3, 0, 96, "healthy").image
        Image.fromarray(image).save(folder / f"{number}.png")
    return folder


@pytest.fixture(scope="module")
def fitted(capsule, healthy, tmp_path_factory):
    path = tmp_path_factory.mktemp("calibration") / "camera.json"
    assert capsule("calibrate", healthy, "--out", path, "--false-alarms", 0.2, "--force") == 0
    return path


@pytest.mark.parametrize("count", [19, 30, 200])
def test_a_new_healthy_score_is_an_alarm_at_most_as_often_as_asked(count):
    scores = np.random.default_rng(0).random((4000, count))
    share = np.mean([1 - conformal.threshold(each, 0.05) for each in scores])
    assert 0.05 - 1 / (count + 1) < share < 0.052


def test_too_few_frames_are_refused_with_the_number_needed(capsule, healthy, tmp_path, capsys):
    with pytest.raises(CapsuleError, match="need 19 .* there are 18"):
        conformal.threshold(range(18), 0.05)
    assert capsule("calibrate", healthy, "--out", tmp_path / "c", "--false-alarms", 0.02) == 2
    assert "count as one" in capsys.readouterr().err and not list(tmp_path.iterdir())


@pytest.mark.parametrize("command", ["score", "segment", "review"])
def test_a_calibration_gives_the_false_alarms_that_were_asked(
    capsule, healthy, fitted, tmp_path, command
):
    content = json.loads(fitted.read_text())
    assert (content["frames"], content["distinct_frames"]) == (60, 20)
    assert capsule(command, healthy, "--out", tmp_path, "--calibration", fitted) == 0
    rows = pd.read_csv(tmp_path / "frames.csv")
    if command != "segment":
        assert rows["anomaly"].sum() == 3 * 3  # the threshold is the 17th of 20 scores
    if command != "score":
        assert (rows["bleeding_fraction"] > 0.01).sum() <= 3 * 3
    if command == "segment":
        assert (rows["bleeding_fraction"] > 0.01).any()


def test_a_threshold_by_hand(capsule, healthy, tmp_path):
    for command, lowest in (("score", 0), ("segment", -9)):
        assert (
            capsule(command, healthy / "0.png", "--out", tmp_path / command, "--threshold", lowest)
            == 0
        )
    assert pd.read_csv(tmp_path / "score" / "frames.csv")["anomaly"].item() == 1
    assert pd.read_csv(tmp_path / "segment" / "frames.csv")["bleeding_fraction"].item() > 0.7
    assert capsule("score", healthy, "--out", tmp_path / "bad", "--threshold", 1) == 2


def test_other_weights_and_other_files_are_refused(capsule, healthy, fitted, tmp_path, capsys):
    options = "segment", healthy, "--out", tmp_path / "out", "--calibration"
    assert capsule(*options, fitted, "--weights", "multiscale") == 2
    assert "other bleeding weights" in capsys.readouterr().err
    (mine := tmp_path / "notes.json").write_text("[]")
    assert capsule(*options, mine) == 2
    assert capsule("calibrate", healthy, "--out", mine, "--false-alarms", 0.2) == 2
    assert (
        capsys.readouterr().err.count("Cannot read the calibration") == 2
        and mine.read_text() == "[]"
    )


@pytest.mark.parametrize("count, bloody", [(10, 5), (26, 1)])
@pytest.mark.parametrize("force", [[], ["--force"]])
def test_no_calibration_blinds_a_model(capsule, healthy, tmp_path, capsys, count, bloody, force):
    for number in range(count):
        image = np.asarray(Image.open(healthy / f"{3 * (number % 20)}.png"))
        image = np.rot90(image, number // 20)
        if number < bloody:
            image, _ = pools.paint(image, 0.8)
        Image.fromarray(image).save(tmp_path / f"{number}.png")
    out = tmp_path / "c.json"
    share = 0.2 if count < 19 else 0.05
    assert capsule("calibrate", tmp_path, "--out", out, "--false-alarms", share, *force) == 2
    said = capsys.readouterr().err
    assert "would blind" in said and not out.exists()
    assert sorted(map(int, re.findall(r"(\d+)\.png: score", said)[:bloody])) == list(range(bloody))


def test_a_threshold_at_the_segmenters_ceiling_misses_painted_pools(healthy):
    sample, segmenter = pools.Pools(), Segmenter()
    for number in range(12):
        sample.offer(np.asarray(Image.open(healthy / f"{3 * number}.png")))
    middles = []
    for image, pool in sample.painted():
        ((logits, _),) = segmenter.logits([frame := View(image)])
        middles.append(np.nanmedian(frame.enlarge(logits)[pool]))
    painted = pd.DataFrame({"bleeding": middles})
    scores = pd.DataFrame({"frame": ["a"], "blood": 0, "anomaly": 0, "bleeding": 0})
    with pytest.raises(CapsuleError, match="would blind the segmenter"):
        check_sight(scores, {"bleeding": 7.97}, painted)


@pytest.mark.parametrize("role", ["anomaly", "bleeding", "triage"])
def test_each_model_must_still_find_most_pools(role):
    scores = pd.DataFrame({"frame": ["a"], "blood": 0, "anomaly": 0, "bleeding": 0, "triage": 0})
    painted = pd.DataFrame({role: [-1] * 10 + [4, 4, 8, 8, 8, 8, 8, 8, 8, 8]})
    check_sight(scores, {role: 7.9}, painted)
    with pytest.raises(CapsuleError, match="would find 0, and it now finds 10"):
        check_sight(scores, {role: 8}, painted)


def test_an_unlike_camera_is_calibrated_and_the_report_says_so(capsule, healthy, tmp_path):
    graph = onnx.parser.parse_model(REDNESS)
    onnx.save(graph, detector := tmp_path / "redness.onnx")
    (patient := tmp_path / "patient").mkdir()
    for number in range(3):
        image = np.asarray(Image.open(healthy / f"{3 * number}.png"))
        Image.fromarray(pools.paint(image, 0.8)[0] if number == 1 else image).save(
            patient / f"{10 * number}.png"
        )
    options = "--weights", detector
    fitted = tmp_path / "c.json"
    assert capsule("calibrate", healthy, "--out", fitted, "--false-alarms", 0.2, *options) == 0
    assert 1 - 1e-6 < json.loads(fitted.read_text())["anomaly"]["threshold"] < 1
    out = tmp_path / "out"
    assert capsule("review", patient, "--out", out, "--calibration", fitted, *options) == 0
    assert pd.read_csv(out / "frames.csv")["anomaly"][1] == 1
    assert "10.png" in pd.read_csv(out / "events.csv")["key"].tolist()
    assert "were calibrated" in (out / "report.html").read_text()


@pytest.mark.parametrize("count", [19, 60, 450])
def test_a_camera_that_moves_all_frames_passes_and_lesions_among_them_do_not(count):
    def scores(logits):
        return pd.DataFrame({"frame": "a", "anomaly": logits, "blood": 0.03})

    healthy = np.array([NormalDist(-0.6, 1.4).inv_cdf((i + 0.5) / count) for i in range(count)])
    for camera in (healthy, healthy + 1.5, 4 * healthy + 10):
        check_healthy(scores(camera))
    diseased = scores(np.where(np.arange(count) % 4, healthy - 3, 4))
    with pytest.raises(CapsuleError, match="do not look healthy"):
        check_healthy(diseased)
    check_healthy(diseased, force=True)
    one = scores(healthy)
    one.loc[0, ["anomaly", "blood"]] = 9, 0.9
    check_healthy(one, limit=8.9)
    with pytest.raises(CapsuleError, match="do not look healthy"):
        check_healthy(one, limit=9)


@pytest.mark.parametrize(
    "change, named",
    [
        ({"anomaly": {"threshold": "0,5", "weights": ["a"]}}, 'anomaly.threshold.* is "0,5"'),
        ({"anomaly": {"threshold": 7, "weights": ["a"]}}, "anomaly.threshold.* 0 to 1"),
        ({"anomaly": {"threshold": 1, "weights": ["a"]}}, "no score passes"),
        ({"anomaly": {"threshold": True, "weights": ["a"]}}, "anomaly.threshold.* true"),
        ({"anomaly": {"threshold": np.nan, "weights": ["a"]}}, "anomaly.threshold.* NaN"),
        ({"anomaly": {"weights": ["a"]}}, "anomaly.threshold.* missing"),
        ({"anomaly": {"threshold": 0.5}}, "anomaly.weights"),
        ({"anomaly": 0.5}, 'field "anomaly"'),
        ({"format_version": "1"}, "format_version"),
        ({"format_version": "one"}, "format_version"),
        ({"format_version": 2}, "newer format"),
        ({"format": "other"}, 'field "format"'),
    ],
)
def test_a_faulty_calibration_is_told_by_its_field(tmp_path, change, named):
    stored = {"format": "capsulelib.calibration", "format_version": 1}
    stored["anomaly"] = {"threshold": 0.25, "weights": ["a"]}
    (path := tmp_path / "c.json").write_text(json.dumps(stored), encoding="utf-8-sig")
    assert calibration.threshold(path, "anomaly", ["a"]) == 0.25
    path.write_text(json.dumps(stored | change))
    with pytest.raises(CapsuleError, match=named):
        calibration.threshold(path, "anomaly", ["a"])
    path.write_text('{\n"format": ,}')
    with pytest.raises(CapsuleError, match="line 2"):
        calibration.threshold(path, "anomaly", ["a"])
