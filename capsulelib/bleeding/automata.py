"""How the two automata learn."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from capsulelib.bleeding.learner import SMOKE, Learner, Schedule, dice_bce, ramp
from capsulelib.nca.config import CAPSULE, PAPER
from capsulelib.nca.model import NCA
from capsulelib.training import half_precision

CAPSULE_SCHEDULES = {"smoke": SMOKE, "cpu": Schedule(4000, 16), "paper": Schedule(60_000, 16, 60)}
# The paper's 1,000 epochs of 194 frames in fours are 48,500 batches.
PAPER_SCHEDULES = {"smoke": SMOKE, "cpu": Schedule(1500, 4, 3), "paper": Schedule(48_500, 4, 100)}
COARSE_WEIGHT = 0.3  # of each coarse level's own loss, which lets a run stop there
CROP, TRACKED_STEPS = 32, 12  # the short cuts of the paper's model at a small budget


def _seeds(n: int) -> np.ndarray:
    return torch.randint(2**31, (n,)).numpy()


def capsule(schedule: Schedule, device: str) -> Learner:
    model = NCA(CAPSULE).to(device)

    def loss(frames: Tensor, masks: Tensor) -> Tensor:
        with half_precision(frames.device):
            *coarse, fine = model.answers(frames, _seeds(1))
        rough = (dice_bce(x, F.adaptive_avg_pool2d(masks, x.shape[1:])) for x in coarse)
        return dice_bce(fine, masks) + COARSE_WEIGHT * sum(rough)

    matrices = [p for p in model.parameters() if p.ndim == 2]
    others = [p for p in model.parameters() if p.ndim != 2]
    optimisers = [
        torch.optim.Muon(matrices, 0.01, weight_decay=0.0, momentum=0.9),
        torch.optim.Adam(others, 4e-3, betas=(0.9, 0.99)),
    ]
    return Learner(model, loss, optimisers, ramp(schedule.batches), average=0.99, normalise=True)


def paper(schedule: Schedule, device: str) -> Learner:
    """eNCApsulateS. Below the paper's budget it learns from crops, and from a run's last steps."""
    model = NCA(PAPER).to(device)
    whole = schedule == PAPER_SCHEDULES["paper"]

    def loss(frames: Tensor, masks: Tensor) -> Tensor:
        steps, tracked = PAPER.steps, PAPER.steps
        if not whole:
            rows, columns = (slice(i, i + CROP) for i in torch.randint(PAPER.size - CROP, (2,)))
            frames, masks = frames[:, rows, columns], masks[:, rows, columns]
            steps, tracked = int(torch.randint(TRACKED_STEPS, PAPER.steps + 1, ())), TRACKED_STEPS
        frames, masks = frames.repeat(2, 1, 1, 1), masks.repeat(2, 1, 1)  # each twin fires apart
        seeds = _seeds(len(frames))
        state = model.enter(0, frames, None, seeds)
        for step in range(steps):
            with torch.set_grad_enabled(step >= steps - tracked), half_precision(frames.device):
                state = model.step(0, state, step, seeds)
        return dice_bce(model.read(state), masks, miss=0.5)

    optimiser = torch.optim.Adam(model.parameters(), 1.6e-3, betas=(0.9, 0.99))
    rate = (lambda batch: 0.9999**batch) if whole else ramp(schedule.batches)
    return Learner(model, loss, [optimiser], rate, patience=20, normalise=True)
