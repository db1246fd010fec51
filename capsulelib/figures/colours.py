"""Masks and maps as RGB pictures. Free of pyplot, so that a report needs no figure."""

import numpy as np
from matplotlib import colormaps
from PIL import Image, ImageDraw

MARK = np.array([0, 230, 255])  # cyan: no tissue has it


def overlay(image: np.ndarray, mask: np.ndarray) -> np.ndarray:
    return np.where(mask[..., None], (image + MARK) // 2, image).astype(np.uint8)


def boxed(image: np.ndarray, box: tuple[int, ...] | None) -> np.ndarray:
    picture = Image.fromarray(image)
    if box:
        ImageDraw.Draw(picture).rectangle(box, outline=tuple(MARK), width=2)
    return np.asarray(picture)


def channel(values: np.ndarray, limit: float = 1.0) -> np.ndarray:
    """Blue below zero, red above."""
    return colormaps["coolwarm"](values / limit / 2 + 0.5, bytes=True)[..., :3]


def nearness(depth: np.ndarray) -> np.ndarray:
    """Bright where the wall is near, dark where it is far, and black out of view."""
    return colormaps["magma"](1 / depth, bytes=True)[..., :3]
