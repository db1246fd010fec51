"""The losses and schedules of the two bleeding automata."""

from dataclasses import replace

from torch import Tensor

from capsulelib.experiment import automata as learning
from capsulelib.experiment.learner import SMOKE, Learner, Schedule, warm_up
from capsulelib.models.losses import plain_dice_bce, pooled, tversky_bce
from capsulelib.models.nca.config import ENCAPSULATE, MULTISCALE, Config

MULTISCALE_SCHEDULES = {
    "smoke": SMOKE,
    "cpu": Schedule(800, 16, 4, pretraining=2000, distil=True),
    "paper": Schedule(30_000, 16, 60, pretraining=50_000, distil=True),
}
# The paper's 1,000 epochs of 194 frames in fours are 48,500 batches.
ENCAPSULATE_SCHEDULES = {
    "smoke": SMOKE,
    "cpu": Schedule(800, 8, 2, pretraining=1600),
    "paper": Schedule(48_500, 4, 100),
}
COARSE_WEIGHT = 0.3  # of each coarse level's own loss, which lets a run stop there
SMOOTH_WEIGHT = 0.05  # of the squared difference of neighbouring logits, against speckle
CROP = 20


def multiscale(schedule: Schedule, device: str, config: Config = MULTISCALE) -> Learner:
    """Our multi-scale automaton. It is strongly regularised, since it sees so few patients."""

    def loss(answers: list[Tensor], masks: Tensor) -> Tensor:
        *coarse, fine = (tversky_bce(x, pooled(masks, x.shape[-1]), alarm=1.5) for x in answers)
        speckle = sum(answers[-1].diff(dim=axis).square().mean() for axis in (1, 2))
        return fine + COARSE_WEIGHT * sum(coarse) + SMOOTH_WEIGHT * speckle

    learner = learning.cascade(config, loss, schedule, device, decay=0.2, dropout=0.15)
    # A constant learning rate, and a running mean of the weights over a sixth of the batches.
    return replace(learner, rate=warm_up, average=1 - 1 / max(2, schedule.batches // 6))


def encapsulate(schedule: Schedule, device: str, config: Config = ENCAPSULATE) -> Learner:
    """eNCApsulateS. On any schedule but the paper's it learns from crops."""
    if schedule == ENCAPSULATE_SCHEDULES["paper"]:
        return learning.as_printed(config, plain_dice_bce, schedule, device)

    def loss(logits: Tensor, masks: Tensor) -> Tensor:
        # Plain Dice over the batch as one picture: a crop is too small to be scored alone.
        return tversky_bce(logits.flatten(0, 1)[None], masks.flatten(0, 1)[None], 0.5, alarm=0.0)

    return learning.as_printed(config, loss, schedule, device, CROP)
