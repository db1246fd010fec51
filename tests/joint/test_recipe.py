"""The joint automaton's targets, loss and figures."""

import pandas as pd
import pytest
import torch

from capsulelib.book import chapter
from capsulelib.data.files import ASSETS, sha256
from capsulelib.models.registry import MODELS
from capsulelib.tasks.anomaly.metrics import threshold
from capsulelib.tasks.joint import batches, metrics, recipe
from capsulelib.tasks.joint.study import Study

WALL, BLOOD = (torch.tensor(rgb)[:, None, None] / 255 for rgb in ((190, 120, 80), (150, 35, 20)))


def test_the_reddest_part_is_the_blood_even_where_it_fills_the_frame():
    spot, full = WALL.repeat(1, 32, 32), BLOOD * torch.linspace(0.5, 1, 32).expand(32, 32)
    spot[:, 8:20, 8:20] = BLOOD
    masks = batches.reddest_part(torch.stack([spot, full]))
    assert masks[0, 10:18, 10:18].all() and masks[0].sum() <= 14**2
    assert masks[1].all()


def test_a_few_wrong_cells_on_a_healthy_frame_cost_as_a_false_alarm():
    clean, masks = torch.full((1, 64, 64), -8.0), torch.zeros(1, 64, 64)
    specked = clean.clone()
    specked[0, :9, :9] = 3
    assert recipe.blood_loss(clean, masks) < 0.01 and recipe.blood_loss(specked, masks) > 2


def test_the_set_with_the_most_false_alarms_decides_a_threshold():
    rows = pd.DataFrame({"set": ["a"] * 101 + ["b"] * 102, "anomaly": [False] * 202 + [True]})
    scores = [*range(101), *range(50, 151), 1000]
    assert threshold(rows, scores) == pytest.approx(145)


def test_a_lesion_is_kept_by_any_of_its_frames():
    lesion = [1, 1, 0, 0, 0, 0, 2, 0, 0, 0, 0, 0]
    sent = [0, 1, 1, 0, 0, 0, 0, 1, 0, 0, 1, 0]
    table = pd.DataFrame({"number": range(12), "lesion": lesion, "sent": map(bool, sent)})
    found = metrics.sending(table)
    assert found.loc["the default firmware"].tolist() == pytest.approx([2, 0.5, 1 / 3])
    assert found.loc["one frame in 3"].tolist() == pytest.approx([2, 0.5, 1 / 3])


def test_a_refit_goes_on_from_a_first_fit_that_began_with_the_users_weights(tmp_path):
    study = Study(chapter.start("train", tmp_path, "smoke", out_dir=tmp_path), "phantom")
    mine = ASSETS / "joint/joint/joint.safetensors"
    for study.start, expected in ((mine, mine), ("shipped", MODELS["joint"])):
        refit = study.run("joint-refit")
        assert refit.of("joint").start(recipe.FILE) == expected
        assert refit.record()["started_from"] == sha256([expected])
