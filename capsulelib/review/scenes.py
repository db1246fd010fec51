"""Which frames show the same place, by their colours and by the numbers in their names."""

import numpy as np
import pandas as pd

from capsulelib.data import change

MEMORY = 3  # frames on each side of a cut: a capsule often swings away and back
JUMP = 5  # times the usual step between frame numbers
CELLS = 3 * change.GRID**2
UNREAD = "~" * CELLS  # far from every layout


def colour_layout(square: np.ndarray) -> str:
    """A frame's `change.layout`, as 48 letters from a to p."""
    return (change.layout(square) + ord("a")).astype(np.uint8).tobytes().decode()


def layouts(rows: pd.DataFrame) -> np.ndarray:
    """The rows' colour layouts as (frames, 48) numbers."""
    letters = "".join(word or UNREAD for word in rows["colour_layout"])
    return np.frombuffer(letters.encode(), np.uint8).reshape(-1, CELLS).astype(np.int16) - ord("a")


def cuts(layout: np.ndarray) -> np.ndarray:
    """For each frame, the least change from the few before it to it and the few after it."""
    here = np.arange(len(layout))
    before = [layout[(here - 1 - i).clip(0)] for i in range(MEMORY)]
    after = [layout[(here + i).clip(max=len(layout) - 1)] for i in range(MEMORY)]
    return np.min([change.between(a, b) for a in before for b in after], axis=0)


def movement(rows: pd.DataFrame) -> pd.DataFrame:
    """Each frame's `change` from the one before, where that is known, and if it is a `repeat`."""
    layout, stretch = layouts(rows), stretches(rows["frame"])
    read = rows["colour_layout"] != ""
    known = read & read.shift(fill_value=False) & (np.diff(stretch, prepend=0) == 0)
    steps = change.between(layout, np.roll(layout, 1, axis=0)).clip(max=1)
    return pd.DataFrame(
        {"change": np.where(known, steps, np.nan), "repeat": read & change.repeats(layout, stretch)}
    )


def stretches(names: pd.Series) -> np.ndarray:
    """For each frame, the number of its unbroken stretch of the recording.

    A stretch ends where the last number in the names jumps, or where the text before it changes.
    """
    parts = names.str.extract(r"(?s)^(.*?)(\d{1,18})?[^\d/]*?(?:\.\w+)?$")
    step = parts[1].astype(float).diff().where(same := parts[0] == parts[0].shift())
    usual = step[step > 0].quantile(0.5, interpolation="lower")
    # Missing frames can be told from a lower frame rate only where there are several steps.
    usual = usual if (step == usual).sum() > 1 else 1
    return (~same | (step > JUMP * usual)).cumsum().to_numpy()
