import numpy as np
import pytest
import torch

from capsulelib.models.nca import stopping
from capsulelib.models.nca.config import Stop


@pytest.mark.parametrize(
    "loud, expected",
    [([], 14), ([9], 14), ([10], 15), ([13], 18), ([14, 19], 24), ([15], 14), (range(31), 30)],
)
def test_the_papers_rule(loud, expected):
    changes = np.array([[1.0 if step in loud else 0.0] for step in range(1, 31)])
    assert stopping.stops(changes, Stop(0.1)) == [expected]


def test_only_hidden_channels_count_as_change():
    after = torch.tensor([9.0, 9, 9, 9, 1, -3]).expand(1, 2, 2, 6)
    assert stopping.change(torch.zeros_like(after), after) == [2]


@pytest.mark.parametrize("name", ["flat", "cascade"])
def test_without_a_rule_the_run_is_whole(make, frames, name):
    model = make(name)
    run = stopping.run(model, frames)
    np.testing.assert_array_equal(run.logits, model(frames))
    assert (run.steps == model.config.steps).all()


def test_frames_stop_apart_and_then_cost_nothing(make, frames):
    model = make("flat")
    states, changes = map(list, zip(*stopping.evolve(model, frames), strict=True))
    stop = Stop(float(np.median(np.max(changes[9:14], 0))))
    computed = []
    model.rules[0].hidden.register_forward_hook(lambda _, x, y: computed.append(len(y)))

    run = stopping.run(model, frames, stop)

    assert len(set(run.steps)) > 1
    np.testing.assert_array_equal(run.steps, stopping.stops(np.stack(changes), stop))
    assert sum(computed) == run.updates.sum()
    for i, steps in enumerate(run.steps):
        np.testing.assert_allclose(run.logits[i], model.read(states[steps - 1])[i], atol=1e-4)


def test_a_clearly_healthy_frame_skips_the_fine_level(make, frames):
    model = make("cascade")
    coarse, fine = model.answers(frames)
    peaks = coarse.amax((1, 2))
    left = (peaks < peaks.mean()).numpy()
    run = stopping.run(model, frames, Stop(healthy_below=float(peaks.mean())))
    assert 0 < left.sum() < len(frames)
    np.testing.assert_array_equal(run.steps, np.where(left, 3, 5))
    np.testing.assert_array_equal(run.logits[left, ::2, ::2], coarse[left])
    np.testing.assert_allclose(run.logits[~left], fine[~left], atol=1e-4)


def test_a_carried_state_replaces_the_noise(make, frames):
    model = make("flat")
    first = stopping.run(stopping.shortened(model, 3), frames)
    kept = first.carry.clone()
    second = stopping.run(stopping.shortened(model, 1), frames, carry=first.carry)
    np.testing.assert_array_equal(second.logits, model.read(model.step(0, kept, 0, 0)))
    assert torch.equal(first.carry, kept)
