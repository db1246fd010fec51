"""Between a frame of any size and the small square that a model sees."""

import numpy as np
from PIL import Image

BLACK = 16  # no channel of a border pixel is above this, JPEG noise included


def _lit(image: np.ndarray) -> np.ndarray:
    return np.maximum(np.maximum(image[..., 0], image[..., 1]), image[..., 2]) > BLACK


def window(image: np.ndarray) -> tuple[slice, slice]:
    """The rows and columns of the picture, without black bars around it."""
    lit = _lit(image)
    rows, columns = (np.flatnonzero(lit.mean(axis) > 0.05) for axis in (1, 0))
    if not len(rows) or not len(columns):
        return slice(None), slice(None)
    return slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)


def inside(image: np.ndarray) -> np.ndarray:
    """The field of view. It is convex, so a dark lumen between lit pixels belongs to it."""
    lit = _lit(image)

    def between(axis: int) -> np.ndarray:
        backwards = np.flip(np.logical_or.accumulate(np.flip(lit, axis), axis), axis)
        return np.logical_or.accumulate(lit, axis) & backwards

    return between(0) | between(1)


def unrounded(frames: np.ndarray) -> np.ndarray:
    """Squares (n, side, side, 3). Around a round field of view, its mean colour replaces black."""
    line = np.linspace(-1, 1, frames.shape[1])
    corners, frames = np.hypot(line, line[:, None]) > 1.08, frames.copy()
    for frame in frames:
        if _lit(frame)[corners].mean() < 0.02 and (within := inside(frame)).any():
            frame[~within] = frame[within].mean(0)
    return frames


def shrink(image: np.ndarray, size: int = 64, layer: np.ndarray | None = None) -> np.ndarray:
    """The picture as a uint8 square, by area averaging; or the same part of `layer`, its mask."""
    part = (image if layer is None else layer)[window(image)]
    return np.array(Image.fromarray(part).resize((size, size), Image.Resampling.BOX))


def enlarge(values: np.ndarray, image: np.ndarray) -> np.ndarray:
    """A model's map, back at the size of `image`. It is NaN outside the field of view."""
    large = np.full(image.shape[:2], np.nan, np.float32)
    part = large[window(image)]
    small = Image.fromarray(np.asarray(values, np.float32))
    part[:] = np.asarray(small.resize(part.shape[::-1], Image.Resampling.BILINEAR))
    large[~inside(image)] = np.nan
    return large
