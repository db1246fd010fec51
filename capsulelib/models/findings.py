"""What a detector says of a frame: a logit and a map for each output. Free of torch."""

import numpy as np
from PIL import Image, ImageDraw

from capsulelib.data.classes import CLASSES

OUTPUTS = ("anomaly", *CLASSES)
ANOMALY, BLOOD, LESIONS = 0, 1, slice(1, len(OUTPUTS))
BOX = ["left", "top", "right", "bottom"]  # its columns in frames.csv, in a frame's pixels
GRID = 40  # on which a box is drawn


def octagon(side: int) -> np.ndarray:
    """(side, side, 1), false in the corners. Recorders write there, and a model would read it."""
    line = np.abs(np.linspace(-1, 1, side))
    return (line + line[:, None] < 1.58)[..., None]


def likeliest(logits: np.ndarray) -> int:
    """The output of the likeliest class, from a frame's logits."""
    return BLOOD + int(logits[LESIONS].argmax())


def box(logits: np.ndarray, maps: np.ndarray) -> tuple[float, ...]:
    """(left, top, right, bottom) in 0..1 of the region around the finding's highest logit."""
    both = Image.fromarray((maps[ANOMALY] + maps[likeliest(logits)]).astype(np.float32) / 2)
    fine = np.asarray(both.resize((GRID, GRID), Image.Resampling.BICUBIC))
    y, x = np.unravel_index(fine.argmax(), fine.shape)
    region = Image.fromarray(
        (fine >= min(fine.max() - 1.5, fine.max() / 2)).astype(np.uint8)
    ).copy()
    ImageDraw.floodfill(region, (int(x), int(y)), 2)
    rows, columns = np.nonzero(np.asarray(region) == 2)
    return tuple(np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]) / GRID)
