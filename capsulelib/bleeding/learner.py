"""What the training loop needs to know of a model, and the loss that they share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch.nn.functional as F
from torch import Tensor, nn
from torch.optim import Optimizer


@dataclass(frozen=True)
class Schedule:
    batches: int
    batch_size: int
    checks: int = 10  # validations, each with a checkpoint
    shared: int = 0  # batches of borrowed frames that come first, run once for all folds


SMOKE = Schedule(batches=2, batch_size=2, checks=1, shared=2)


@dataclass(frozen=True)
class Learner:
    """The last three fields are those of `capsulelib.training.fit`."""

    model: nn.Module  # frames (n, 64, 64, 3) from 0 to 255 → logits (n, 64, 64)
    loss: Callable[[Tensor, Tensor], Tensor]  # of frames and masks
    optimisers: Sequence[Optimizer]
    rate: Callable[[int], float]
    patience: int | None = None
    average: float = 0.0
    normalise: bool = False


def dice_bce(logits: Tensor, masks: Tensor, miss: float = 0.7, alarm: float = 2.0) -> Tensor:
    """Dice loss, frame by frame as it is scored, plus binary cross-entropy.

    `miss` is the weight of missed blood against that of a false mark; 0.5 is plain Dice.
    Dice says nothing on a healthy frame: there the term rises to `alarm`, half way at 2% marked.
    """
    chance = logits.float().sigmoid()
    marked, true, both = (x.mean((1, 2)) for x in (chance, masks, chance * masks))
    dice = 1 - both / ((1 - miss) * marked + miss * true + 1e-6)
    overlap = dice.where(true > 0, alarm * marked / (marked + 0.02))
    return overlap.mean() + F.binary_cross_entropy_with_logits(logits.float(), masks)


def ramp(batches: int) -> Callable[[int], float]:
    """A learning rate's factor: a short warm-up, a plateau, and a line down to almost nothing."""
    return lambda batch: min(1, (batch + 1) / 30, 1.5 * (1 - batch / batches) + 0.02)
