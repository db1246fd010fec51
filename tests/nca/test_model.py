import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.numpy import save_file

from capsulelib.errors import CapsuleError
from capsulelib.models import networks
from capsulelib.models.nca import randomness, weights
from capsulelib.models.nca.config import ENCAPSULATE, ENCAPSULATE_320, MULTISCALE
from capsulelib.models.nca.model import NCA, encode


def count(config):
    return sum(p.numel() for p in NCA(config).parameters())


def test_sizes_are_the_papers():
    assert 4 * count(ENCAPSULATE) == 38_672
    assert 4 * count(ENCAPSULATE_320) == 47_152
    assert count(MULTISCALE) <= 47_152
    assert all(v.channels % 16 == v.hidden % 16 == 0 for v in MULTISCALE.levels)


@pytest.mark.parametrize("seed, step", [(0, 0), (7, 79), (2**32 - 1, -18)])
def test_the_hash_equals_plain_integer_arithmetic(seed, step):
    def mix(x):
        x %= 2**32
        x = (x ^ x >> 16) * 0x85EBCA6B % 2**32
        x = (x ^ x >> 13) * 0xC2B2AE35 % 2**32
        return x ^ x >> 16

    expected = [mix(mix(seed + step * 0x9E3779B9) + cell) for cell in range(50)]
    assert randomness.draw(seed, step, 50)[0].tolist() == expected


def test_firing_and_noise_have_their_distributions():
    first, second = (randomness.fires(0, step, 40_000, 0.5) for step in (0, 1))
    assert (first.mean(), (first & second).mean()) == pytest.approx((0.5, 0.25), abs=0.01)
    assert randomness.fires(0, 0, 40_000, 1.0).all()
    noise = randomness.noise(3, 4, 10_000)
    assert (noise.mean(), noise.std()) == pytest.approx((0, 1), abs=0.02)


def test_a_step_changes_the_cells_that_fire_and_never_the_colour(make, frames):
    model = make("flat")
    before = model.enter(0, frames, None, np.arange(6))
    after = model.step(0, before, 5, np.arange(6))
    changed = (after != before).any(-1).flatten(1).numpy()
    assert (changed == randomness.fires(np.arange(6), 5, 64, 0.5)).all()
    assert torch.equal(after[..., :3], frames / 255)


@pytest.mark.parametrize("name", ["flat", "cascade"])
def test_an_answer_depends_on_the_seed_and_not_on_the_batch(make, frames, name):
    model = make(name)
    torch.testing.assert_close(model(frames)[2:3], model(frames[2:3]), atol=1e-4, rtol=1e-4)
    assert not torch.equal(model(frames, 1), model(frames, 2))


def test_a_bounded_state_stays_bounded(make, frames):
    model = make("cascade")
    model.rules[1].update.weight *= 100
    assert model(frames).abs().max() == model.config.gain


def test_log_colour_ratios_ignore_the_lamp():
    near, far = encode(torch.tensor([[232.0, 112, 72], [112, 52, 32]]), "log")
    torch.testing.assert_close(near[:2], far[:2])
    assert near[2] > far[2]


def test_weights_come_back_whole(make, frames, tmp_path):
    model = make("cascade")
    model.weights(seed=3).save(tmp_path / "w.safetensors")
    loaded = weights.load(tmp_path / "w.safetensors")
    assert (loaded.config, loaded.record) == (model.config, {"seed": 3})
    assert torch.equal(NCA.from_weights(loaded)(frames), model(frames))


def test_a_file_of_a_changed_rule_does_not_load_as_the_usual_one(make, tmp_path):
    model, path = make("cascade"), tmp_path / "w.safetensors"
    model.save(path, {})
    assert networks.load(path, NCA)[0].config == model.config
    model.rules[1].banks[0].dilation = model.rules[1].banks[0].padding = (2, 2)
    model.save(path, {})
    with pytest.raises(CapsuleError, match="another rule"):
        networks.load(path, NCA)


@pytest.mark.parametrize(
    "header, tensors, message",
    [
        ({"format_version": str(weights.VERSION + 1)}, {}, "newer format"),
        ({"format": "other"}, {}, '"format" is not'),
        ({"config": "{}"}, {}, "lacks 'levels'"),
        ({}, {"rules.0.hidden.bias": np.zeros(3, "f")}, "do not fit"),
        ({}, {"rules.0.hidden.bias": np.full(8, np.nan, "f")}, "not finite"),
    ],
)
def test_other_files_are_refused(make, tmp_path, header, tensors, message):
    path, good = tmp_path / "w.safetensors", make("flat").weights()
    good.save(path)
    with safe_open(path, "np") as file:
        metadata = file.metadata()
    save_file(good.tensors | tensors, path, metadata | header)
    with pytest.raises(CapsuleError, match=message):
        weights.load(path)


def test_a_pickle_is_not_opened(make, tmp_path):
    torch.save(make("flat").state_dict(), tmp_path / "w.safetensors")
    with pytest.raises(CapsuleError, match="Cannot read"):
        weights.load(tmp_path / "w.safetensors")


def test_dropout_acts_in_training_alone(make, frames):
    model = make("cascade").eval()
    plain = model(frames)
    model.rules[0].dropout = 0.5
    assert torch.equal(model(frames), plain)
    torch.manual_seed(0)
    assert not torch.equal(model.train()(frames), plain)
