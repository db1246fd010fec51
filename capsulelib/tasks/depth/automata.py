"""The two depth automata, and how long they and the teacher's head learn."""

from dataclasses import replace

from torch import Tensor

from capsulelib.experiment import automata as learning
from capsulelib.experiment.learner import SMOKE, Learner, Schedule
from capsulelib.models.nca import config
from capsulelib.models.nca.config import Config, Level
from capsulelib.tasks.depth import losses

ENCAPSULATE = Config(levels=(Level(size=64, steps=80, channels=22, hidden=128),))
# Depth is decided by the whole scene, so the coarsest level gets the steps to cross it.
MULTISCALE = replace(
    config.MULTISCALE,
    levels=(
        Level(size=8, steps=8, channels=32, hidden=128, fire_rate=1.0),
        Level(size=16, steps=4, channels=32, hidden=64, fire_rate=1.0),
        Level(size=32, steps=3, channels=16, hidden=48, fire_rate=1.0),
        Level(size=64, steps=1, channels=16, hidden=32, fire_rate=1.0),
    ),
    noise_std=0.0,
    gain=1.0,
)
SCHEDULES = {
    "teacher": {"smoke": SMOKE, "cpu": Schedule(2000, 16, 4), "paper": Schedule(40_000, 16, 20)},
    "multiscale": {
        "smoke": SMOKE,
        "cpu": Schedule(5000, 16, 5),
        "paper": Schedule(100_000, 16, 50),
    },
    # The paper gives no length: this is 1,000 epochs of its 727 frames, as for its segmenter.
    "encapsulate": {"smoke": SMOKE, "cpu": Schedule(1200, 8, 3), "paper": Schedule(91_000, 8, 100)},
}
COARSE_WEIGHT, CROP = 0.2, 28


def multiscale(schedule: Schedule, device: str) -> Learner:
    def loss(answers: list[Tensor], true: Tensor) -> Tensor:
        *coarse, fine = (losses.relative(answer, true) for answer in answers)
        return fine + COARSE_WEIGHT * sum(coarse)

    return learning.cascade(MULTISCALE, loss, schedule, device)


def encapsulate(schedule: Schedule, device: str) -> Learner:
    """eNCApsulateD."""
    crop = 0 if schedule == SCHEDULES["encapsulate"]["paper"] else CROP
    return learning.as_printed(ENCAPSULATE, losses.as_printed, schedule, device, crop)


STUDENTS = {"encapsulate": encapsulate, "multiscale": multiscale}
