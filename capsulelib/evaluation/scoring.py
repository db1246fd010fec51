"""Every row on every frame."""

from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from capsulelib.data.datasets import truth
from capsulelib.data.images import read_image
from capsulelib.errors import CapsuleError, note
from capsulelib.evaluation.ours import MASKS, Images
from capsulelib.evaluation.rows import Row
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
            images, truths = pixels(chunk), [truth(frame) if masks else None for frame in chunk]
            for name, row in rows.items():
                answers = row.answers(range(first, first + len(chunk)), images)
                for frame, true, answer in zip(chunk, truths, answers, strict=True):
                    if (shape := np.shape(answer)) != (wanted := true[0].shape if true else ()):
                        where = f"The prediction of {name} on {frame.frame}"
                        raise CapsuleError(f"{where} has the shape {shape}, not {wanted}.")
                    lines[name].append(compare(answer, *true) if true else {"score": float(answer)})
            bar.update(len(chunk))
    keys = frames.filter(["frame", "source", *["label", "anomaly", "weight"] * (not masks)])
    parts = {name: keys.join(pd.DataFrame(found, keys.index)) for name, found in lines.items()}
    for name, part in parts.items():
        if not masks:
            part["alarm"] = part["score"] > rows[name].threshold
        elif not part["area"].any():
            note(f"Warning: {name} marks the lesion in no frame.")
    return pd.concat(parts, names=["model", None]).reset_index(0).reset_index(drop=True)


def pixels(frames: Sequence[Any]) -> Images:
    """Reads the frames once, when a row first needs them."""
    return cache(lambda: [read_image(frame.image) for frame in frames])


def trained_on(rows: Mapping[str, Row], frames: pd.DataFrame, data_dir: Path) -> pd.Series:
    """How many of the frames each of our models is known to have trained on. It warns of any."""
    counts = {}
    for name, row in rows.items():
        groups = frames.groupby(np.array(row.weights)) if row.weights else ()
        seen = [overlap.trained_on(file, part, data_dir).sum() for file, part in groups]
        counts[name] = sum(seen) if seen else None
        if counts[name]:
            share = f"{counts[name]:,} of these {len(frames):,} frames"
            note(f"Warning: {name} trained on {share}, so its score flatters.")
    return pd.Series(counts, dtype="Int64")
