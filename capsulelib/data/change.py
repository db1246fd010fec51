"""How much a view has changed, from a coarse layout of its colours."""

import numpy as np

GRID, LEVELS = 4, 16  # of a layout: cells a side, and levels a colour
UNRELATED = 70  # the median `difference` of frames from two of the validation videos
SAME = 12  # a smaller one is a repeat: the least that saves 40% of their consecutive frames


def layout(square: np.ndarray) -> np.ndarray:
    """The mean colours of a 4 x 4 grid over a uint8 square, as 48 levels."""
    cell = len(square) // GRID
    rows = square[: GRID * cell, : GRID * cell].reshape(GRID, cell, -1).sum(1, dtype=np.uint32)
    sums = rows.reshape(GRID * GRID, cell, 3).sum(1).ravel()
    return (sums // (cell * cell * 256 // LEVELS)).astype(np.int16)


def difference(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.abs(one - other).sum(-1)


def between(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """0 for the same view, and about 1 or more for views with nothing in common."""
    return difference(one, other) / UNRELATED


def repeats(layouts: np.ndarray, stretch: np.ndarray, same: int = SAME) -> np.ndarray:
    """Whether each frame shows the view of the last one that did not, within its `stretch`.

    A comparison with the frame just before would let a slow drift go on for ever.
    """
    found, kept = np.zeros(len(layouts), bool), 0
    for i in range(1, len(layouts)):
        found[i] = stretch[i] == stretch[kept] and difference(layouts[i], layouts[kept]) < same
        kept = kept if found[i] else i
    return found
