"""The engine's arithmetic in numpy: the definition that every set of kernels must match."""

import numpy as np
from numpy.typing import ArrayLike

from capsulelib.engine import calls
from capsulelib.engine.blob import LANES, TOP, Layer, Model, Stage
from capsulelib.models.nca import randomness
from capsulelib.models.nca.config import IMAGE, NEVER, Stop

FRACTION = 8  # bits that a colour keeps until it is averaged
FULL = TOP << FRACTION


def encode(model: Model, frame: np.ndarray, size: int) -> np.ndarray:
    """(size, size, 3): the image lanes of a level."""
    mixed = model.curve[frame].astype(np.int64) @ model.mix[:, :3].T + model.mix[:, 3]
    colour = (mixed >> 10).clip(-FULL, FULL)
    side = model.size // size
    divisor = side * side << FRACTION
    return (colour.reshape(size, side, size, side, -1).sum((1, 3)) + divisor // 2) // divisor


def neighbours(state: np.ndarray, fire: np.ndarray, border: np.ndarray | None) -> np.ndarray:
    """(firing cells, 9, lanes) of a (size, size, lanes) state. With no `border` cell, reflect."""
    padded = np.pad(state, ((1, 1), (1, 1), (0, 0)), "reflect")
    if border is not None:
        padded[[0, -1]] = padded[:, [0, -1]] = border
    y, x = np.nonzero(fire)
    dy, dx = np.divmod(np.arange(9), 3)
    return padded[y[:, None] + dy, x[:, None] + dx]


def _finish(layer: Layer, sums: np.ndarray) -> np.ndarray:
    return (sums.astype(np.int32) + layer.bias) >> np.repeat(layer.shift, LANES)


def _dense(layer: Layer, x: np.ndarray) -> np.ndarray:
    # Sums stay under 2²⁴, so float32 is exact, and BLAS is far faster than numpy's integers.
    return _finish(layer, x.astype(np.float32) @ layer.weights.T.astype(np.float32))


def step(level: Stage, state: np.ndarray, drawn: np.ndarray, reflect: bool) -> np.ndarray:
    """The next state. `drawn` is (size, size): each cell's hash."""
    fire = drawn >> 24 < level.fire
    around = neighbours(state, fire, None if reflect else level.zero)
    banks = level.banks.weights.reshape(2, -1, 9).astype(np.int32)
    sums = np.hstack([np.einsum("ntc,ct->nc", around, bank) for bank in banks])
    seen = np.hstack([around[:, 4], _finish(level.banks, sums).clip(-TOP, TOP)])
    units = _dense(level.hidden, seen).clip(0, TOP)
    dither = ((drawn[fire] >> 16) % 2**level.dither_bits).astype(np.int32)
    change = (_dense(level.update, units) + dither[:, None]) >> level.dither_bits
    after = state.copy()
    after[fire, : change.shape[1]] += change
    return after.clip(-TOP, TOP)


def noise(model: Model, seed: int) -> np.ndarray:
    """(size, size, lanes): the first level's starting state, before the image is put in."""
    size, lanes = model.levels[0].size, range(len(model.noise))
    sums = np.stack([randomness.byte_sums(seed, IMAGE + c, size**2) for c in lanes], -1)
    gain, offset = model.noise.T
    return ((sums * gain + offset) >> 16).clip(-TOP, TOP).reshape(size, size, -1)


def _run_one(model: Model, frame: np.ndarray, o: calls.Options) -> tuple[np.ndarray, int, int]:
    state, first, steps, updates = noise(model, o.seed), 0, 0, 0
    for level in model.levels:
        size, free, calm = level.size, level.channels - IMAGE, 0
        state = enlarge(state[..., : len(level.zero)], size)
        state[..., free : level.channels] = encode(model, frame, size)
        for index in range(level.steps):
            drawn = randomness.draw(o.seed, first + index, size**2).reshape(size, size)
            before, state = state, step(level, state, drawn, model.reflect)
            steps, updates = steps + 1, updates + int((drawn >> 24 < level.fire).sum())
            change = np.abs(state - before)[..., 1:free] * level.unit[1:free].astype(np.int64)
            is_calm = index + 1 >= o.min_steps and change.sum() < o.threshold * change.size
            calm = calm + 1 if is_calm else 0
            if calm >= o.cooldown:
                break
        first += level.steps
        highest = int(state[..., : 2 if model.joint else 1].max())  # blood, and any anomaly
        may_end = o.skip_healthy and not (model.joint and level is model.levels[0])
        if may_end and highest * model.logit_scale < o.healthy_below:
            break
    return enlarge(state[..., model.lane], model.size), steps, updates


def enlarge(grid: np.ndarray, size: int) -> np.ndarray:
    return grid.repeat(size // len(grid), 0).repeat(size // len(grid), 1)


def run(model: Model, frames: ArrayLike, seed: int = 0, stop: Stop = NEVER) -> calls.Result:
    """As `capsulelib.engine.run`, and far slower."""
    pixels, options = calls.checked_frames(frames, model.size), calls.options(seed, stop)
    maps, counts = np.empty(pixels.shape[:3], np.int8), np.empty((2, len(pixels)), np.int64)
    for i, frame in enumerate(pixels):
        maps[i], counts[0, i], counts[1, i] = _run_one(model, frame, options)
    return calls.Result(calls.logits(maps, model.logit_scale), *counts)
