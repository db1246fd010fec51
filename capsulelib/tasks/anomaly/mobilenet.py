"""The MobileNet's recipe: it learns the labels, the teacher's maps, and DINOv2's features."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from tqdm import tqdm

from capsulelib.data import combined, datasets
from capsulelib.data.files import write_whole
from capsulelib.data.protocols import Dataset
from capsulelib.experiment import augment, ranks
from capsulelib.experiment.learner import SMOKE, Learner, Schedule, ramp
from capsulelib.experiment.results import Result
from capsulelib.experiment.runner import Recipe, Run
from capsulelib.models import findings
from capsulelib.models.detectors import MobileNet, pool
from capsulelib.models.findings import ANOMALY, BLOOD
from capsulelib.models.graph import to_onnx
from capsulelib.models.precision import half_precision
from capsulelib.tasks.anomaly import metrics, teacher

FILE = "mobilenet.safetensors"
SIDE, COMPONENTS = 160, 64


@dataclass(frozen=True)
class Settings:
    backbone_rate: float = 6e-4
    head_rate: float = 3e-3
    decay: float = 0.05
    tinted: float = 0.3  # of the frames
    blood: float = 2.0  # a bleeding frame is drawn so many times as often as its class's size says
    map_weight: float = 5.0
    feature_weight: float = 2.0
    false_alarms: tuple[float, float] = (0.04, 0.03)  # of the logits of anomaly and of blood


SETTINGS = Settings()
SCHEDULES = {"smoke": SMOKE, "cpu": Schedule(2400, 32, 4), "paper": Schedule(30_000, 32, 30)}


def targets(run: Run, data: Dataset) -> Tensor:
    """(rows, OUTPUTS + COMPONENTS, 16, 16): the teacher's maps, and the PCA of DINOv2's patches."""
    inputs = teacher.features(run, data.part("training"))
    patches = inputs["patches"]
    sample = patches.flatten(0, 2)[:: 1 + len(patches) // 200].float()
    axes, mean = torch.linalg.eigh(sample.T.cov()).eigenvectors[:, -COMPONENTS:], sample.mean(0)
    components = torch.cat([(part.float() - mean) @ axes for part in patches.split(64)])
    return torch.cat([teacher.maps(run, data, inputs), components.permute(0, 3, 1, 2)], 1)


def batches(run: Run, data: Dataset, without: str = "") -> Callable[[int], list[Tensor]]:
    """A function that draws `n` frames, with their labels and `targets`, from all sets but one."""
    rows, maps = data.part("training"), targets(run, data)
    labels, side = teacher.labels(rows), SIDE + 16  # larger, so that turning blurs little
    pixels = torch.from_numpy(datasets.pixels(rows["image"], side) * findings.octagon(side))
    weights = torch.tensor(combined.sampling_weights(rows) * (rows["set"] != without).to_numpy())
    weights[labels[:, BLOOD] == 1] *= SETTINGS.blood

    def draw(n: int) -> list[Tensor]:
        chosen, moves = torch.multinomial(weights, n, replacement=True), augment.moves(n, 0.8)
        rgb = augment.warp(pixels[chosen].permute(0, 3, 1, 2) / 255, moves, SIDE)
        tinted = torch.rand(n) < SETTINGS.tinted
        rgb[tinted] = augment.tint(rgb[tinted])
        frames = 255 * augment.lens(augment.jitter(rgb)).permute(0, 2, 3, 1).contiguous()
        return [frames, labels[chosen], augment.warp(maps[chosen], moves, SIDE // 16)]

    return draw


def loss(maps: Tensor, components: Tensor, labels: Tensor, targets: Tensor) -> Tensor:
    """The frame's labels, the teacher's maps, and the direction of DINOv2's features."""
    teacher_maps, teacher_components = targets.split([maps.shape[1], COMPONENTS], 1)
    each = F.binary_cross_entropy_with_logits(maps, teacher_maps, reduction="none")
    of_maps = each[:, ANOMALY].mean() + each[:, findings.LESIONS].mean()
    of_features = 1 - F.cosine_similarity(components, teacher_components).mean()
    return (
        teacher.label_loss(pool(maps), labels)
        + SETTINGS.map_weight * of_maps
        + SETTINGS.feature_weight * of_features
    )


def learner(model: MobileNet, schedule: Schedule, device: str) -> Learner:
    """Every layer learns, the pretrained ones more slowly."""
    project = nn.Conv2d(model.WIDTH, COMPONENTS, 1)  # only for training
    parts = nn.ModuleDict({"model": model, "project": project}).to(device)

    def of_batch(frames: Tensor, labels: Tensor, targets: Tensor) -> Tensor:
        with half_precision(frames.device):
            features = model.features(frames)
        return loss(model.head(features.float()), project(features.float()), labels, targets)

    backbone = nn.ModuleList([model.stem, model.fine, model.coarse])
    new = nn.ModuleList([model.lateral, model.top, model.mix, model.head, project])
    groups = [
        {"params": list(backbone.parameters()), "lr": SETTINGS.backbone_rate},
        {"params": list(new.parameters()), "lr": SETTINGS.head_rate},
    ]
    optimiser = torch.optim.AdamW(groups, weight_decay=SETTINGS.decay, fused=True)
    average = 0.985 if schedule != SMOKE else 0
    return Learner(parts, of_batch, [optimiser], ramp(schedule.batches), average=average)


def fit(run: Run, path: Path) -> None:
    """Learn from the training sources, but not LEFT_OUT. Unseen frames set the thresholds."""
    s, schedule = run.settings, SCHEDULES[run.settings.budget]
    draw, (held, pixels) = batches(run, run.data, combined.LEFT_OUT), _held_out(run.data)

    def validate(parts: Any) -> float:
        return metrics.mean_auroc(held, parts["model"].predict(pixels, s.device)[0][:, ANOMALY])

    torch.manual_seed(s.seed)
    model = MobileNet(SIDE, download=s.budget != "smoke" and not run.study.start)
    student = run.tuned(learner(model, schedule, s.device), FILE, model)
    curve = student.fit(draw, validate, schedule, path, s.seed)
    _save(run, model, thresholds(model, held, pixels), path, {"validation": curve})


def refit(run: Run, path: Path) -> None:
    """Go on from the first fit, on every source. None is left to choose thresholds: they stay."""
    s, schedule = run.settings, SCHEDULES[run.settings.budget]
    model, first = MobileNet.load(run.of("mobilenet").weights(FILE))
    cast(Tensor, model.head.bias).data[ANOMALY] += first["logit_thresholds"][0]
    draw = batches(run, combined.for_refit(run.data))
    torch.manual_seed(s.seed)
    learner(model, schedule, s.device).fit(draw, lambda _: 0.0, schedule, path, s.seed + 1)
    _save(run, model, first["logit_thresholds"], path, {})


def thresholds(model: MobileNet, held: pd.DataFrame, pixels: np.ndarray) -> list[float]:
    """For the logits of anomaly and of blood. Either one raises an alarm."""
    logits = model.predict(pixels)[0]
    outputs = zip((ANOMALY, BLOOD), SETTINGS.false_alarms, strict=True)
    return [metrics.threshold(held, logits[:, output], share) for output, share in outputs]


def _held_out(data: Dataset) -> tuple[pd.DataFrame, np.ndarray]:
    rows, parts = data.frames, data.frames["part"]
    rows = rows[
        (parts == "validation") | (parts == "training") & (rows["set"] == combined.LEFT_OUT)
    ]
    return rows, datasets.pixels(rows["image"], SIDE)


def _save(run: Run, model: Any, limits: list[float], path: Path, facts: dict[str, Any]) -> None:
    """Move the alarm to a logit of 0. Beside the weights goes the graph that commands run."""
    model.head.bias.data[ANOMALY] -= limits[0]
    model.arguments["blood_threshold"] = limits[1]
    for weight in (p for p in model.parameters() if p.ndim > 1):
        weight.data = weight.data.half().float()  # as the file stores it, so that both agree
    graph = to_onnx(model)
    ranks.first_only(lambda: write_whole(path.with_suffix(".onnx"), graph))
    facts |= asdict(SCHEDULES[run.settings.budget]) | {"logit_thresholds": limits}
    run.save(model, path, facts, True)


def _score(run: Run) -> Result:
    """Each test frame's `score`, which is an alarm over 0, and its classes' logits."""
    (model, record), parts = MobileNet.load(run.weights(FILE)), []
    data = combined.for_refit(run.data) if run.name.endswith("refit") else run.data
    for _, rows in tqdm(data.part("test").groupby("source"), "Scoring", delay=5, leave=False):
        logits, maps = model.predict(
            datasets.pixels(rows["image"], model.side), run.settings.device
        )
        found = rows[combined.DESCRIPTION].assign(score=logits[:, ANOMALY].round(3))
        found[list(findings.CLASSES)] = logits[:, findings.LESIONS].round(2)
        found[["in_box", "middle_in_box"]] = list(map(_in_box, rows["boxes"], logits, maps))
        parts.append(found)
    return Result(pd.concat(parts, ignore_index=True), record, data.frames)


def _in_box(boxes: list, logits: np.ndarray, maps: np.ndarray) -> list[float]:
    """Whether a true box holds the centre of ours, and whether one holds the frame's middle."""
    if not boxes:
        return [np.nan, np.nan]
    low, high = np.reshape(boxes, (-1, 2, 2)).swapaxes(0, 1)
    ours = np.reshape(findings.box(logits, maps), (2, 2)).mean(0)
    return [float(((low <= point) & (point <= high)).all(1).any()) for point in (ours, 0.5)]


def summary(result: Result) -> str:
    return metrics.summarise(result.table).round(3).to_string(na_rep="")


RECIPES = {
    "mobilenet": Recipe(_score, fit, (FILE,), starts=(FILE,), settings=[SETTINGS, SCHEDULES]),
    "mobilenet-refit": Recipe(_score, refit, (FILE,), needs=("mobilenet",)),
}
