"""The joint automaton: how it grows, and that its stored results are those of its weights."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

from capsulelib import engine
from capsulelib.book import chapter
from capsulelib.data import phantom
from capsulelib.data.files import sha256
from capsulelib.experiment import results
from capsulelib.models import networks
from capsulelib.models.nca.model import NCA
from capsulelib.tasks.bleeding.shipped import DISTILLED
from capsulelib.tasks.joint import recipe, scoring, tables
from capsulelib.tasks.joint.study import Study


def test_new_units_change_nothing():
    start = networks.load(DISTILLED, NCA)[0]
    levels = tuple(replace(level, hidden=level.hidden + 16) for level in start.config.levels)
    recipe.grow(wider := NCA(replace(start.config, levels=levels)), start)
    frame = torch.tensor(phantom.render(1, 0, 64, "blood").image)[None].float()
    with torch.no_grad():
        before, after = (model.answers(frame, 0, recipe.MAPS)[-1] for model in (start, wider))
    assert before.std() > 0.1
    torch.testing.assert_close(after, before, atol=1e-3, rtol=0)


@pytest.mark.parametrize(
    ("name", "columns"), [("joint", ["joint", "separate"]), ("masks", ["score", "dice"])]
)
def test_a_sample_is_recomputed(real_data, same_frames, monkeypatch, tmp_path, name, columns):
    study = Study(chapter.start("evaluate", real_data, out_dir=tmp_path))
    dataset = same_frames(study, results.ASSETS / "joint" / name).data("")
    sample = dataset.part("test").groupby(["set", "anomaly", "blood"]).sample(2, random_state=0)
    monkeypatch.setattr(study, "data", lambda _: replace(dataset, frames=sample))
    again, stored = study.result(name).table, results.shipped(f"joint/{name}").table
    keys = [key for key in ("frame", "model") if key in stored]
    before = again[keys].merge(stored, "left")
    np.testing.assert_allclose(again[columns], before[columns], atol=0.01)


@pytest.mark.parametrize(
    ("name", "task"),
    [("joint", "triage"), ("masks", "bleeding"), ("depth", "depth"), ("recordings", "triage")],
)
def test_results_name_the_shipped_weights(name, task):
    record = results.shipped(f"joint/{name}").record
    assert record["sha256"] == sha256([results.ASSETS / "joint" / recipe.FILE])
    assert record["separate"] == engine.load(scoring.SEPARATE[task], task).fingerprint


def test_a_dropped_frame_costs_only_its_score():
    played = pd.DataFrame({"steps": [8, 8, 15], "joint": [0, 1, 0], "separate": [0, 0, 1]})
    played[list(tables.MODELS)] = played[list(tables.MODELS)].astype(bool)
    separate = pd.Series({"triage": 5, "bleeding": 6, "depth": 7})
    found = tables.costs(played, pd.Series({8: 2, 15: 9}), separate)
    assert found.to_dict("list") == {"joint": [2, 9, 9], "separate": [5, 5, 18]}


@pytest.mark.parametrize("command", ["segment", "depth", "score"])
def test_the_commands_take_it(capsule, tmp_path, command):
    (frames := tmp_path / "in").mkdir()
    for category in ("blood", "healthy"):
        Image.fromarray(phantom.render(1, 0, 128, category).image).save(frames / f"{category}.png")
    assert capsule(command, frames, "--out", tmp_path / "out", "--weights", "joint") == 0
    table = pd.read_csv(tmp_path / "out" / "frames.csv")
    assert list(table["frame"]) == ["blood.png", "healthy.png"] and table["error"].isna().all()
