"""The one training loop. A run that resumes ends with the weights of an unbroken one."""

import sys
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, distributed, nn
from torch.nn.parallel import DistributedDataParallel
from torch.optim import Optimizer
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn
from torch.utils.data import DataLoader, Dataset
from tqdm import tqdm

from capsulelib.engine.native import cores
from capsulelib.errors import CapsuleError
from capsulelib.experiment import checkpoints, ranks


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
    model: Any  # a module
    loss: Callable[..., Tensor]  # of the tensors of a batch
    optimisers: Sequence[Optimizer]
    rate: Callable[[int], float]  # from a batch's number to a factor of the learning rates
    patience: int | None = None  # stop after this many checks without a new best, and keep the best
    average: float = 0.0  # the decay of a running mean of the weights, which stands in for them
    normalise: bool = False  # each gradient tensor, to unit length

    def slowed(self, factor: float) -> "Learner":
        return replace(self, rate=lambda batch: factor * self.rate(batch))

    def fit(
        self,
        draw: Callable[[int], Sequence[Tensor]],
        validate: Callable[[Any], float],
        schedule: Schedule,
        path: Path,
        seed: int,
    ) -> list[float]:
        """Train the model in place on batches from `draw(size)`, and return its validation scores.

        Higher is better. The checkpoint lies beside `path`, where the weights will be.
        """
        model, checkpoint = self.model, path.with_suffix(".checkpoint")
        best, mean = deepcopy(model), None
        parts = nn.ModuleDict({"model": model, "best": best})
        if self.average:
            ema = get_ema_multi_avg_fn(self.average)
            parts["mean"] = mean = AveragedModel(model, multi_avg_fn=ema, use_buffers=True)
        state = checkpoint, parts, self.optimisers
        scores = checkpoints.resume(*state) if checkpoint.exists() else []
        groups = [group for each in self.optimisers for group in each.param_groups]
        for group in groups:
            group.setdefault("initial_lr", group["lr"])  # an earlier fit has scheduled "lr"
        check_every = max(1, schedule.batches // schedule.checks)
        done, device = len(scores) * check_every, next(model.parameters()).device
        source = _Batches(lambda: draw(schedule.batch_size), seed)
        loader = source.loader(range(done, schedule.batches), _workers(device))
        step: nn.Module = _Loss(model, self.loss)
        if distributed.is_initialized():
            step = DistributedDataParallel(step, find_unused_parameters=True)

        bar = tqdm(loader, f"{path.parent.name} {path.stem}", schedule.batches, initial=done)
        for batch, drawn, generator in bar:
            if self.patience and _checks_since_best(scores) >= self.patience:
                break
            torch.manual_seed(source.first + batch)  # of a GPU; the CPU goes on from the draw
            torch.set_rng_state(generator)
            model.train().zero_grad()
            value = step(*(x.to(device) if isinstance(x, Tensor) else x for x in drawn))
            if not value.isfinite():
                raise CapsuleError(f"training diverged at batch {batch}: lower the learning rate")
            value.backward()
            if self.normalise:
                for gradient in (p.grad for p in model.parameters() if p.grad is not None):
                    gradient /= gradient.norm() + 1e-8
            for group in groups:
                group["lr"] = group["initial_lr"] * self.rate(batch)
            for optimiser in self.optimisers:
                optimiser.step()
            if mean:
                mean.update_parameters(model)
            if (last := batch + 1 == schedule.batches) or (batch + 1) % check_every == 0:
                candidate = mean.module if mean else model
                scores.append(ranks.as_first(validate(candidate.eval())))
                if not self.patience or _last_is_best(scores):
                    best.load_state_dict(candidate.state_dict())
                if not last:
                    ranks.first_only(lambda: checkpoints.save(*state, scores))
                bar.set_postfix(validation=f"{scores[-1]:.3f}")
        model.eval().load_state_dict(best.state_dict())
        return [round(score, 4) for score in scores]


def _checks_since_best(scores: list[float]) -> int:
    """A score of NaN says nothing, so it is never the best."""
    if np.isnan(scores).all():
        return 0
    return len(scores) - 1 - int(np.nanargmax(scores))


def _last_is_best(scores: list[float]) -> bool:
    """Of equal scores, the later one counts. So does the last, while no score is known."""
    return bool(np.isnan(scores).all() or scores[-1] >= np.nanmax(scores))


def warm_up(batch: int) -> float:
    """A learning rate's factor that rises for 30 batches, and then stays."""
    return min(1, (batch + 1) / 30)


def ramp(batches: int) -> Callable[[int], float]:
    """A learning rate's factor: a short warm-up, a plateau, and a line down to almost nothing."""
    return lambda batch: min(warm_up(batch), 1.5 * (1 - batch / batches) + 0.02)


def adam(model: nn.Module, loss: Callable[..., Tensor], rate: float, schedule: Schedule) -> Learner:
    free = [p for p in model.parameters() if p.requires_grad]
    return Learner(model, loss, [torch.optim.Adam(free, rate, fused=True)], ramp(schedule.batches))


class _Batches(Dataset):
    """Each batch is drawn from its own seed, so neither a restart nor a worker changes it."""

    def __init__(self, draw: Callable[[], Sequence[Any]], seed: int) -> None:
        self.draw, self.first = draw, seed * 1_000_003 + 500_009 * ranks.rank()

    def __getitem__(self, number: int) -> tuple[int, Sequence[Any], Tensor]:
        torch.default_generator.manual_seed(self.first + number)
        return number, self.draw(), torch.get_rng_state()

    def loader(self, numbers: range, workers: int) -> DataLoader:
        context = "fork" if workers else None  # only a forked process can take a closure along
        return DataLoader(
            self, None, sampler=numbers, num_workers=workers, multiprocessing_context=context
        )


class _Loss(nn.Module):
    """DistributedDataParallel averages only the gradients of what runs in `forward`."""

    def __init__(self, model: nn.Module, loss: Callable[..., Tensor]) -> None:
        super().__init__()
        self.model, self.loss = model, loss

    def forward(self, *batch: Any) -> Tensor:
        return self.loss(*batch)


def _workers(device: torch.device) -> int:
    """How many processes draw ahead. None do on a CPU, whose cores the model needs."""
    return min(8, cores() - 1) if device.type != "cpu" and sys.platform == "linux" else 0
