"""How the two automata learn."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from capsulelib.bleeding.learner import SMOKE, Learner, Schedule, dice_bce, ramp
from capsulelib.nca.config import CAPSULE, IMAGE, OUTPUT, PAPER
from capsulelib.nca.model import NCA
from capsulelib.training import half_precision

CAPSULE_SCHEDULES = {
    "smoke": SMOKE,
    "cpu": Schedule(1400, 16, shared=1600),
    "paper": Schedule(60_000, 16, 60),
}
# The paper's 1,000 epochs of 194 frames in fours are 48,500 batches.
PAPER_SCHEDULES = {
    "smoke": SMOKE,
    "cpu": Schedule(800, 8, 4, shared=1200),
    "paper": Schedule(48_500, 4, 100),
}
COARSE_WEIGHT = 0.3  # of each coarse level's own loss, which lets a run stop there
CROP, TRACKED_STEPS = 20, 10  # the short cuts of the paper's model at a small budget


def _seeds(n: int) -> np.ndarray:
    return torch.randint(2**31, (n,)).numpy()


def _start_with_contrast(first: Tensor, second: Tensor) -> None:
    """One bank starts as centre minus surround, one as a blur: faint spots show from the start."""
    contrast = torch.full((3, 3), -1 / 8)
    contrast[1, 1] = 1
    first[:IMAGE] = 4 * contrast
    first[IMAGE:] = contrast + first[IMAGE:] / 2
    second[: OUTPUT + 1] = 2 / 9


def capsule(schedule: Schedule, device: str) -> Learner:
    model = NCA(CAPSULE)
    for rule in model.rules:
        _start_with_contrast(*(bank.weight.data[:, 0] for bank in rule.banks))  # type: ignore[union-attr]
    model.to(device)

    def loss(frames: Tensor, masks: Tensor) -> Tensor:
        with half_precision(frames.device):
            *coarse, fine = model.answers(frames, _seeds(1))
        rough = (dice_bce(x, F.adaptive_avg_pool2d(masks, x.shape[-1])) for x in coarse)
        return dice_bce(fine, masks) + COARSE_WEIGHT * sum(rough)

    matrices = [p for p in model.parameters() if p.ndim == 2]
    others = [p for p in model.parameters() if p.ndim != 2]
    optimisers = [
        torch.optim.Muon(matrices, 0.015, weight_decay=0.05, momentum=0.9),
        torch.optim.Adam(others, 4e-3, betas=(0.9, 0.99)),
    ]
    return Learner(model, loss, optimisers, ramp(schedule.batches), average=0.99, normalise=True)


def paper(schedule: Schedule, device: str) -> Learner:
    """eNCApsulateS. On a small budget it learns faster, from crops and from runs' last steps."""
    model = NCA(PAPER).to(device)
    whole = schedule == PAPER_SCHEDULES["paper"]

    def loss(frames: Tensor, masks: Tensor) -> Tensor:
        steps, tracked = PAPER.steps, PAPER.steps
        if not whole:
            rows, columns = (slice(i, i + CROP) for i in torch.randint(PAPER.size - CROP, (2,)))
            frames, masks = frames[:, rows, columns], masks[:, rows, columns]
            tracked = TRACKED_STEPS
            steps = tracked + round((PAPER.steps - tracked) * float(torch.rand(())) ** 3)
        frames, masks = frames.repeat(2, 1, 1, 1), masks.repeat(2, 1, 1)  # each twin fires apart
        seeds = _seeds(len(frames))
        state = model.enter(0, frames, None, seeds)
        for step in range(steps):
            with torch.set_grad_enabled(step >= steps - tracked), half_precision(frames.device):
                state = model.step(0, state, step, seeds)
        # Plain Dice over the batch as one picture: a crop is too small to be scored alone.
        logits, masks = (x.flatten(0, 1)[None] for x in (model.read(state), masks))
        return dice_bce(logits, masks, miss=0.5, alarm=0.0)

    optimiser = torch.optim.Adam(model.parameters(), 1.6e-3 if whole else 5e-3, betas=(0.9, 0.99))
    rate = (lambda batch: 0.9999**batch) if whole else ramp(schedule.batches)
    return Learner(model, loss, [optimiser], rate, patience=20, normalise=True)
