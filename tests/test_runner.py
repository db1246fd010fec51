"""The runner, on a task of a few lines."""

import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pytest

from capsulelib.book import chapter
from capsulelib.data.files import locked
from capsulelib.errors import CapsuleError
from capsulelib.experiment import augment, results
from capsulelib.experiment.fingerprint import fingerprint
from capsulelib.experiment.results import Result
from capsulelib.experiment.runner import Recipe, Runner
from capsulelib.tasks.bleeding import automata, batches, recipes
from capsulelib.tasks.bleeding.study import Study as Bleeding

RATE, SCALE = 1, 1


def train(run, path):
    with open(run.settings.out_dir / "log", "a") as log:
        log.write("x")
    path.write_text(str(RATE))


def score(run):
    value = SCALE * int(run.weights("w.txt").read_text())
    return Result(run.data.frames[["frame"]].assign(value=value), {})


class Data(NamedTuple):
    name: str
    frames: pd.DataFrame


class Study(Runner):
    TASK, COMMAND, RECIPES = "toy", "train-toy", {"toy": Recipe(score, train, ("w.txt",))}

    def load(self, stored, only):
        paths = sorted(self.settings.data_dir.glob("*.png"))
        frames = pd.DataFrame({"frame": [p.name for p in paths], "part": "test", "image": paths})
        return Data("toys", frames if only is None else frames.merge(only[["frame"]]))


@pytest.fixture
def study(tmp_path):
    (tmp_path / "a.png").write_text("a")
    return lambda: Study(chapter.start("train", tmp_path, out_dir=tmp_path))


def test_only_a_changed_recipe_or_frame_trains_again(study, tmp_path, monkeypatch):
    def outcome():
        return study().result("toy").table["value"].item(), len((tmp_path / "log").read_text())

    assert outcome() == outcome() == (1, 1)
    monkeypatch.setitem(globals(), "RATE", 2)
    assert outcome() == (2, 2)
    monkeypatch.setitem(globals(), "SCALE", 10)  # only scoring reads this
    assert outcome() == (20, 2)
    (tmp_path / "a.png").write_text("b")
    assert outcome() == (20, 3)


def test_a_result_is_repeated_on_its_own_frames_of_a_larger_copy(study, tmp_path):
    first, stem = study().result("toy"), study().run("toy").folder / "scores"
    (tmp_path / "b.png").write_text("b")
    assert results.frames(stem)["frame"].tolist() == ["a.png"]
    (again := study()).frames_of = f"{stem}.json"
    assert again.result("toy").record == first.record
    (tmp_path / "a.png").unlink()
    (again := study()).frames_of = stem
    with pytest.raises(CapsuleError, match="lack 1 listed frames, such as a.png"):
        again.result("toy")


def test_two_runs_never_train_one_model_together(study):
    run = study().run("toy")
    with locked(run.folder / ".w.lock"), pytest.raises(CapsuleError, match="Another run"):
        run.result()


@pytest.mark.parametrize(
    "owner, name, value",
    [
        (recipes, "LOGIT_OFFSET", 1.0),
        (automata, "COARSE_WEIGHT", 0.5),
        (batches, "MIX", {"bleeding": 1}),
        (augment, "move", lambda batch, size: batch),
        (augment.recolour, "__defaults__", (2.0,)),
    ],
)
def test_a_fingerprint_covers_all_that_training_uses(monkeypatch, owner, name, value):
    before = fingerprint(recipes.RECIPES["multiscale"].train)
    monkeypatch.setattr(owner, name, value)
    assert fingerprint(recipes.RECIPES["multiscale"].train) != before


def test_a_fingerprint_is_the_same_in_another_process():
    code = (
        "from capsulelib.experiment.fingerprint import fingerprint\n"
        "from capsulelib.tasks.bleeding.recipes import RECIPES\n"
        "print(fingerprint(RECIPES))"
    )
    environment = os.environ | {"PYTHONHASHSEED": "1"}
    there = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert there.strip() == fingerprint(recipes.RECIPES)


def test_the_manuals_new_model_trains_and_is_scored(tmp_path, monkeypatch, capsys):
    page = (Path(__file__).parents[1] / "book" / "contributing.md").read_text("utf-8")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(Bleeding.RECIPES, "small", None)  # so that it is removed afterwards
    exec(page.split("```python")[1].split("```")[0], {"__name__": "__main__"})
    assert "small on phantom: Dice" in capsys.readouterr().out
    assert len(list(tmp_path.glob("runs/bleeding/*/small/fold?.safetensors"))) == 5
