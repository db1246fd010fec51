import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from capsulelib import engine
from capsulelib.data import phantom, view
from capsulelib.device.generate import c_array
from capsulelib.errors import CapsuleError
from capsulelib.pipeline import conformal
from capsulelib.tasks.bleeding import shipped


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
    assert capsule("calibrate", healthy, "--out", path, "--false-alarms", 0.2) == 0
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
    assert capsys.readouterr().err.count("not a file from") == 2 and mine.read_text() == "[]"


@pytest.mark.parametrize("logit", [-2.3, 0.0, 1.7])
def test_a_model_with_a_moved_threshold_marks_what_lay_over_it(logit):
    model = engine.load(shipped.DEFAULT)
    frames = [view.shrink(phantom.render(i, category="blood").image) for i in range(3)]
    before, after = (engine.run(m, frames).logits for m in (model, model.with_threshold(logit)))
    assert 0 < (after > 0).mean() < 1
    np.testing.assert_array_equal(after > 0, before > logit)


def test_the_firmware_gets_both_thresholds(capsule, fitted, tmp_path):
    assert capsule("firmware", "generate", "--out", tmp_path, "--calibration", fitted) == 0
    content, source = json.loads(fitted.read_text()), (tmp_path / "main" / "models.c").read_text()
    moved = engine.load(shipped.DEFAULT).with_threshold(content["bleeding"]["threshold"])
    assert c_array(moved.blob) in source
    assert f"(const app_policy){{{content['triage']['threshold']}," in source
