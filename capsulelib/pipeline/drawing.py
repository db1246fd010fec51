"""How a frame and its results are shown, in the report and in an overview."""

import cv2
import numpy as np
import simplejpeg

from capsulelib.data import surround
from capsulelib.data.view import View


def picture(view: View, side: int, original: np.ndarray | None = None) -> np.ndarray:
    """The field of view alone, with no side over `side`. Text beside it may name the patient.

    If the view is of a frame that was scaled down, the pixels are taken from its `original`.
    """
    pixels = view.picture
    if original is not None:
        scale = len(original) / len(view.image)
        rows, columns = (slice(round(x.start * scale), round(x.stop * scale)) for x in view.window)
        pixels = original[rows, columns]
    pixels = _fitted(pixels, side)
    within = cv2.resize(surround.hull(view.picture), pixels.shape[1::-1]) > 127
    return cv2.copyTo(pixels, within.view(np.uint8))


def outlines(mask: np.ndarray) -> list[np.ndarray]:
    """The edge of each region, as (corners, 2) of x and y."""
    edges, _ = cv2.findContours(mask.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    return [cv2.approxPolyDP(edge, 0.8, True)[:, 0] for edge in edges]


def nearness(depth: np.ndarray, shown: np.ndarray) -> np.ndarray:
    """The depth of a `picture` in grey, at that picture's size. Dark is far."""
    grey = np.nan_to_num(255 / depth).clip(0, 255).astype(np.uint8)
    grey = cv2.resize(grey, shown.shape[1::-1]) * surround.lit(shown)
    return cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB)


def jpeg(pixels: np.ndarray, quality: int = 80) -> bytes:
    return simplejpeg.encode_jpeg(np.ascontiguousarray(pixels), quality, colorsubsampling="420")


def _fitted(pixels: np.ndarray, side: int) -> np.ndarray:
    scale = max(pixels.shape[:2]) / side
    if scale <= 1:
        return pixels
    height, width = (max(1, round(length / scale)) for length in pixels.shape[:2])
    way = cv2.INTER_AREA if scale > 2 else cv2.INTER_LINEAR  # that is quicker, and misses no pixel
    return cv2.resize(pixels, (width, height), interpolation=way)
