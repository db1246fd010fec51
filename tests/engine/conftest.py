"""Seeded random models, in integers and in floats."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from capsulelib import engine
from capsulelib.data import phantom, wcebleedgen
from capsulelib.data.images import read_image
from capsulelib.data.masks import read_mask
from capsulelib.engine import blob
from capsulelib.models.nca.config import IMAGE, Stop
from capsulelib.models.nca.weights import Weights, shapes


def random_layer(rng, outputs, live, low, bits=0):
    """Weights in the `live` columns, as large as the 20-bit sums allow."""
    outputs = blob.whole_vectors(outputs)
    weights = rng.integers(-128, 128, (outputs, len(live))) * live
    reach = blob.TOP * np.abs(weights).sum(1).max()
    weights = (weights * min(1, 0.95 * blob.MAX_SUM / reach)).astype(int)
    spread = 50 * np.sqrt((weights**2).sum(1).mean())
    shift = int(np.log2(spread / low)) - bits + rng.integers(-1, 2, outputs // 16)
    return blob.Layer(weights, rng.integers(-9000, 9000, outputs), shift.clip(0))


def with_log_colour(model, variant):
    """The engine has a short cut for log colour. Most variants just miss it."""
    hue, brightness = 1500, 400
    mix = np.array([[hue, -hue, 0, 12345], [0, hue, -hue, -54321], [brightness, brightness, 0, 10]])
    changes = [
        (2, 3, 0),
        (2, 3, 2**24),  # the brightness saturates
        (2, 3, 1),
        (2, 3, 0),
        (2, 3, -(2**24)),
        *((row, column, 300) for row in range(3) for column in range(3)),
    ]
    row, column, change = changes[variant % len(changes)]
    mix[row, column] += change
    return replace(model, mix=mix)


def make_case(seed):
    """A model, two frames, a seed and a stopping rule. Activations saturate at both ends."""
    rng = np.random.default_rng(seed)
    count = int(rng.integers(1, 4))
    first, levels = int(rng.integers(2, 20 >> (count - 1))), []
    for index, channels in enumerate(sorted(rng.integers(IMAGE + 2, 65, count), reverse=True)):
        stride, units = blob.whole_vectors(channels), 16 * int(rng.integers(1, 17))
        bits = int(rng.integers(0, 7))
        levels.append(
            blob.Stage(
                size=first << index,
                steps=int(rng.integers(1, 5)),
                channels=int(channels),
                fire=int(rng.choice([16, 128, 224, 256])),
                dither_bits=bits,
                zero=rng.integers(-127, 128, stride),
                unit=rng.integers(100, 1000, stride),
                banks=random_layer(rng, 2 * stride, np.ones(9, int), 50),
                hidden=random_layer(rng, units, np.tile(np.arange(stride) < channels, 3), 50),
                update=random_layer(rng, channels - IMAGE, np.ones(units, int), 40, bits),
            )
        )
    size, stride = levels[-1].size, len(levels[0].zero)
    model = blob.Model(
        size=size,
        levels=tuple(levels),
        reflect=bool(rng.integers(2)),
        logit_scale=4096,
        mix=np.c_[rng.integers(-2000, 2000, (3, 3)), rng.integers(-(2**24), 2**24, 3)],
        curve=rng.integers(-(2**15), 2**15, 256),
        noise=np.c_[rng.integers(0, 2**15, stride), rng.integers(-(2**24), 0, stride)],
    )
    stop = Stop(
        threshold=rng.choice([None, 0.05, 0.15, 0.3]),
        min_steps=int(rng.integers(3)),
        cooldown=int(rng.integers(1, 3)),
        healthy_below=rng.choice([None, None, 2.0, 7.0]),
    )
    frames = rng.integers(0, 256, (2, size, size, 3), np.uint8)
    if seed % 4 == 1:
        model = with_log_colour(model, seed // 4)
    if seed % 3 == 2 and levels[-1].channels >= IMAGE + 3:  # a joint model, with each map in turn
        model = replace(model, healthy_below=0)
    model = blob.parse(model.blob).as_task(list(blob.MAPS)[seed // 3 % 3])
    return model, frames, int(rng.integers(2**32)), stop


@pytest.fixture(scope="session")
def random_case():
    return make_case


@pytest.fixture(scope="session")
def random_weights():
    def make(config, update=0.03):
        rng = np.random.default_rng(0)
        tensors = {
            name: rng.normal(0, update if "update" in name else 0.2, shape).astype(np.float32)
            for name, shape in shapes(config).items()
        }
        return Weights(config, tensors)

    return make


@pytest.fixture(scope="session")
def default_model():
    return engine.load("joint")


@pytest.fixture(scope="session")
def phantom_frames():
    return np.stack([phantom.render(100 + i, size=64, category="blood").image for i in range(4)])


@pytest.fixture(scope="session")
def real_frames(real_data):
    """Bleeding frames of WCEBleedGen's training rows, and their masks, at 64 × 64."""
    rows = wcebleedgen.read(real_data / "wcebleedgen").query("bleeding and not test")[::8]

    def small(pixels):
        return np.asarray(Image.fromarray(pixels).resize((64, 64), Image.Resampling.BOX))

    frames = [small(read_image(path)) for path in rows["image"]]
    masks = [small(read_mask(path).astype(np.float32)) > 0.5 for path in rows["mask"]]
    return np.stack(frames), np.stack(masks)
