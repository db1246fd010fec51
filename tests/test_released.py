"""What users stored keeps opening. tests/released/ holds files that commit ad3a887 wrote."""

from pathlib import Path

import numpy as np
import pytest
import torch

from capsulelib import engine
from capsulelib.data.images import read_image
from capsulelib.experiment import cache, results
from capsulelib.models import networks
from capsulelib.models.detectors import MobileNet
from capsulelib.tasks.bleeding import models

RELEASED = Path(__file__).parent / "released"


def test_released_weights_give_the_logits_in_a_released_cache():
    logits = cache.cached(RELEASED / "logits.cache", pytest.fail)
    frame = read_image(RELEASED / "frames" / "blood.png")[None]
    for name in ("automaton", "network"):
        model, record = models.load(RELEASED / f"{name}.safetensors")
        np.testing.assert_allclose(model.predict(frame), logits[name], atol=1e-4)
        assert record == {"seed": 0}
    blob = engine.load(RELEASED / "automaton.nca")
    np.testing.assert_array_equal(engine.run(blob, frame).logits, logits["blob"])


def test_a_released_result_opens_in_todays_words():
    result = results.load(RELEASED / "scores")
    assert result.table.to_dict("list") == {
        "frame": ["=1.png", "007"],
        "patch-classifier": [1.5, -2.0],
    }
    assert result.record == {"model": "patch-classifier", "logit_threshold": 0.25}


def test_a_mobilenet_with_a_layer_for_unusable_frames_opens(tmp_path):
    stored, frames = MobileNet(32).eval(), np.full((1, 32, 32, 3), 99, np.uint8)
    stored.unusable = torch.nn.Conv2d(1056, 1, 1)
    stored.save(tmp_path / "old.safetensors", {"cut": 2.0})
    model, record = networks.load(tmp_path / "old.safetensors", MobileNet)
    np.testing.assert_array_equal(model.predict(frames)[0], stored.predict(frames)[0])
    assert record == {"logit_threshold": 2.0}
