"""PyTorch's answers to a few fixed frames, kept with an automaton's weights. Free of torch.

The weights do not say what code ran them. The quantiser repeats these answers to find out.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from capsulelib.data.files import ASSETS

FRAMES, EVERY = 2, 3  # the answers of so many frames are kept, at every third cell


def frames(size: int) -> NDArray[np.uint8]:
    """16 phantom frames, stored because a renderer's last bits differ between processors."""
    with Image.open(ASSETS / "engine" / "calibration.png") as file:
        strip = np.asarray(file.convert("RGB"))
    side = strip.shape[1]
    nearest = np.arange(size) * side // size
    return np.ascontiguousarray(strip.reshape(-1, side, side, 3)[:, nearest][:, :, nearest])


def answers(size: int, predict: Callable[[np.ndarray], np.ndarray]) -> NDArray[np.float32]:
    """What is kept of `predict`, which takes uint8 frames to their logits with the seed 0."""
    return np.ascontiguousarray(predict(frames(size)[:FRAMES])[:, ::EVERY, ::EVERY], np.float32)
