"""The two promises. tests/released/ holds names that commit ad3a887 used, and files it wrote."""

import pkgutil
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from capsulelib import aliases, engine
from capsulelib.book import chapter
from capsulelib.data.images import read_image
from capsulelib.experiment import cache, results
from capsulelib.tasks.anomaly import shipped, tables
from capsulelib.tasks.anomaly.detector import Detector
from capsulelib.tasks.anomaly.study import Study
from capsulelib.tasks.bleeding import examples, models

RELEASED = Path(__file__).parent / "released"


def test_every_released_name_is_found():
    for name in (RELEASED / "names.txt").read_text().split():
        pkgutil.resolve_name(name)
    for old, new in aliases.MODULES.items():
        assert pkgutil.resolve_name(f"capsulelib.{old}") is sys.modules[f"capsulelib.{new}"]


def test_a_released_module_still_runs_as_a_program():
    command = [sys.executable, "-m", "capsulelib.cli", "--help"]
    assert "segment" in subprocess.check_output(command, text=True)


def test_a_released_model_name_gives_the_released_words():
    old, new = (Study(chapter.start()).result(name) for name in ("spotter", "patch-classifier"))
    assert old.record["cut"] == new.record["logit_threshold"]
    area = tables.figures(old).loc["spotter", "area"]
    assert area == tables.figures(new).loc["patch-classifier", "auroc"] > 0.5


def test_released_chapters_find_the_patch_classifier_and_a_default_with_its_methods():
    assert "spotter" in results.load(shipped.DEFAULT.parent / "scores").table
    model = Detector().model
    frames = torch.zeros(2, model.side, model.side, 3, dtype=torch.uint8)
    spots = model.spots(model.features(frames))
    assert spots.shape == (2, model.side // 16, model.side // 16)


def test_an_example_still_unpacks_into_three(tmp_path):
    image, truth, fold = examples.at_hand(tmp_path, 1)[0][0]
    assert image.shape[:2] == truth.shape and fold == 0


def test_released_weights_give_the_logits_in_a_released_cache():
    logits = cache.cached(RELEASED / "logits.cache", pytest.fail)
    frame = read_image(RELEASED / "frames" / "blood.png")[None]
    for name in ("automaton", "network"):
        model, record = models.load(RELEASED / f"{name}.safetensors")
        np.testing.assert_allclose(models.predict(model, frame), logits[name], atol=1e-4)
        assert record == {"seed": 0}
    blob = engine.load(RELEASED / "automaton.nca")
    np.testing.assert_array_equal(engine.run(blob, frame).logits, logits["blob"])


def test_a_released_result_opens():
    result = results.load(RELEASED / "scores")
    assert result.table.to_dict("list") == {"frame": ["=1.png", "007"], "spotter": [1.5, -2.0]}
    assert result.record == {"model": "spotter", "cut": 0.25}


def test_a_released_score_folder_resumes(capsule, tmp_path):
    out = shutil.copytree(RELEASED / "score", tmp_path / "out")
    (out / "frames.csv").unlink()
    assert capsule("score", RELEASED / "frames", "--out", out) == 0
    before, after = (pd.read_csv(folder / "frames.csv") for folder in (RELEASED / "score", out))
    pd.testing.assert_frame_equal(after, before, atol=1e-3)


def test_a_released_segment_folder_is_replaced_whole(capsule, tmp_path):
    out = shutil.copytree(RELEASED / "segment", tmp_path / "out")
    assert capsule("segment", RELEASED / "frames" / "blood.png", "--out", out) == 0
    assert [path.name for path in out.glob("masks/*")] == ["blood.png"]
