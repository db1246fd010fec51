"""The motion task on the runner, and its stored results."""

import shlex

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from capsulelib.book import chapter
from capsulelib.data import change, phantom
from capsulelib.experiment import results
from capsulelib.tasks.motion import metrics, sets, tracker
from capsulelib.tasks.motion.study import Study


def test_the_stored_results_are_of_todays_depth_model_and_threshold():
    records = {name: Study(chapter.start()).result(name).record for name in Study.RECIPES}
    for record in records.values():
        words = shlex.split(record["command"])
        assert words[words.index("--dataset") + 1] in ("phantom", *sets.PUBLIC)
    assert records.pop("repeats")["same"] == change.SAME
    today = tracker.Automaton.load().model.fingerprint
    assert {record["depth_weights"] for record in records.values()} == {today}


def test_a_users_folder_is_measured(capsule, tmp_path, capsys):
    (frames := tmp_path / "mine").mkdir()
    for number, position in enumerate([0, 2, 4, 4]):
        image = phantom.render(19_005, position, 128, "healthy").image
        Image.fromarray(image).save(frames / f"{number}.png")
    options = "--dataset", frames, "--out", tmp_path / "runs"
    assert capsule("train-motion", "recordings", "repeats", *options) == 0
    (root,) = tmp_path.glob("runs/motion/mine-*")
    ours = results.load(root / "recordings").table.query("method == 'flow'")
    assert ours["tracked"].all() and ours["triple_degrees"].max() < 1 < ours["turn"].max()
    assert results.load(root / "repeats").table["repeat"].tolist()[-1]
    assert capsule("train-motion", "repeats", *options, "--from", "shipped") == 2
    assert "trains nothing" in capsys.readouterr().err


def test_a_lost_pair_counts_as_wrong():
    rows = [("turn", 30, np.nan, np.nan), ("zoom", 0.9, np.nan, np.nan), ("zoom", 0.9, 0, -0.1)]
    table = pd.DataFrame(rows, columns=["kind", "true", "roll", "advance"])
    table = table.assign(method="flow", depth="", tracked=table["roll"].notna())
    assert metrics.stills(table).iloc[0, :3].tolist() == [30, 0, 0.5]


def test_a_lesion_is_lost_only_if_all_its_frames_are_skipped():
    table = pd.DataFrame({"lesion": [0, 1, 1, 2], "repeat": [False, False, True, True]})
    found = metrics.repeats(table)
    assert (found["saved"], found["lost"]) == (0.5, 1)
    assert found["by_chance"] == pytest.approx(1 / 6 + 1 / 2)
