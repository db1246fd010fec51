"""The integer model against the float one."""

from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal

from capsulelib import engine
from capsulelib.engine.calibration import observe
from capsulelib.errors import CapsuleError
from capsulelib.models import registry
from capsulelib.models.nca import stopping, weights
from capsulelib.models.nca.config import ENCAPSULATE, MULTISCALE, NEVER, Level, Stop
from capsulelib.models.nca.model import NCA

ONE_LEVEL = replace(ENCAPSULATE, levels=(Level(16, 20, 18, 40),))
CASCADE = replace(MULTISCALE, levels=(Level(8, 3, 35, 48, 0.875), Level(16, 2, 11, 16, 1.0)))


@pytest.fixture
def frames(phantom_frames):
    return phantom_frames[:, ::4, ::4].copy()


def in_float(trained, frames, seed=0, stop=NEVER):
    return stopping.run(NCA.from_weights(trained), torch.from_numpy(frames).float(), stop, seed)


def error(found, expected):
    return np.sqrt(np.mean((found.logits - expected.logits) ** 2)) / expected.logits.std()


@pytest.mark.parametrize("padding", ["reflect", "zeros"])
@pytest.mark.parametrize(("config", "update"), [(ONE_LEVEL, 0.01), (CASCADE, 0.1)])
def test_int8_follows_float(random_weights, frames, config, update, padding):
    trained = random_weights(replace(config, padding=padding), update)
    found = engine.run(engine.quantise(trained), frames, seed=7)
    expected = in_float(trained, frames, seed=7)
    assert error(found, expected) < 0.1
    assert_array_equal(found.updates, expected.updates)


def test_updates_far_under_one_step_still_add_up(random_weights, frames):
    trained = random_weights(replace(ONE_LEVEL, levels=(Level(16, 80, 18, 16, 1.0),)), 0)
    trained.tensors["rules.0.hidden.weight"][:] = 0
    trained.tensors["rules.0.hidden.bias"][:] = 1
    trained.tensors["rules.0.update.weight"][:] = 0.002 / 16
    model = engine.quantise(trained, frames[:1])
    assert model.logit_scale / 65536 > 4 * 0.002
    drift = engine.run(model, frames[:1]).logits - in_float(trained, frames[:1]).logits
    assert abs(drift.mean()) < 0.1 * 80 * 0.002


def test_a_coarse_output_keeps_the_sign_of_its_logit(random_weights, frames):
    still = random_weights(replace(ONE_LEVEL, noise_mean=0.0), 0)
    found = engine.run(engine.quantise(still, frames), frames).logits
    expected = in_float(still, frames).logits
    assert_array_equal((found > 0)[expected != 0], (expected > 0)[expected != 0])


def test_both_rules_stop_where_the_float_model_does(random_weights, frames):
    trained = random_weights(CASCADE)
    model, pixels = engine.quantise(trained), torch.from_numpy(frames).float()
    changes = [change for _, change in stopping.evolve(NCA.from_weights(trained), pixels)]
    peaks = in_float(trained, frames, stop=Stop(healthy_below=99)).logits.max((1, 2))
    for stop, steps in [
        (Stop(1.1 * np.max(changes), min_steps=2, cooldown=1), 4),
        (Stop(0.9 * np.min(changes), min_steps=1, cooldown=1), 5),
        (Stop(healthy_below=peaks.max() + 0.3), 3),
        (Stop(healthy_below=peaks.min() - 0.3), 5),
    ]:
        assert set(engine.run(model, frames, stop=stop).steps) == {steps}
        assert set(in_float(trained, frames, stop=stop).steps) == {steps}


def test_the_order_of_additions_does_not_change_the_calibration(random_weights, frames):
    """Shuffled hidden units are summed in another order, as another BLAS might do."""
    trained = random_weights(ONE_LEVEL, 0.01)
    order, tensors = np.random.default_rng(0).permutation(40), dict(trained.tensors)
    for name, axis in (("hidden.weight", 0), ("hidden.bias", 0), ("update.weight", 1)):
        tensors[f"rules.0.{name}"] = tensors[f"rules.0.{name}"].take(order, axis)
    images = [[frame / 255] for frame in frames]
    [plain], [shuffled] = (observe(w, images) for w in (trained, replace(trained, tensors=tensors)))
    assert_array_equal(shuffled.seen.products, plain.seen.products)
    assert_array_equal(shuffled.units.total, plain.units.total[order])


@pytest.mark.parametrize("config", [ONE_LEVEL, CASCADE])
def test_an_untrained_model_quantises(config, frames):
    untrained = NCA(config).weights()
    assert error(engine.run(engine.quantise(untrained), frames), in_float(untrained, frames)) < 0.1


def test_what_cannot_be_quantised_is_explained(random_weights, frames):
    with pytest.raises(CapsuleError, match="limit on channels is 64; this model has 65"):
        engine.quantise(random_weights(replace(ENCAPSULATE, levels=(Level(8, 1, 65, 16),))))
    with pytest.raises(CapsuleError, match="a frame or more"):
        engine.quantise(random_weights(CASCADE), frames[:0])
    with pytest.raises(CapsuleError, match="grows without bound"):
        engine.quantise(random_weights(ONE_LEVEL, 100), frames)


def barely_trained(model):
    """Two small steps of Adam, as a smoke run takes."""
    torch.manual_seed(0)
    optimiser = torch.optim.Adam(model.parameters(), 2e-3)
    for pixels in torch.rand(2, 2, 16, 16, 3) * 255:
        optimiser.zero_grad()
        (model(pixels) - pixels[..., 0] / 64).square().mean().backward()
        optimiser.step()
    return model


def dilate(rule):
    for bank in rule.banks:
        bank.dilation = bank.padding = (2, 2)


def add_a_bank(rule):
    rule.banks.append(deepcopy(rule.banks[0]))
    rule.hidden = torch.nn.Linear(4 * rule.update.out_features, rule.hidden.out_features)


def squash(rule):
    rule.hidden.register_forward_hook(lambda layer, inputs, output: output.tanh() + 0)


@pytest.mark.parametrize("config", [ONE_LEVEL, CASCADE])
@pytest.mark.parametrize(
    ("change", "message"),
    [(dilate, "does something else"), (squash, "does something else"), (add_a_bank, "banks.2")],
)
def test_a_rule_that_the_engine_cannot_express_is_refused(config, change, message):
    torch.manual_seed(0)
    model = NCA(replace(config, padding="zeros"))
    engine.quantise(barely_trained(deepcopy(model)).weights())
    for rule in model.rules:
        change(rule)
    with pytest.raises(CapsuleError, match=message):
        engine.quantise(barely_trained(model).weights())


def test_the_refusal_needs_only_the_file(random_weights, tmp_path):
    model = NCA.from_weights(random_weights(CASCADE))
    dilate(model.rules[0])
    model.weights().save(tmp_path / "dilated.safetensors")
    with pytest.raises(CapsuleError, match="no dilation"):
        engine.load(tmp_path / "dilated.safetensors")


def test_a_model_that_rounds_badly_is_refused(random_weights):
    """Its answer is a small difference between channels that range widely."""
    trained = random_weights(replace(ONE_LEVEL, levels=(Level(16, 2, 8, 16, 1.0),)), 0)
    hidden, bias, update = (
        trained.tensors[f"rules.0.{name}"]
        for name in ("hidden.weight", "hidden.bias", "update.weight")
    )
    hidden[:], bias[:] = 0, 0
    hidden[[0, 1, 2, 3], [0, 1, 4, 5]] = 1  # red, green, and two hidden channels
    update[4, :2], update[5, 0], update[3, 2:4] = (100, 1), 100, (5, -5)
    with pytest.raises(CapsuleError, match="Eight bits cannot hold"):
        engine.quantise(NCA.from_weights(trained).weights())


def test_the_shipped_model_loses_at_most_a_hundredth_of_dice(default_model, real_frames):
    frames, masks = real_frames

    def dice(logits):
        found = logits > 0
        return np.mean(2 * (found & masks).sum((1, 2)) / (found.sum((1, 2)) + masks.sum((1, 2))))

    expected = dice(in_float(weights.load(registry.MODELS["joint"]), frames).logits)
    assert dice(engine.run(default_model, frames).logits) >= expected - 0.01


def test_a_file_is_quantised_again_only_when_it_has_changed(random_weights, tmp_path):
    random_weights(CASCADE).save(path := tmp_path / "mine.safetensors")
    first = engine.load(path)
    assert engine.load(path) is first
    random_weights(CASCADE, 0.05).save(path)
    assert engine.load(path).fingerprint != first.fingerprint
