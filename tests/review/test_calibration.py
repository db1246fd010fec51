import json
import re
from statistics import NormalDist

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from capsulelib.data import phantom
from capsulelib.errors import CapsuleError
from capsulelib.pipeline import calibration, conformal
from capsulelib.review.calibrate import check_healthy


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
    assert capsule("score", healthy, "--out", tmp_path / "bad", "--threshold", 5) == 2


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


def test_a_diseased_set_is_refused_with_its_worst_frames(capsule, tmp_path, capsys):
    for number in range(10):
        image = phantom.render(number, 0, 96, "healthy").image
        if number % 2:  # a pool of blood over two thirds of the view
            image = np.where(np.arange(96)[:, None, None] > 32, image * [0.8, 0.15, 0.15], image)
        Image.fromarray(image.astype(np.uint8)).save(tmp_path / f"{number}.png")
    out = tmp_path / "c.json"
    options = "calibrate", tmp_path, "--out", out, "--false-alarms", 0.2
    assert capsule(*options) == 2 and not out.exists()
    named = re.findall(r"(\d)\.png: score", capsys.readouterr().err)
    assert sorted(named[:5]) == list("13579")
    assert capsule(*options, "--force") == 0 and out.exists()


@pytest.mark.parametrize("count", [19, 60, 450])
def test_mild_alarms_of_an_unlike_camera_pass_and_lesions_do_not(count):
    def scores(logits):
        return pd.DataFrame({"frame": "a", "anomaly": 1 / (1 + np.exp(-logits)), "blood": 0.03})

    # A third of this camera's healthy frames are over the default threshold.
    healthy = np.array([NormalDist(-0.6, 1.4).inv_cdf((i + 0.5) / count) for i in range(count)])
    check_healthy(scores(healthy))
    for diseased in (healthy + 1.5, np.where(np.arange(count) % 4, healthy - 3, 4)):
        with pytest.raises(CapsuleError, match="do not look healthy"):
            check_healthy(scores(diseased))


@pytest.mark.parametrize(
    "change, named",
    [
        ({"anomaly": {"threshold": "0,5", "weights": ["a"]}}, 'anomaly.threshold.* is "0,5"'),
        ({"anomaly": {"threshold": 7, "weights": ["a"]}}, "anomaly.threshold.* 0 to 1"),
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
