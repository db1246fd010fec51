"""Run an automaton for as few steps as each frame needs. `Stop` describes the two rules."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from capsulelib.models.nca import randomness
from capsulelib.models.nca.config import NEVER, OUTPUT, Config, Stop
from capsulelib.models.nca.model import NCA


@dataclass(frozen=True)
class Run:
    logits: np.ndarray  # (frames, size, size)
    steps: np.ndarray  # (frames,)
    updates: np.ndarray  # (frames,) cells that fired
    carry: Tensor  # the first level's last state, from which the next frame may start


def change(before: Tensor, after: Tensor) -> np.ndarray:
    """Each frame's mean absolute change of the hidden channels."""
    return (after - before)[..., OUTPUT + 1 :].abs().mean((1, 2, 3)).cpu().numpy()


def count_down(counters: np.ndarray, changes: np.ndarray, done: int, stop: Stop) -> np.ndarray:
    """The paper's counters after a level's step number `done`. A frame stops at zero."""
    if stop.threshold is None or done < stop.min_steps:
        return counters
    return np.where(changes < stop.threshold, counters - 1, stop.cooldown)


def fired(config: Config, level: int, step: int, seed: int) -> int:
    grid = config.levels[level]
    return int(randomness.fires(seed, step, grid.size**2, grid.fire_rate).sum())


@torch.no_grad()
def run(
    model: NCA, frames: Tensor, stop: Stop = NEVER, seed: int = 0, carry: Tensor | None = None
) -> Run:
    """A frame that stops leaves the batch. `carry` replaces the starting noise."""
    config, n = model.config, len(frames)
    logits = frames.new_empty(n, config.size, config.size)
    steps, updates = np.zeros(n, int), np.zeros(n, int)
    alive, state, first = np.arange(n), carry, 0
    for index, level in enumerate(config.levels):
        state = model.enter(index, frames[alive], state, seed)
        # `moving` holds the states of the rows `rows`; each goes back into `state` as it stops.
        moving, rows, counters = state, np.arange(len(alive)), np.full(len(alive), stop.cooldown)
        for done, step in enumerate(range(first, first + level.steps), 1):
            before, moving = moving, model.step(index, moving, step, seed)
            steps[alive[rows]] += 1
            updates[alive[rows]] += fired(config, index, step, seed)
            counters = count_down(counters, change(before, moving), done, stop)
            going = (counters > 0) & (done < level.steps)
            if not going.all():
                state[rows[~going].tolist()] = moving[(~going).tolist()]
                moving, rows, counters = moving[going.tolist()], rows[going], counters[going]
            if not len(rows):
                break
        first += level.steps
        carry = state if index == 0 else carry
        logits[alive] = F.interpolate(model.read(state)[:, None], config.size)[:, 0]
        if stop.healthy_below is not None:
            suspect = (logits[alive].amax((1, 2)) >= stop.healthy_below).cpu().numpy()
            alive, state = alive[suspect], state[suspect]
        if not len(alive):
            break
    assert carry is not None
    return Run(logits.cpu().numpy(), steps, updates, carry)


@torch.no_grad()
def evolve(model: NCA, frames: Tensor, seed: int = 0) -> Iterator[tuple[Tensor, np.ndarray]]:
    """The state after each step of a whole run, with its `change`."""
    state, step = None, 0
    for index, level in enumerate(model.config.levels):
        state = model.enter(index, frames, state, seed)
        for _ in range(level.steps):
            before, state = state, model.step(index, state, step, seed)
            step += 1
            yield state, change(before, state)


def stops(changes: np.ndarray, stop: Stop) -> np.ndarray:
    """The steps that `run` would take, from the changes (steps, frames) of one whole level."""
    counters = np.full(changes.shape[1], stop.cooldown)
    ends = np.full(changes.shape[1], len(changes))
    for done, now in enumerate(changes, 1):
        counters = count_down(counters, now, done, stop)
        ends[(counters == 0) & (ends > done)] = done
    return ends


def shortened(model: NCA, steps: int) -> NCA:
    """The same rules, with `steps` steps on the first level."""
    first, *others = model.config.levels
    short = NCA(replace(model.config, levels=(replace(first, steps=steps), *others)))
    short.rules = model.rules
    return short
