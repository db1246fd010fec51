"""What the students learn from: heads on frozen DINOv2, trained on classes, boxes and masks."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from capsulelib import aliases
from capsulelib.experiment.learner import SMOKE, Learner, Schedule, ramp
from capsulelib.experiment.runner import Run
from capsulelib.models import networks
from capsulelib.models.detectors import DinoHead, pool
from capsulelib.models.findings import ANOMALY, OUTPUTS
from capsulelib.tasks.transfer import frames, metrics

FILE = "head.safetensors"
SCHEDULES = {"smoke": SMOKE, "cpu": Schedule(1600, 32, 4), "paper": Schedule(4000, 64, 8)}
RATE, DECAY, DROPOUT, OUTLINE_WEIGHT = 1.5e-3, 0.1, 0.35, 0.5
MOST_CHECKED = 1000  # validation frames behind a learning curve


def label_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Cross-entropy of the known labels. "Anomaly" counts as much as all the classes together."""
    weights = torch.full_like(targets, 0.25).index_fill(-1, targets.new_tensor([ANOMALY]).long(), 1)
    losses = F.binary_cross_entropy_with_logits(logits, targets.nan_to_num(), reduction="none")
    return (losses * weights * targets.isfinite()).sum(-1).mean()


def outline_loss(maps: Tensor, outlines: Tensor, targets: Tensor) -> Tensor:
    """On frames with a box or a mask: their classes lie inside it, and not well outside it."""
    cover = F.adaptive_avg_pool2d(outlines[:, None], maps.shape[-1])
    inside = cover > cover.amax((2, 3), keepdim=True) / 2
    outside = (F.max_pool2d(cover, 3, 1, 1) == 0) & inside.any((2, 3), keepdim=True)
    present = (targets == 1)[..., None, None]
    terms = [
        (F.softplus(sign * maps) * where * present).sum((2, 3)) / (where.sum((2, 3)) + 1e-3)
        for sign, where in ((-1, inside), (1, outside))
    ]
    return (terms[0] + terms[1]).sum(1).mean() / 2


def train(run: Run, path: Path) -> None:
    s, rows, held = run.settings, run.data.part("training"), run.data.part("validation")
    held = held[:: 1 + len(held) // MOST_CHECKED]
    inputs, checked = frames.features(run, rows), frames.features(run, held)
    outlines, targets = frames.outlines(rows, run.data.boxes, 48), frames.targets(rows)
    chances, schedule = frames.chances(rows), SCHEDULES[s.budget]
    torch.manual_seed(s.seed)
    head = DinoHead().to(s.device)

    def draw(n: int) -> list[Tensor]:
        chosen = torch.multinomial(chances, n, replacement=True)
        kept = F.dropout(torch.ones(n, 1, 1, inputs["patches"].shape[-1]), DROPOUT)
        colours = inputs["colours"][chosen] * (0.3 * torch.randn(n, 1, 1, 1)).exp()
        return [inputs["patches"][chosen] * kept, colours, outlines[chosen], targets[chosen]]

    def loss(patches: Tensor, colours: Tensor, outlines: Tensor, targets: Tensor) -> Tensor:
        each = head.each(patches, colours)  # each head has its own loss, so that they differ
        labels = label_loss(pool(each), targets[:, None].expand(each.shape[:3]))
        return labels + OUTLINE_WEIGHT * outline_loss(each.mean(1), outlines, targets)

    def validate(model: Any) -> float:
        return metrics.mean_auroc(held, pool(maps(model, checked))[:, ANOMALY].numpy())

    optimiser = torch.optim.AdamW(head.parameters(), RATE, weight_decay=DECAY)
    learner = run.tuned(Learner(head, loss, [optimiser], ramp(schedule.batches)), FILE)
    curve = learner.fit(draw, validate, schedule, path, s.seed)
    threshold = metrics.threshold(held, pool(maps(head, checked))[:, ANOMALY].numpy())
    head.leave.bias.data[ANOMALY :: len(OUTPUTS)] -= threshold  # type: ignore[union-attr]
    run.save(head, path, asdict(schedule) | {"validation": curve, "logit_threshold": threshold})


@torch.no_grad()
def maps(head: DinoHead, inputs: dict[str, Tensor]) -> Tensor:
    """(frames, outputs, GRID, GRID), from `frames.features`."""
    pairs = zip(inputs["patches"].split(64), inputs["colours"].split(64), strict=True)
    device = head.patch.weight.device
    return torch.cat([head(*(x.to(device) for x in pair)).cpu() for pair in pairs])


def taught_maps(run: Run, inputs: dict[str, Tensor]) -> Tensor:
    """The trained teacher's logits as it learned them, before its threshold was moved to 0."""
    head, record = networks.load(run.of("dino").weights(FILE), DinoHead)
    found = maps(head, inputs)
    found[:, ANOMALY] += record[aliases.stored("logit_threshold")]
    return found
