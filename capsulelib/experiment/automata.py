"""The two ways to train an automaton, for any task."""

from collections.abc import Callable
from typing import cast

import numpy as np
import torch
from torch import Tensor

from capsulelib.experiment.learner import Learner, Schedule, ramp
from capsulelib.models.nca.config import IMAGE, OUTPUT, Config
from capsulelib.models.nca.model import NCA, Rule
from capsulelib.models.precision import half_precision

TRACKED_STEPS = 10  # of a run of the paper's model, at a small budget


def cascade(
    config: Config,
    loss: Callable[..., Tensor],
    schedule: Schedule,
    device: str,
    decay: float = 0.05,
    dropout: float = 0.0,
    channels: int | slice = OUTPUT,
) -> Learner:
    """For a multi-scale automaton. `loss` takes each level's logits, then a batch's targets.

    `decay` is that of the matrices' weights. `dropout` spares the finest level, which is small.
    """
    model = NCA(config)
    rules = cast(list[Rule], list(model.rules))
    for rule in rules:
        _start_with_contrast(*(bank.weight.data[:, 0] for bank in rule.banks))  # type: ignore[index]
    for rule in rules[:-1]:
        rule.dropout = dropout
    model.to(device)

    def of_batch(frames: Tensor, *targets: Tensor) -> Tensor:
        with half_precision(frames.device):
            answers = model.answers(frames, _seeds(1), channels)
        return loss(answers, *targets)

    matrices = [p for p in model.parameters() if p.ndim == 2]
    others = [p for p in model.parameters() if p.ndim != 2]
    optimisers = [
        torch.optim.Muon(matrices, 0.015, weight_decay=decay, momentum=0.9),
        torch.optim.Adam(others, 4e-3, betas=(0.9, 0.99)),
    ]
    rate = ramp(schedule.batches)
    return Learner(model, of_batch, optimisers, rate, average=0.99, normalise=True)


def as_printed(
    config: Config,
    loss: Callable[[Tensor, Tensor], Tensor],
    schedule: Schedule,
    device: str,
    crop: int = 0,
) -> Learner:
    """The paper's recipe. With `crop` it learns faster, from crops and from runs' last steps."""
    model = NCA(config).to(device)

    def of_frames(frames: Tensor, maps: Tensor) -> Tensor:
        frames, maps = torch.cat([frames, frames]), torch.cat([maps, maps])  # each twin fires apart
        with half_precision(frames.device):
            logits = model(frames, _seeds(len(frames)))
        return loss(logits, maps)

    def of_crops(frames: Tensor, maps: Tensor) -> Tensor:
        rows, columns = (slice(i, i + crop) for i in torch.randint(config.size - crop + 1, (2,)))
        frames, maps = (torch.cat([x[:, rows, columns]] * 2) for x in (frames, maps))
        steps = TRACKED_STEPS + round((config.steps - TRACKED_STEPS) * float(torch.rand(())) ** 3)
        seeds = _seeds(len(frames))
        state = model.enter(0, frames, None, seeds)
        for step in range(steps):
            tracked = step >= steps - TRACKED_STEPS
            with torch.set_grad_enabled(tracked), half_precision(frames.device):
                state = model.step(0, state, step, seeds)
        return loss(model.read(state), maps)

    adam = torch.optim.Adam(model.parameters(), 5e-3 if crop else 1.6e-3, betas=(0.9, 0.99))
    if crop:
        return Learner(model, of_crops, [adam], ramp(schedule.batches), patience=20, normalise=True)
    return Learner(model, of_frames, [adam], lambda batch: 0.9999**batch, patience=20)


def _seeds(n: int) -> np.ndarray:
    return torch.randint(2**31, (n,)).numpy()


def _start_with_contrast(first: Tensor, second: Tensor) -> None:
    """One bank starts as centre minus surround, one as a blur: faint spots show from the start."""
    contrast = torch.full((3, 3), -1 / 8)
    contrast[1, 1] = 1
    first[:IMAGE] = 4 * contrast
    first[IMAGE:] = contrast + first[IMAGE:] / 2
    second[: OUTPUT + 1] = 2 / 9
