"""Image and mask files as arrays, however they were saved."""

import io
from pathlib import Path

import numpy as np
from PIL import Image

from capsulelib.data import pages
from capsulelib.data.masks import read_mask
from capsulelib.data.pixels import LIMIT, MAX_PIXELS, ORIENTATION, as_rgb, check_size
from capsulelib.errors import CapsuleError, note

__all__ = [
    "LIMIT",
    "MAX_PIXELS",
    "as_rgb",
    "check_size",
    "image_shape",
    "png",
    "read_image",
    "read_mask",
]


def read_image(path: str | Path) -> np.ndarray:
    """The file as upright uint8 RGB, (H, W, 3). `iter_frames` reads a file of several pages."""
    with pages.first(path) as page:
        if page.total > 1:
            note(f"Only the first of the {page.total} pages of {path} is read here.")
        return pages.rgb(page, path)


def image_shape(path: str | Path, single: bool = False) -> tuple[int, int]:
    """Upright (H, W), from the header. With `single`, a file of several frames is refused."""
    with pages.first(path) as page:
        if single and page.total > 1:
            raise CapsuleError(f"{path} holds several frames. To train, save one frame a file.")
        # A PNG's EXIF may follow its pixels, and reading those is slow.
        if page.image and page.image.format == "PNG" and page.shape[0] != page.shape[1]:
            sideways = page.image.getexif().get(ORIENTATION) in (5, 6, 7, 8)
            return page.image.size if sideways else (page.image.height, page.image.width)
        return page.shape


def png(pixels: np.ndarray) -> bytes:
    """An array as the bytes of a PNG file."""
    Image.fromarray(pixels).save(buffer := io.BytesIO(), "PNG")
    return buffer.getvalue()
