"""Our own models as rows: the shipped ones, the colour rule, and weights that a user trained."""

from collections.abc import Callable, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from safetensors import SafetensorError, safe_open

from capsulelib import engine
from capsulelib.data import view
from capsulelib.data.files import ASSETS
from capsulelib.errors import CapsuleError
from capsulelib.evaluation.scoring import MASKS, SCORES, Frame, Row
from capsulelib.models import registry

RULE = "colour-rule"
NAMES, SUFFIXES = (*registry.MODELS, RULE), (".safetensors", ".nca", ".onnx")
TASKS = {MASKS: ("joint", "bleeding"), SCORES: ("joint", "anomaly")}  # folders of assets/
Model = Callable[[list[np.ndarray]], Sequence[Any]]


def shipped(kind: str) -> list[str]:
    """The names of the shipped models that give masks, or scores."""
    tasks = {name: path.relative_to(ASSETS).parts[0] for name, path in registry.MODELS.items()}
    return [name for name in tasks if tasks[name] in TASKS[kind]] + [RULE] * (kind == MASKS)


def only_gives(value: str | Path) -> str:
    """MASKS or SCORES. It is empty for what gives both: "shipped", and a joint model."""
    if value in ("shipped", RULE):
        return MASKS if value == RULE else ""
    path = registry.find(value)
    if _has_folds(path):
        return MASKS
    if path.is_dir() or path.suffix.lower() == ".onnx":
        return SCORES
    if network := _network(path):
        return MASKS if "UNet" in network else SCORES
    return "" if engine.load(path, "bleeding").joint else MASKS


def row(
    value: str | Path, kind: str, data: str, frames: pd.DataFrame, threshold: float, device: str
) -> Row:
    if value == RULE:
        rule = _in_torch(None, threshold, "cpu")
        return Row(MASKS, lambda chunk: rule([x.pixels for x in chunk]), RULE, threshold)
    path = registry.find(value)
    if value in NAMES and data == "wcebleedgen" and _has_folds(path.parent) and "fold" in frames:
        path = path.parent  # so that no frame meets a model that trained on it
    files = [path] * len(frames)
    if _has_folds(path):
        if "fold" not in frames or (frames["fold"] < 0).any():
            raise CapsuleError(f"{path} has a model for each fold, and some frames have no fold.")
        files = [path / f"fold{fold}.safetensors" for fold in frames["fold"]]
    models = {file: _model(file, kind, threshold, device) for file in set(files)}

    def answers(chunk: list[Frame]) -> list[Any]:
        groups = groupby(chunk, lambda frame: files[frame.line.Index])
        return [each for file, own in groups for each in models[file]([x.pixels for x in own])]

    return Row(kind, answers, value if value in NAMES else Path(value), threshold, files)


def _has_folds(path: Path) -> bool:
    return (path / "fold0.safetensors").exists()


def _network(path: Path) -> str:
    """The kind of network in a file. It is empty for an automaton."""
    if path.suffix.lower() == ".nca":
        return ""
    try:
        with safe_open(path, "np") as file:
            return (file.metadata() or {}).get("kind", "")
    except (OSError, SafetensorError) as error:
        raise CapsuleError(f"Cannot read weights from {path}: {error}") from error


def _model(path: Path, kind: str, threshold: float, device: str) -> Model:
    """An automaton runs on the int8 engine, as in `capsule segment` and on the chip."""
    from capsulelib.tasks.anomaly.detector import Detector
    from capsulelib.tasks.bleeding.segment import Segmenter

    if kind == SCORES:
        return Detector(path, device, threshold).many  # type: ignore[return-value]
    if _network(path):
        return _in_torch(path, threshold, device)
    segmenter = Segmenter(path, threshold=threshold)
    return lambda images: [each.mask for each in segmenter.many(images)]


def _in_torch(path: Path | None, threshold: float, device: str) -> Model:
    from capsulelib.experiment.settings import check_device
    from capsulelib.tasks.bleeding import models
    from capsulelib.tasks.bleeding.unlearned import ColourRule

    check_device(device)
    model = models.load(path)[0] if path else ColourRule()

    def masks(images: list[np.ndarray]) -> list[np.ndarray]:
        views = list(map(view.of, images))
        small = np.stack([x.shrink(models.side(model)) for x in views])
        maps = models.predict(model, small, device)
        return [x.enlarge(logits) > threshold for x, logits in zip(views, maps, strict=True)]

    return masks
