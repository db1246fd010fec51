"""The host's kernels against the reference, and the binding around them."""

import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from capsulelib import engine
from capsulelib.engine import reference
from capsulelib.errors import CapsuleError
from capsulelib.models.nca.config import NEVER, Stop


def assert_all_agree(model, frames, seed=0, stop=NEVER):
    expected = reference.run(model, frames, seed, stop)
    for kernels in engine.KERNELS:
        found = engine.run(model, frames, seed, stop, kernels=kernels)
        for a, b in zip(found, expected, strict=True):
            assert_array_equal(a, b, kernels, strict=True)


@pytest.mark.parametrize("seed", range(60))
def test_random_models(random_case, seed):
    assert_all_agree(*random_case(seed))


def test_random_models_reach_both_limits_and_both_rules(random_case):
    seen, settled, skipped = set(), 0, 0
    for model, frames, seed, stop in map(random_case, range(60)):
        whole = engine.run(model, frames, seed)
        seen |= set(whole.logits.ravel() * 16)
        calm = Stop(stop.threshold, stop.min_steps, stop.cooldown)
        settled += (engine.run(model, frames, seed, calm).steps < whole.steps).any()
        healthy = Stop(healthy_below=stop.healthy_below)
        skipped += (engine.run(model, frames, seed, healthy).steps < whole.steps).any()
    assert seen == set(range(-127, 128))
    assert settled >= 3 and skipped >= 3


def test_shipped_model_on_the_phantom(default_model, phantom_frames):
    assert_all_agree(default_model, phantom_frames)


def test_shipped_model_on_real_frames(default_model, real_frames):
    assert_all_agree(default_model, real_frames[0][::16])


def test_a_frame_gives_the_same_in_any_batch_on_any_threads(random_case):
    model, frames, *_ = random_case(1)
    many = np.random.default_rng(0).integers(0, 256, (70, *frames.shape[1:]), np.uint8)[::-1]
    alone = np.vstack([engine.run(model, frame[None]).logits for frame in many])
    for threads in (1, 3, None):
        assert_array_equal(engine.run(model, many, threads=threads).logits, alone)
    assert engine.run(model, many[:0]).logits.shape == (0, model.size, model.size)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda frames: {"frames": frames[0]}, "uint8 frames of shape"),
        (lambda frames: {"frames": frames / 255}, "not float64"),
        (lambda frames: {"kernels": "pie"}, "runs the kernels portable"),
        (lambda frames: {"threads": 0}, "threads is 1 or more"),
        (lambda frames: {"stop": Stop(threshold=float("nan"))}, "no NaN"),
        (lambda frames: {"stop": Stop(cooldown=0)}, "cooldown from 1 up"),
    ],
)
def test_bad_arguments(random_case, change, message):
    model, frames, *_ = random_case(0)
    with pytest.raises(CapsuleError, match=message):
        engine.run(model, **{"frames": frames, **change(frames)})


def test_the_engine_imports_no_torch():
    code = "import sys, capsulelib.engine, capsulelib.device.emulate; exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
