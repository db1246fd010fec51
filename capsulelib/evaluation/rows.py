"""The rows of a table. Whatever a row is made from, it answers with masks or with scores."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from safetensors import SafetensorError, safe_open

from capsulelib.data import view
from capsulelib.data.images import read_image
from capsulelib.data.masks import Label
from capsulelib.errors import CapsuleError, note, some
from capsulelib.evaluation import predictions
from capsulelib.models import registry
from capsulelib.tasks.bleeding import shipped

MASKS, SCORES, WEIGHTS = "masks", "scores", "weights"
RULE = "colour-rule"
BY_NAME_ONLY = ("teacher",)  # it downloads DINOv2, and is slow
Images = Callable[[], list[np.ndarray]]  # a row that needs no pixels does not call it
Answers = Callable[[Sequence[int], Images], Sequence[Any]]  # for these numbers of frames


class Given(NamedTuple):
    """A row as the user gives it. `kind` says what a path holds: MASKS, SCORES or WEIGHTS."""

    kind: str
    value: Any

    @staticmethod
    def of(value: Any) -> "Given":
        if isinstance(value, Given) or not isinstance(value, str | os.PathLike):
            return value if isinstance(value, Given) else Given("", value)
        path = Path(value)
        if isinstance(value, str) and value in ("shipped", *_shipped_names()):
            return Given(WEIGHTS, value)
        if path.suffix.lower() in (".safetensors", ".nca", ".onnx") or any(
            path.glob("*.safetensors")
        ):
            return Given(WEIGHTS, path)
        return Given(SCORES if path.suffix.lower() in (".csv", ".tsv") else MASKS, path)


class Context(NamedTuple):
    name: str  # of the data
    frames: pd.DataFrame
    label: Label = None
    device: str = "cpu"
    thresholds: Mapping[str, float] = {}


class Row(NamedTuple):
    kind: str  # MASKS or SCORES
    answers: Answers
    origin: str  # for the record
    threshold: float = 0.5  # a score over it is an alarm
    weights: Sequence[Path] = ()  # that answer for each frame, where they are ours


def named(texts: Iterable[tuple[str, str]]) -> dict[str, Given]:
    """From kinds and texts such as "NAME=PATH". A path alone is named by its last part."""
    rows: dict[str, Given] = {}
    for kind, text in texts:
        name, _, value = text.partition("=")
        if not value or Path(text).exists():
            name, value = Path(text).stem, text
        if (name := name.strip()) in rows:
            raise CapsuleError(f"Two rows are named {name}. Give each its own, as NAME=PATH.")
        value = os.path.expanduser(value.strip())
        rows[name] = Given(kind, value) if kind else Given.of(value)
    return rows


def open_all(given: Mapping[str, Given], context: Context) -> dict[str, Row]:
    """Every file is read and checked here, before any model runs."""
    rows = {name: _open(name, each, context) for name, each in given.items() if not _all(each)}
    if any(map(_all, given.values())):
        masks = "bleeding" in context.frames and all(row.kind == MASKS for row in rows.values())
        present = ["joint", "multiscale"] if masks else ["mobilenet", "ensemble"]
        for name in [*present, *[RULE] * masks]:
            if name in rows and given[name].value != name:
                raise CapsuleError(f"A shipped row is named {name}. Give yours another name.")
            if name not in (*rows, *BY_NAME_ONLY):
                rows[name] = _open(name, Given(WEIGHTS, name), context)
    if unknown := context.thresholds.keys() - rows.keys():
        raise CapsuleError(f"--threshold names {some(sorted(unknown))}, which is no row.")
    kinds = {row.kind: name for name, row in rows.items()}
    if len(kinds) > 1:
        both = f"{kinds[MASKS]} gives masks and {kinds[SCORES]} scores"
        raise CapsuleError(f"{both}. A table takes one kind, so evaluate them apart.")
    if MASKS in kinds and "bleeding" not in context.frames:
        raise CapsuleError(f"{kinds[MASKS]} gives masks, and {context.name} has only classes.")
    if SCORES in kinds and context.frames["anomaly"].nunique() < 2:
        raise CapsuleError(f"Scores need normal and abnormal frames, and {context.name} lacks one.")
    return rows


def _all(given: Given) -> bool:
    return given.kind == WEIGHTS and given.value == "shipped"


def _shipped_names() -> list[str]:
    return [*registry.MODELS, RULE]


def _open(name: str, given: Given, context: Context) -> Row:
    if not isinstance(name, str) or not name.strip() or not name.isprintable():
        raise CapsuleError(f"A row's name is one line of text, not {name!r}.")
    (kind, value), frames = given, list(context.frames["frame"])
    threshold = context.thresholds.get(name)
    if threshold is not None and (kind == MASKS or not np.isfinite(threshold)):
        raise CapsuleError(f"The threshold of {name} needs scores or a model, and a finite value.")
    if kind == WEIGHTS:
        return _ours(value, threshold, context)
    if kind == MASKS:
        return Row(
            MASKS,
            _listed(predictions.masks(Path(value), context.frames, context.label)),
            str(value),
        )
    threshold = 0.5 if threshold is None else threshold
    if kind == SCORES:
        scores = predictions.scores(Path(value), frames)
        if name not in context.thresholds and not 0 <= min(scores) <= max(scores) <= 1:
            note(f"Not all scores of {name} are from 0 to 1. --threshold replaces the 0.5.")
        return Row(SCORES, lambda numbers, _: [scores[i] for i in numbers], str(value), threshold)
    if callable(value):
        row = Row("", lambda _, images: [value(x.copy()) for x in images()], "a function")
    elif isinstance(value, Mapping | pd.Series):
        found = predictions.by_frame(list(value.items()), frames, name)
        row = Row("", lambda numbers, _: [found[i] for i in numbers], "arrays")
    else:
        raise CapsuleError(f"The row {name} is no name, path, function or mapping from frames.")
    first = row.answers([0], lambda: [read_image(context.frames["image"].iloc[0])])[0]
    return row._replace(kind=MASKS if np.prod(np.shape(first)) > 1 else SCORES, threshold=threshold)


def _listed(masks: Sequence[Callable[[], np.ndarray]]) -> Answers:
    return lambda numbers, _: [masks[i]() for i in numbers]


def _ours(value: str | Path, threshold: float | None, context: Context) -> Row:
    name, frames = value if isinstance(value, str) else "", context.frames
    if name == RULE:
        from capsulelib.tasks.bleeding.unlearned import ColourRule

        rule = _network(ColourRule(), 0.0, "cpu")
        return Row(MASKS, lambda _, images: rule(images()), name)
    if name in shipped.WITH_WEIGHTS and context.name == "wcebleedgen" and "fold" in frames:
        path = shipped.folds(name)[0].parent  # so that no frame meets a model that trained on it
    elif name in _shipped_names():
        path = registry.MODELS[name]
    elif not (path := Path(value)).exists():
        raise CapsuleError(f"{value} is no file, and none of {', '.join(_shipped_names())}.")
    if (path / "fold0.safetensors").exists():
        if "fold" not in frames or (frames["fold"] < 0).any():
            raise CapsuleError(f"{path} has a model for each fold, and some frames have no fold.")
        files = [path / f"fold{fold}.safetensors" for fold in frames["fold"]]
    elif _segments(path):
        files = [path] * len(frames)
    else:
        from capsulelib.tasks.anomaly.detector import Detector

        detector = Detector(path, context.device, 0.5 if threshold is None else threshold)
        row = Row(SCORES, lambda _, images: list(detector.many(images())), name or str(path))
        return row._replace(threshold=detector.threshold, weights=[path] * len(frames))
    models = {file: _segmenter(file, threshold or 0.0, context.device) for file in set(files)}
    return Row(MASKS, partial(_by_file, models, files), name or str(path), threshold or 0.0, files)


def _by_file(
    models: Mapping[Path, Callable], files: Sequence[Path], numbers: Sequence[int], images: Images
) -> list[np.ndarray]:
    masks: dict[int, np.ndarray] = {}
    for file in {files[i] for i in numbers}:
        own = {i: image for i, image in zip(numbers, images(), strict=True) if files[i] == file}
        masks |= dict(zip(own, models[file](list(own.values())), strict=True))
    return [masks[i] for i in numbers]


def _header(path: Path) -> dict[str, str]:
    try:
        with safe_open(path, "np") as file:
            return file.metadata() or {}
    except (OSError, SafetensorError) as error:
        raise CapsuleError(f"cannot read weights from {path}: {error}") from error


def _segments(path: Path) -> bool:
    if path.is_dir() or path.suffix.lower() in (".onnx", ".nca"):
        return path.suffix.lower() == ".nca"
    return "UNet" in _header(path).get("kind", "UNet")  # an automaton's header has no kind


def _segmenter(path: Path, threshold: float, device: str) -> Callable:
    """An automaton runs on the int8 engine, as in `capsule segment` and on the chip."""
    if path.suffix.lower() == ".nca" or "kind" not in _header(path):
        from capsulelib.tasks.bleeding.segment import Segmenter

        segmenter = Segmenter(path, threshold=threshold)
        return lambda images: [each.mask for each in segmenter.many(images)]
    from capsulelib.tasks.bleeding import models

    return _network(models.load(path)[0], threshold, device)


def _network(model: Any, threshold: float, device: str) -> Callable:
    from capsulelib.experiment.settings import check_device
    from capsulelib.tasks.bleeding import models

    def masks(images: list[np.ndarray]) -> list[np.ndarray]:
        small = np.stack([view.shrink(image, models.side(model)) for image in images])
        maps = map(view.enlarge, models.predict(model, small, device), images)
        return [logits > threshold for logits in maps]

    check_device(device)
    return masks
