"""A second frame from a real one, by a motion that is known."""

import cv2
import numpy as np

from capsulelib.data import view

SIDE = 224
NOISE = 3  # grey levels
_line = np.linspace(-1, 1, SIDE, dtype=np.float32)
LENS = np.hypot(_line, _line[:, None]) < 0.97  # it stays put, so its edge gives nothing away


def pair(
    image: np.ndarray, rng: np.random.Generator, degrees: float = 0, zoom: float = 1
) -> list[np.ndarray]:
    """Two frames. In the second, the picture has turned anticlockwise, and grown by `zoom`."""
    square, centre = view.shrink(image, SIDE), ((SIDE - 1) / 2,) * 2
    # To zoom out, the first frame is enlarged: nothing outside the picture is known.
    motions = (0, max(1, 1 / zoom)), (degrees, max(1, zoom))
    matrices = (cv2.getRotationMatrix2D(centre, *motion) for motion in motions)
    return [filmed(cv2.warpAffine(square, matrix, (SIDE, SIDE)), rng) for matrix in matrices]


def filmed(square: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Under another exposure and gamma, with a lamp that is brighter on one side, and noise."""
    gain, gamma, x, y = rng.uniform([0.8, 0.85, -0.15, -0.15], [1.2, 1.15, 0.15, 0.15]).tolist()
    lamp = 255 * gain * (1 + x * _line + y * _line[:, None])
    lit = (square / np.float32(255)) ** gamma * lamp[..., None]
    noisy = lit + NOISE * rng.standard_normal(square.shape, np.float32)
    return (noisy.clip(0, 255) * LENS[..., None]).astype(np.uint8)
