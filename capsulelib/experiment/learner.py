"""A model with its loss and optimisers, and the length of its training."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from capsulelib.experiment.training import fit


@dataclass(frozen=True)
class Schedule:
    batches: int
    batch_size: int
    checks: int = 10  # validations, each with a checkpoint
    pretraining: int = 0  # batches of auxiliary frames that come first, run once for all folds
    distil: bool = False  # then fine-tune, and also learn the pretrained model's answers


SMOKE = Schedule(batches=2, batch_size=2, checks=1, pretraining=2, distil=True)


@dataclass(frozen=True)
class Learner:
    """The last three fields are those of `training.fit`."""

    model: nn.Module
    loss: Callable[..., Tensor]  # of the tensors of a batch
    optimisers: Sequence[Optimizer]
    rate: Callable[[int], float]
    patience: int | None = None
    average: float = 0.0
    normalise: bool = False

    def slowed(self, factor: float) -> "Learner":
        return replace(self, rate=lambda batch: factor * self.rate(batch))

    def averaged(self, batches: int) -> "Learner":
        """With a constant learning rate, and a running mean of the weights over about `batches`."""
        return replace(self, rate=warm_up, average=1 - 1 / batches)

    def fit(
        self,
        draw: Callable[[int], Sequence[Tensor]],
        validate: Callable[[nn.Module], float],
        schedule: Schedule,
        path: Path,
        seed: int,
    ) -> list[float]:
        """Train on batches from `draw(size)`, with a checkpoint beside the future `path`."""
        scores = fit(
            self.model,
            self.loss,
            self.optimisers,
            self.rate,
            validate,
            batches=schedule.batches,
            check_every=max(1, schedule.batches // schedule.checks),
            checkpoint=path.with_suffix(".checkpoint"),
            patience=self.patience,
            average=self.average,
            normalise=self.normalise,
            seed=seed,
            draw=lambda _: draw(schedule.batch_size),
        )
        return [round(score, 4) for score in scores]


def warm_up(batch: int) -> float:
    """A learning rate's factor that rises for 30 batches, and then stays."""
    return min(1, (batch + 1) / 30)


def ramp(batches: int) -> Callable[[int], float]:
    """A learning rate's factor: a short warm-up, a plateau, and a line down to almost nothing."""
    return lambda batch: min(warm_up(batch), 1.5 * (1 - batch / batches) + 0.02)


def adam(model: nn.Module, loss: Callable[..., Tensor], rate: float, schedule: Schedule) -> Learner:
    free = [p for p in model.parameters() if p.requires_grad]
    return Learner(model, loss, [torch.optim.Adam(free, rate, fused=True)], ramp(schedule.batches))
