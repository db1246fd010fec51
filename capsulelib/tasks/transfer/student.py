"""The network for the desk: a MobileNet that learns the labels, and DINOv2's maps and features."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from capsulelib.data.files import write_whole
from capsulelib.experiment import augment, ranks
from capsulelib.experiment.cameras import another_camera
from capsulelib.experiment.learner import SMOKE, Learner, Schedule, ramp
from capsulelib.experiment.runner import Run
from capsulelib.models import findings, networks
from capsulelib.models.detectors import MobileNet, pool
from capsulelib.models.findings import ANOMALY, BLOOD, UNUSABLE
from capsulelib.models.graph import to_onnx
from capsulelib.models.precision import half_precision
from capsulelib.tasks.transfer import frames, metrics, teacher, unusable

FILE, GRAPH = "mobilenet.safetensors", "mobilenet.onnx"
EPOCHS, BATCH = {"cpu": 15, "paper": 200}, 32
SIDE, KEPT, COMPONENTS = 160, 176, 64  # frames are kept larger, so that turning them blurs little
BACKBONE_RATE, HEAD_RATE, DECAY, STRENGTH = 4e-4, 3e-3, 0.05, 0.6
MAP_WEIGHT, FEATURE_WEIGHT = 5.0, 1.0
STAINED, GRAFTED, SHAM = 0.06, 0.22, 0.17  # of the normal frames; the last get healthy wall


def distillation_loss(maps: Tensor, features: Tensor, taught: Tensor, components: Tensor) -> Tensor:
    """The student's maps against the teacher's chances, and its features against DINOv2's."""
    each = F.binary_cross_entropy_with_logits(maps, taught, reduction="none")
    of_maps = each[:, ANOMALY].mean() + each[:, ANOMALY + 1 :].mean()
    of_features = 1 - F.cosine_similarity(features, components).mean()
    return MAP_WEIGHT * of_maps + FEATURE_WEIGHT * of_features


def _lessons(run: Run, targets: Tensor) -> Tensor:
    """(frames, channels, GRID, GRID): the teacher's chances, DINOv2's PCA, and any true outline."""
    inputs = frames.features(run, rows := run.data.part("training"))
    maps = teacher.taught_maps(run, inputs)[:, :UNUSABLE]
    # Far below its peak, a map shows the patient and not the lesion.
    chances = (maps - maps.amax((2, 3), keepdim=True).relu() / 3).sigmoid()
    sample = inputs["patches"].flatten(0, 2)[:: 1 + len(targets) // 200].float()
    axes = torch.linalg.eigh(sample.T.cov()).eigenvectors[:, -COMPONENTS:]
    parts = [(part.float() - sample.mean(0)) @ axes for part in inputs["patches"].split(64)]
    outlines = F.adaptive_avg_pool2d(frames.outlines(rows, run.data.boxes, 48), maps.shape[-1])
    chances = chances * (targets != 0)[..., None, None]
    return torch.cat([chances, torch.cat(parts).permute(0, 3, 1, 2), outlines[:, None]], 1)


def _paste(rgb: Tensor, labels: Tensor, taught: Tensor) -> None:
    """Give some normal frames a lesion, in place, so that the patient does not tell the label."""
    where = torch.where(taught[:, -1:].amax((2, 3), True) > 0, taught[:, -1:], taught[:, :1])
    where = (where > where.amax((2, 3), True) / 2).float()
    small = (labels[:, ANOMALY] == 1) & (taught[:, ANOMALY].amax((1, 2)) > 0.5)
    donors = (small & (where.mean((1, 2, 3)) < 0.3)).nonzero()[:, 0]
    normal, before = (labels[:, ANOMALY] == 0).nonzero()[:, 0], (rgb.clone(), taught.clone())
    for i, luck in zip(normal, torch.rand(len(normal)), strict=True):
        if luck < STAINED:
            rgb[i], mask = augment.stain(rgb[i, None])[0].split(3)
            taught[i, [ANOMALY, BLOOD]] = F.adaptive_avg_pool2d(mask, taught.shape[-1])
            labels[i, [ANOMALY, BLOOD]] = (mask.mean() > 0.001).float()
        elif luck < STAINED + GRAFTED + SHAM and len(donors):
            donor, other = (x[torch.randint(len(x), ())] for x in (donors, normal))
            mask = F.interpolate(where[donor, None], SIDE)[0]
            if luck < STAINED + GRAFTED:
                other, labels[i] = donor, labels[donor]
            host, piece = (torch.cat([x, mask]) for x in (rgb[i], before[0][other]))
            rgb[i] = augment.graft(host, piece)[:3]
            taught[i] = taught[i].lerp(before[1][other], where[donor])


def train(run: Run, path: Path) -> None:
    if path.name == GRAPH:
        trained = networks.load(run.weights(FILE), MobileNet)[0]
        return ranks.first_only(
            lambda: write_whole(path, to_onnx(trained, SIDE, ("logits", "maps")))
        )
    s, rows, held = run.settings, run.data.part("training"), run.data.part("validation")
    targets, chances = frames.targets(rows)[:, :UNUSABLE], frames.chances(rows)
    lessons, checked = _lessons(run, targets), frames.pixels(held, SIDE)
    pixels = torch.from_numpy(frames.pixels(rows, KEPT) * findings.octagon(KEPT))
    count = EPOCHS.get(s.budget, 0) * len(rows) // BATCH
    schedule = Schedule(max(count, 100), BATCH, 6) if count else SMOKE
    torch.manual_seed(s.seed)
    model = MobileNet(SIDE, download=s.budget != "smoke" and not run.study.start)
    parts = nn.ModuleDict({"model": model, "project": nn.Conv2d(model.WIDTH, COMPONENTS, 1)})

    def draw(n: int) -> list[Tensor]:
        chosen, moves = torch.multinomial(chances, n, replacement=True), augment.moves(n, 0.8)
        rgb = augment.warp(pixels[chosen].permute(0, 3, 1, 2) / 255, moves, SIDE)
        labels, taught = targets[chosen], augment.warp(lessons[chosen], moves, SIDE // 16)
        _paste(rgb, labels, taught)
        rgb = another_camera(rgb, STRENGTH)
        return [(255 * rgb).permute(0, 2, 3, 1).contiguous(), labels, taught]

    def loss(batch: Tensor, labels: Tensor, taught: Tensor) -> Tensor:
        with half_precision(batch.device):
            features = model.features(batch)
        maps, projected = model.head(features.float()), parts["project"](features.float())
        chances, components, outlines = taught.split([UNUSABLE, COMPONENTS, 1], 1)
        return (
            teacher.label_loss(pool(maps), labels)
            + teacher.OUTLINE_WEIGHT * teacher.outline_loss(maps, outlines[:, 0], labels)
            + distillation_loss(maps, projected, chances, components)
        )

    def validate(candidate: Any) -> float:
        step = 1 + len(held) // teacher.MOST_CHECKED
        logits = predict(candidate["model"], checked[::step], s.device)[0]
        return metrics.mean_auroc(held[::step], logits[:, ANOMALY])

    parts.to(s.device)
    new = nn.ModuleList([model.lateral, model.top, model.mix, model.head, parts["project"]])
    groups = [
        {"params": [*model.fine.parameters(), *model.coarse.parameters()], "lr": BACKBONE_RATE},
        {"params": list(new.parameters()), "lr": HEAD_RATE},
    ]
    optimiser = torch.optim.AdamW(groups, weight_decay=DECAY, fused=True)
    learner = Learner(parts, loss, [optimiser], ramp(schedule.batches), average=0.985 * bool(count))
    curve = run.tuned(learner, FILE, model).fit(draw, validate, schedule, path, s.seed)
    torch.manual_seed(s.seed)
    unusable.fit(model, pixels[torch.multinomial(chances, min(600, 2 * schedule.batches), True)])
    threshold = metrics.threshold(held, predict(model, checked, s.device)[0][:, ANOMALY])
    model.head.bias.data[ANOMALY] -= threshold  # type: ignore[union-attr]
    run.save(
        model, path, asdict(schedule) | {"validation": curve, "logit_threshold": threshold}, True
    )


def predict(model: MobileNet, pixels: np.ndarray, device: str) -> tuple[np.ndarray, np.ndarray]:
    """The logits and the maps of any number of frames."""
    parts = (model.predict(pixels[i : i + 16], device) for i in range(0, len(pixels), 16))
    logits, maps = map(np.concatenate, zip(*parts, strict=True))
    return logits, maps
