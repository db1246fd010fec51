"""Between a frame of any size and the small square that a model sees."""

import numpy as np
from PIL import Image

from capsulelib.data import surround
from capsulelib.data.surround import BLACK, filled, lit

__all__ = ["BLACK", "enlarge", "inside", "shrink", "unrounded", "window"]

FIELD_OF_VIEW = 110.0  # degrees, from edge to edge of a pinhole camera


def window(image: np.ndarray) -> tuple[slice, slice]:
    """The rows and columns of the picture, without the bars, borders and text around it."""
    return _window(*surround.remove(image))


def inside(image: np.ndarray) -> np.ndarray:
    """The field of view. It is convex, so a dark lumen between lit pixels belongs to it."""
    return _inside(*surround.remove(image), image)


def unrounded(frames: np.ndarray) -> np.ndarray:
    """Squares (n, side, side, 3). Around a round field of view, its mean colour replaces black."""
    line = np.linspace(-1, 1, frames.shape[1])
    corners, frames = np.hypot(line, line[:, None]) > 1.08, frames.copy()
    for frame in frames:
        if lit(frame)[corners].mean() < 0.02 and (within := inside(frame)).any():
            frame[~within] = frame[within].mean(0)
    return frames


def shrink(image: np.ndarray, size: int = 64, layer: np.ndarray | None = None) -> np.ndarray:
    """The picture as a uint8 square, by area averaging; or the same part of `layer`, its mask."""
    corner, picture = surround.remove(image)
    part = picture[_window((0, 0), picture)] if layer is None else layer[_window(corner, picture)]
    return np.array(Image.fromarray(part).resize((size, size), Image.Resampling.BOX))


def enlarge(values: np.ndarray, image: np.ndarray) -> np.ndarray:
    """A model's map, back at the size of `image`. It is NaN outside the field of view."""
    corner, picture = surround.remove(image)
    large = np.full(image.shape[:2], np.nan, np.float32)
    part = large[_window(corner, picture)]
    small = Image.fromarray(np.asarray(values, np.float32))
    part[:] = np.asarray(small.resize(part.shape[::-1], Image.Resampling.BILINEAR))
    large[~_inside(corner, picture, image)] = np.nan
    return large


def _window(corner: tuple[int, int], picture: np.ndarray) -> tuple[slice, slice]:
    (top, left), bright = corner, lit(picture)
    rows, columns = (np.flatnonzero(bright.mean(axis) > 0.05) for axis in (1, 0))
    if not len(rows) or not len(columns):
        rows, columns = (np.arange(side) for side in bright.shape)
    rows, columns = rows + top, columns + left
    return slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)


def _inside(corner: tuple[int, int], picture: np.ndarray, image: np.ndarray) -> np.ndarray:
    (top, left), (height, width, _) = corner, picture.shape
    within = np.zeros(image.shape[:2], bool)
    within[top : top + height, left : left + width] = filled(lit(picture))
    return within
