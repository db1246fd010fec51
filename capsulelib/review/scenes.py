"""Which frames show the same place, by their colours and by the numbers in their names."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from capsulelib.data import view

GRID, LEVELS = 4, 16  # of a colour layout: cells a side, and levels a colour
MEMORY = 3  # frames on each side of a cut: a capsule often swings away and back
JUMP = 5  # times the usual step between frame numbers


def colour_layout(image: np.ndarray) -> str:
    """The mean colours of a 4 x 4 grid, as 48 letters from a to p."""
    step = max(1, min(image.shape[:2]) // 48)
    levels = view.shrink(image[::step, ::step], GRID) // (256 // LEVELS)
    return (levels + ord("a")).tobytes().decode()


def layouts(words: Iterable[str]) -> np.ndarray:
    """Colour layouts as (frames, 48) numbers."""
    letters = np.frombuffer("".join(words).encode(), np.uint8)
    return letters.reshape(-1, 3 * GRID**2).astype(np.int16) - ord("a")


def distance(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """The mean difference of two layouts, as a share of the range from black to white."""
    return np.abs(one - other).mean(-1) / LEVELS


def change(layout: np.ndarray) -> np.ndarray:
    """For each frame, the least distance from the few before it to it and the few after it."""
    here = np.arange(len(layout))
    before = [layout[(here - 1 - i).clip(0)] for i in range(MEMORY)]
    after = [layout[(here + i).clip(max=len(layout) - 1)] for i in range(MEMORY)]
    return np.min([distance(a, b) for a in before for b in after], axis=0)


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
