"""Image and mask files as arrays, however they were saved."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import av
import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageOps, UnidentifiedImageError

from capsulelib.errors import CapsuleError

MAX_PIXELS = 4096 * 4096  # capsule cameras give about 336 x 336
LIMIT = f"the limit is {MAX_PIXELS:,} pixels (4096 x 4096). Scale it down"


def check_size(width: int, height: int, name: object = "The frame") -> None:
    """Refuse a frame over the size limit."""
    if width * height > MAX_PIXELS:
        raise CapsuleError(f"{name} is {width} x {height}; {LIMIT}.")


def read_image(path: str | Path) -> np.ndarray:
    """The file as upright uint8 RGB, (H, W, 3)."""
    pixels = _decode(path)
    try:
        return as_rgb(pixels)
    except CapsuleError as error:
        raise CapsuleError(f"{path}: {error}") from error


def read_mask(path: str | Path) -> np.ndarray:
    """The file as bool (H, W): true where it is neither black nor transparent."""
    pixels = np.atleast_3d(_decode(path))
    level = pixels[..., :3].max(axis=2)
    if pixels.shape[2] == 4 and pixels[..., 3].min() < pixels[..., 3].max():
        level = pixels[..., 3]  # painted on a transparent layer, in any colour
    # A few levels are labels, and all count. Many are JPEG noise or soft edges: cut half way.
    labels = len(np.unique(level)) <= 8
    return level > level.max() / (8 if labels else 2)


def image_shape(path: str | Path) -> tuple[int, int]:
    """Upright (H, W), from the header."""
    with _open(path) as image:
        sideways = image.getexif().get(0x0112, 1) >= 5
        return image.size if sideways else (image.height, image.width)


def png(pixels: np.ndarray) -> bytes:
    """An array as the bytes of a PNG file."""
    Image.fromarray(pixels).save(buffer := io.BytesIO(), "PNG")
    return buffer.getvalue()


def as_rgb(array: ArrayLike) -> np.ndarray:
    """A grey, RGB or RGBA array of integers, or of floats in 0..1, as uint8 (H, W, 3)."""
    if isinstance(array, Image.Image):
        array = _pixels(array)
    pixels = np.asarray(array)
    if pixels.ndim == 2:
        pixels = pixels[..., None]
    if pixels.ndim != 3 or pixels.shape[2] > 4 or pixels.size == 0:
        raise CapsuleError(
            f"A frame has the shape (H, W), (H, W, 3) or (H, W, 4), not {np.shape(array)}."
        )
    check_size(pixels.shape[1], pixels.shape[0])
    if pixels.shape[2] in (2, 4):
        pixels, alpha = pixels[..., :-1], pixels[..., -1:]
        if alpha.any():  # some renderers leave the whole alpha channel at zero
            pixels = pixels * (alpha != 0)
    return np.broadcast_to(_to_bytes(pixels), (*pixels.shape[:2], 3)).copy()


def _to_bytes(pixels: np.ndarray) -> np.ndarray:
    if pixels.dtype == np.uint8:
        return pixels
    if pixels.dtype.kind not in "biuf":
        raise CapsuleError(f"A frame holds numbers, not {pixels.dtype}.")
    low, high = pixels.min(), pixels.max()
    # Sensors put 10 or 12 bits into 16-bit files, and only the values tell.
    ranges = (255, 1023, 4095, 65535) if pixels.dtype.kind in "iu" else (1,)
    if not 0 <= low <= high <= ranges[-1]:
        raise CapsuleError(f"{pixels.dtype} pixels lie in 0..{ranges[-1]}, not in {low}..{high}.")
    white = next(top for top in ranges if high <= top)
    return np.rint(pixels * np.float32(255 / white)).astype(np.uint8)


@contextmanager
def _open(path: str | Path) -> Iterator[Image.Image]:
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            image = Image.open(path)
        with image:
            check_size(*image.size, name=path)
            yield image
    except Image.DecompressionBombError as error:
        raise CapsuleError(f"{path} is too large; {LIMIT}.") from error
    except UnidentifiedImageError as error:
        raise CapsuleError(f"{path} is empty, damaged or not an image.") from error
    except (OSError, SyntaxError, ValueError, av.FFmpegError) as error:
        reason = getattr(error, "strerror", None) or error
        raise CapsuleError(f"Cannot read {path}: {reason}.") from error


def _decode(path: str | Path) -> np.ndarray:
    """Upright pixels at the file's own depth: (H, W), (H, W, 3) or (H, W, 4)."""
    with _open(path) as image:
        raw_modes = str([tile[3] for tile in getattr(image, "tile", [])])
        if image.format in ("PNG", "TIFF") and image.mode[:3] == "RGB" and ";16" in raw_modes:
            return _deep_colour(path, image.getexif())
        return _pixels(image)


def _pixels(image: Image.Image) -> np.ndarray:
    image = ImageOps.exif_transpose(image)
    if image.mode[0] not in "IF":  # deep grey would be clipped by a conversion
        image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    return np.asarray(image)


def _deep_colour(path: str | Path, exif: Image.Exif) -> np.ndarray:
    """Pillow keeps only the high byte of 16-bit colour, which leaves 10-bit data four levels."""
    with open(path, "rb") as file, av.open(file, "r") as container:
        pixels = next(container.decode(video=0)).to_ndarray(format="rgba64le")
    planes = [Image.fromarray(plane) for plane in np.moveaxis(pixels, 2, 0)]
    for plane in planes:
        plane.getexif()[0x0112] = exif.get(0x0112, 1)
    return np.dstack([_pixels(plane) for plane in planes])
