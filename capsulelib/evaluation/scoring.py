"""Every row on every frame."""

from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from capsulelib.data.images import image_shape, read_image, read_mask
from capsulelib.errors import CapsuleError, note
from capsulelib.evaluation.rows import MASKS, Images, Row
from capsulelib.experiment import overlap
from capsulelib.tasks.bleeding.metrics import compare

CHUNK = 32


def score(rows: Mapping[str, Row], frames: pd.DataFrame) -> pd.DataFrame:
    """A line a model and frame: `compare`'s figures of a mask, or a `score` and its `alarm`."""
    listed, masks = list(frames.itertuples()), next(iter(rows.values())).kind == MASKS
    lines: dict[str, list] = {name: [] for name in rows}
    with tqdm(desc="Scoring", total=len(listed), unit="frame", delay=2, leave=False) as bar:
        for first in range(0, len(listed), CHUNK):
            chunk = listed[first : first + CHUNK]
            images, truths = pixels(chunk), [truth(frame) for frame in chunk if masks]
            for name, row in rows.items():
                answers = row.answers(range(first, first + len(chunk)), images)
                for i, (frame, answer) in enumerate(zip(chunk, answers, strict=True)):
                    where = f"{name} on {frame.frame}"
                    if masks:
                        true, ignored = truths[i]
                        line = compare(as_mask(answer, true, row.threshold, where), true, ignored)
                    else:
                        line = {
                            "score": (x := _as_score(answer, where)),
                            "alarm": x > row.threshold,
                        }
                    lines[name].append(line)
            bar.update(len(chunk))
    keys = frames.filter(["frame", "source", *["label", "anomaly", "weight"] * (not masks)])
    parts = {name: keys.join(pd.DataFrame(found, keys.index)) for name, found in lines.items()}
    return pd.concat(parts, names=["model", None]).reset_index(0).reset_index(drop=True)


def pixels(frames: Sequence[Any]) -> Images:
    """Reads the frames once, when a row first needs them."""
    return cache(lambda: [read_image(frame.image) for frame in frames])


def truth(frame: Any) -> tuple[np.ndarray, np.ndarray | None]:
    """A frame's true mask, and any pixels that do not count."""
    if runs := getattr(frame, "runs", None):
        ignored = frame.legend.ignored
        return runs.where(frame.legend.marked), runs.where(ignored) if ignored else None
    return read_mask(frame.mask) if frame.bleeding else np.zeros(
        image_shape(frame.image), bool
    ), None


def as_mask(answer: Any, true: np.ndarray, threshold: float, where: str) -> np.ndarray:
    mask = np.squeeze(_array(answer, where))
    if mask.shape != np.squeeze(true).shape:
        raise CapsuleError(f"The mask of {where} has the shape {mask.shape}, not {true.shape}.")
    return (mask if mask.dtype == bool else mask > threshold).reshape(true.shape)


def trained_on(rows: Mapping[str, Row], frames: pd.DataFrame, data_dir: Path) -> pd.Series:
    """How many of the frames each of our models is known to have trained on. It warns of any."""
    counts = {}
    for name, row in rows.items():
        groups = frames.groupby(np.array(row.weights)) if row.weights else ()
        seen = [overlap.trained_on(file, part, data_dir).sum() for file, part in groups]
        counts[name] = sum(seen) if seen else None
        if counts[name]:
            note(
                f"Warning: {name} trained on {counts[name]:,} of these {len(frames):,} frames, "
                "so its score flatters."
            )
    return pd.Series(counts, dtype="Int64")


def _as_score(answer: Any, where: str) -> float:
    if (found := _array(answer, where)).size != 1:
        raise CapsuleError(f"The score of {where} is one number, not of the shape {found.shape}.")
    return float(found.item())


def _array(answer: Any, where: str) -> np.ndarray:
    found = np.asarray(answer.detach().cpu() if hasattr(answer, "detach") else answer)
    if found.dtype.kind not in "biuf" or (found.dtype.kind == "f" and not np.isfinite(found).all()):
        raise CapsuleError(f"The prediction of {where} is missing, or holds no finite numbers.")
    return found
