"""The rows of a table. Whatever a row is made from, it answers with masks or with scores."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from capsulelib.data.images import read_image
from capsulelib.data.masks import Label
from capsulelib.errors import CapsuleError, note, some
from capsulelib.evaluation import ours, predictions
from capsulelib.evaluation.meaning import BLACK_AND_WHITE, THRESHOLD, Meaning
from capsulelib.evaluation.ours import MASKS, SCORES, Images

WEIGHTS = "weights"


class Given(NamedTuple):
    """A row as the user gives it. `kind` says what a path holds: MASKS, SCORES or WEIGHTS."""

    kind: str
    value: Any


class Context(NamedTuple):
    name: str  # of the data
    frames: pd.DataFrame
    device: str = "cpu"
    thresholds: Mapping[str, float] = {}
    predicted: Mapping[str, Label] = {}


class Row(NamedTuple):
    kind: str  # MASKS or SCORES
    answers: Callable[[Sequence[int], Images], Sequence[Any]]  # for these numbers of frames
    origin: str | Path  # a name, or what was read
    threshold: float | None  # a score over it is an alarm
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
        rows[name] = Given(kind, value) if kind else given(value)
    return rows


def given(value: Any) -> Given:
    if not isinstance(value, str | os.PathLike):
        return value if isinstance(value, Given) else Given("", value)
    path = Path(value)
    weights = path.suffix.lower() in ours.SUFFIXES or any(path.glob("*.safetensors"))
    if weights or value in ("shipped", *ours.NAMES):
        return Given(WEIGHTS, value)
    return Given(SCORES if path.suffix.lower() in (".csv", ".tsv") else MASKS, path)


def open_all(models: Mapping[str, Any], context: Context, kind: str = "") -> dict[str, Row]:
    """Every file is read and checked here, before any model runs.

    Unless `kind` says it, the rows decide whether the table is of masks or of scores.
    """
    frames, wanted = context.frames, {name: given(value) for name, value in models.items()}
    for name in wanted:
        if not isinstance(name, str) or not name.strip() or not name.isprintable():
            raise CapsuleError(f"A row's name is one line of text, not {name!r}.")
    weights = {name: each.value for name, each in wanted.items() if each.kind == WEIGHTS}
    rows = {name: _theirs(name, wanted[name], context) for name in wanted if name not in weights}
    kinds = {row.kind: name for name, row in rows.items()}
    kinds |= {only: name for name, value in weights.items() if (only := ours.only_gives(value))}
    if len(kinds) > 1:
        both = f"{kinds[MASKS]} gives masks and {kinds[SCORES]} scores"
        raise CapsuleError(f"{both}. A table takes one kind, so evaluate them apart.")
    if kind and kinds.keys() - {kind}:
        raise CapsuleError(f"The rows of this table are {kind}.")
    kind = kind or next(iter(kinds), MASKS if "bleeding" in frames else SCORES)
    if kind == MASKS and "bleeding" not in frames:
        raise CapsuleError(f"{kinds[MASKS]} gives masks, and {context.name} has only classes.")
    if kind == SCORES and frames["anomaly"].nunique() < 2:
        raise CapsuleError(f"Scores need normal and abnormal frames, and {context.name} lacks one.")
    if every := [name for name, value in weights.items() if value == "shipped"]:
        if taken := [x for x in ours.shipped(kind) if x in wanted and weights.get(x) != x]:
            raise CapsuleError(f"A shipped row is named {taken[0]}. Give yours another name.")
        weights = {name: value for name, value in weights.items() if name not in every}
        weights |= {name: name for name in ours.shipped(kind)}
    if unknown := (context.thresholds.keys() | context.predicted.keys()) - {*rows, *weights}:
        raise CapsuleError(f"An option names {some(sorted(unknown))}, which is no row.")
    if wrong := [name for name in context.predicted if kind == SCORES or name in weights]:
        raise CapsuleError(f"--predicted is for another tool's masks, and not for {wrong[0]}.")
    if not np.isfinite(list(context.thresholds.values())).all():
        raise CapsuleError("A threshold is a finite number.")
    rows |= {name: _ours(name, value, kind, context) for name, value in weights.items()}
    return {name: rows[name] for name in (*wanted, *rows) if name in rows}


def _ours(name: str, value: str | Path, kind: str, context: Context) -> Row:
    threshold = context.thresholds.get(name, 0.0 if kind == MASKS else THRESHOLD)
    if value == ours.RULE and name in context.thresholds:
        raise CapsuleError(f"{ours.RULE} takes no threshold.")
    files = ours.files(value, context.name, context.frames)
    answers = ours.answering(files, kind, threshold, context.device)
    return Row(kind, answers, value if value in ours.NAMES else Path(value), threshold, files)


def _theirs(name: str, row: Given, context: Context) -> Row:
    (kind, value), frames, threshold = row, context.frames, context.thresholds.get(name)
    truth = frames["legend"].iloc[0] if "legend" in frames else BLACK_AND_WHITE
    meaning = Meaning(name, truth, context.predicted.get(name), threshold)
    alarm = THRESHOLD if threshold is None else threshold
    if kind == MASKS:
        masks = predictions.masks(Path(value), frames, meaning) if "bleeding" in frames else []
        return Row(MASKS, lambda numbers, _: [masks[i]() for i in numbers], Path(value), threshold)
    if kind == SCORES:
        scores = predictions.scores(Path(value), list(frames["frame"]))
        if threshold is None and not 0 <= min(scores) <= max(scores) <= 1:
            note(f"Not all scores of {name} are from 0 to 1. --threshold replaces the {alarm}.")
        return Row(SCORES, lambda numbers, _: [scores[i] for i in numbers], Path(value), alarm)
    if isinstance(value, Mapping | pd.Series):
        keys, found = zip(*value.items(), strict=True) if len(value) else ((), ())
        order = predictions.by_name(list(map(str, keys)), list(frames["frame"]), name)
    elif not callable(value):
        raise CapsuleError(f"The row {name} is no name, path, function or mapping from frames.")

    def arrays(numbers: Sequence[int], images: Images) -> list[np.ndarray]:
        if callable(value):
            raw = [value(image.copy()) for image in images()]
        else:
            raw = [found[order[i]] for i in numbers]
        where = (f"{name} on {frames['frame'].iloc[i]}" for i in numbers)
        return list(map(_array, raw, where))

    origin = "a function" if callable(value) else "arrays"
    if arrays([0], lambda: [read_image(frames["image"].iloc[0])])[0].size == 1:
        return Row(SCORES, arrays, origin, alarm)
    return Row(MASKS, lambda *which: list(map(meaning.of_array, arrays(*which))), origin, threshold)


def _array(answer: Any, where: str) -> np.ndarray:
    found = np.squeeze(answer.detach().cpu().numpy() if hasattr(answer, "detach") else answer)
    if found.dtype.kind not in "biuf" or not np.isfinite(found).all() or found.ndim not in (0, 2):
        raise CapsuleError(
            f"The prediction of {where} is neither a finite score nor a mask (H, W)."
        )
    return found
