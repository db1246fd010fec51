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
from capsulelib.models.findings import ANOMALY, UNUSABLE
from capsulelib.models.graph import to_onnx
from capsulelib.models.precision import half_precision
from capsulelib.tasks.transfer import frames, metrics, teacher
from capsulelib.tasks.transfer.unusable import unusable

FILE, GRAPH = "mobilenet.safetensors", "mobilenet.onnx"
EPOCHS, BATCH = {"cpu": 24, "paper": 200}, 32
SIDE, KEPT, COMPONENTS = 160, 176, 64  # frames are kept larger, so that turning them blurs little
BACKBONE_RATE, HEAD_RATE, DECAY, STRENGTH = 2e-4, 4e-3, 0.05, 0.7
MAP_WEIGHT, FEATURE_WEIGHT, PEAK = 3.0, 1.0, 3.0


def distillation_loss(maps: Tensor, features: Tensor, taught: Tensor, components: Tensor) -> Tensor:
    """The student's maps against the teacher's chances, and its features against DINOv2's."""
    each = F.binary_cross_entropy_with_logits(maps[:, :UNUSABLE], taught, reduction="none")
    of_maps = each[:, ANOMALY].mean() + each[:, ANOMALY + 1 :].mean()
    of_features = 1 - F.cosine_similarity(features, components).mean()
    return MAP_WEIGHT * of_maps + FEATURE_WEIGHT * of_features


def _lessons(run: Run, targets: Tensor) -> Tensor:
    """(frames, lesion outputs + COMPONENTS, 16, 16): the teacher's chances, and DINOv2's PCA."""
    inputs = frames.features(run, run.data.part("training"))
    maps = teacher.taught_maps(run, inputs)
    # Far below its peak, a map shows the patient and not the lesion.
    near = maps - (maps.amax((2, 3), keepdim=True) - PEAK).clamp(min=0)
    chances = near.sigmoid() * (targets != 0)[..., None, None]
    sample = inputs["patches"].flatten(0, 2)[:: 1 + len(targets) // 200].float()
    axes = torch.linalg.eigh(sample.T.cov()).eigenvectors[:, -COMPONENTS:]
    parts = [(part.float() - sample.mean(0)) @ axes for part in inputs["patches"].split(64)]
    return torch.cat([chances[:, :UNUSABLE], torch.cat(parts).permute(0, 3, 1, 2)], 1)


def train(run: Run, path: Path) -> None:
    if path.name == GRAPH:
        trained = networks.load(run.weights(FILE), MobileNet)[0]
        return ranks.first_only(
            lambda: write_whole(path, to_onnx(trained, SIDE, ("logits", "maps")))
        )
    s, rows, held = run.settings, run.data.part("training"), run.data.part("validation")
    targets, chances = frames.targets(rows), frames.chances(rows)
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
        rgb, labels = another_camera(rgb, STRENGTH), targets[chosen].clone()
        for i in range(max(1, n // 32)):
            rgb[i], labels[i] = unusable(rgb[i]), torch.arange(labels.shape[1]) == UNUSABLE
        taught = augment.warp(lessons[chosen], moves, SIDE // 16)
        return [(255 * rgb).permute(0, 2, 3, 1).contiguous(), labels, taught]

    def loss(batch: Tensor, labels: Tensor, taught: Tensor) -> Tensor:
        with half_precision(batch.device):
            features, real = model.features(batch), labels[:, UNUSABLE] == 0
        maps, projected = model.head(features.float()), parts["project"](features.float())
        pair = taught[real].split([UNUSABLE, COMPONENTS], 1)
        return teacher.label_loss(pool(maps), labels) + distillation_loss(
            maps[real], projected[real], *pair
        )

    def validate(candidate: Any) -> float:
        return metrics.mean_auroc(
            held, predict(candidate["model"], checked, s.device)[0][:, ANOMALY]
        )

    parts.to(s.device)
    new = nn.ModuleList([model.lateral, model.top, model.mix, model.head, parts["project"]])
    groups = [
        {"params": [*model.fine.parameters(), *model.coarse.parameters()], "lr": BACKBONE_RATE},
        {"params": list(new.parameters()), "lr": HEAD_RATE},
    ]
    optimiser = torch.optim.AdamW(groups, weight_decay=DECAY, fused=True)
    learner = Learner(parts, loss, [optimiser], ramp(schedule.batches), average=0.99 * bool(count))
    curve = run.tuned(learner, FILE, model).fit(draw, validate, schedule, path, s.seed)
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
