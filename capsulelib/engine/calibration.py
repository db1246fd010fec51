"""Run the float automaton and note the range of every activation.

Values are snapped to a binary grid and held in float64. Every sum is then exact, in whatever
order a BLAS adds it up, so the same frames give the same ranges on every machine.
"""

from dataclasses import dataclass, field
from importlib.resources import files
from typing import NamedTuple

import numpy as np
from PIL import Image
from tqdm import tqdm

from capsulelib.engine import reference
from capsulelib.errors import CapsuleError
from capsulelib.models.nca import randomness
from capsulelib.models.nca.config import IMAGE, OUTPUT
from capsulelib.models.nca.weights import Weights

LARGEST = 2**14  # of a state; beyond it, a logit would not fit the engine's 32 bits


class Rule(NamedTuple):
    """A level's float weights, with channels in the engine's order: the image comes last."""

    banks: np.ndarray  # (2, channels, 9)
    hidden: np.ndarray  # (units, 3, channels)
    bias: np.ndarray  # (units,)
    update: np.ndarray  # (channels that are not the image, units)


def rule(weights: Weights, level: int) -> Rule:
    def tensor(name: str) -> np.ndarray:
        return snap(weights.tensors[f"rules.{level}.{name}"], 16)

    channels = weights.config.levels[level].channels
    order = [*range(OUTPUT, channels), *range(IMAGE)]
    return Rule(
        np.stack([tensor(f"banks.{i}.weight").reshape(channels, 9)[order] for i in range(2)]),
        tensor("hidden.weight").reshape(-1, 3, channels)[..., order],
        tensor("hidden.bias"),
        tensor("update.weight")[OUTPUT:],
    )


def snap(values: np.ndarray, bits: int = 12) -> np.ndarray:
    scaled = values * np.float64(2**bits)
    np.rint(scaled, out=scaled)  # in place: a fresh array costs more than the arithmetic
    scaled *= 2.0**-bits
    return scaled


@dataclass
class Range:
    """What each column of an activation has been."""

    low: np.ndarray = field(default_factory=lambda: np.array(np.inf))
    high: np.ndarray = field(default_factory=lambda: np.array(-np.inf))
    total: np.ndarray = field(default_factory=lambda: np.array(0.0))
    products: np.ndarray = field(default_factory=lambda: np.array(0.0))
    count: int = 0

    def add(self, rows: np.ndarray) -> np.ndarray:
        self.low = np.minimum(self.low, rows.min(0, initial=np.inf))
        self.high = np.maximum(self.high, rows.max(0, initial=-np.inf))
        some = rows[:: 1 + len(rows) // 512]  # enough for the moments
        self.total, self.products = self.total + some.sum(0), self.products + some.T @ some
        self.count += len(some)
        return rows

    @property
    def mean(self) -> np.ndarray:
        return self.total / self.count

    @property
    def covariance(self) -> np.ndarray:
        return self.products / self.count - np.outer(self.mean, self.mean)


class Ranges(NamedTuple):
    last: Range  # (channels,): the state that a level ends with
    seen: Range  # (3 × channels,): the cell, then each bank
    units: Range  # (units,)


def shipped_frames(size: int) -> np.ndarray:
    """Phantom frames, stored because a renderer's last bits differ between processors."""
    with files("capsulelib").joinpath("assets/engine/calibration.png").open("rb") as file:
        strip = np.asarray(Image.open(file).convert("RGB"))
    side = strip.shape[1]
    nearest = np.arange(size) * side // size
    return strip.reshape(-1, side, side, 3)[:, nearest][:, :, nearest]


def observe(weights: Weights, images: list[list[np.ndarray]]) -> list[Ranges]:
    """The ranges of each level. `images[frame][level]` is (size, size, IMAGE), encoded."""
    config = weights.config
    rules = [rule(weights, index) for index in range(len(config.levels))]
    found = [Ranges(Range(), Range(), Range()) for _ in rules]
    for seed, pyramid in enumerate(tqdm(images, "Calibrating", delay=3, leave=False)):
        first, step = config.levels[0], 0
        noise = randomness.noise(seed, first.channels, first.size**2)[0, :, OUTPUT:]
        state = snap(config.noise_mean + config.noise_std * noise)
        state = state.reshape(first.size, first.size, -1)
        for level, image, r, ranges in zip(config.levels, pyramid, rules, found, strict=True):
            free = level.channels - IMAGE
            state = np.dstack([reference.enlarge(state[..., :free], level.size), snap(image)])
            for _ in range(level.steps):
                fire = randomness.fires(seed, step, level.size**2, level.fire_rate)
                fire = fire.reshape(level.size, level.size)
                fire[0, 0] = True  # so that no range is empty
                border = None if config.padding == "reflect" else np.zeros(level.channels)
                around = reference.neighbours(state, fire, border)
                after = around[:, 4, :free] + _change(r, around, ranges)
                state[fire, :free] = after.clip(-1, 1) if config.bounded else after
                if np.abs(state).max() > LARGEST:
                    raise CapsuleError(
                        "The model's state grows without bound: int8 cannot hold it."
                    )
                step += 1
            ranges.last.add(state.reshape(-1, level.channels))
    return found


def _change(r: Rule, around: np.ndarray, ranges: Ranges) -> np.ndarray:
    # einsum is faster when the channels lie side by side in both arrays.
    banks = snap(np.hstack([np.einsum("ntc,tc->nc", around, bank.T.copy()) for bank in r.banks]))
    seen = ranges.seen.add(np.hstack([around[:, 4], banks]))
    units = seen @ r.hidden.reshape(len(r.bias), -1).T
    units += r.bias
    units = snap(units.clip(0, out=units))
    return snap(ranges.units.add(units) @ r.update.T)
