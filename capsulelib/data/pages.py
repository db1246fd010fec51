"""The pages of an image file, each read by its format's library."""

import warnings
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image, UnidentifiedImageError

from capsulelib.data import dicom, tiff
from capsulelib.data.pixels import (
    LIMIT,
    ORIENTATION,
    Page,
    as_rgb,
    check_size,
    from_pillow,
    upright,
)
from capsulelib.errors import CapsuleError

ANIMATED = ("AVIF", "GIF", "PNG", "WEBP")  # the further pictures of a JPEG are previews


def read(path: str | Path) -> Generator[Page, None, None]:
    """The pages in order. The file's content tells its format, not its name."""
    with _explained(path):
        with open(path, "rb") as file:
            head = file.read(132)
        reader = dicom.pages if head[128:] == dicom.MAGIC else _pillow
        for page in (tiff.pages if head[:4] in tiff.MAGIC else reader)(Path(path)):
            check_size(*page.shape[::-1], name=path)
            yield page


@contextmanager
def first(path: str | Path) -> Iterator[Page]:
    """The first page, with its file open."""
    with closing(read(path)) as pages, _explained(path):
        yield next(pages)


def rgb(page: Page, path: str | Path) -> np.ndarray:
    """A page of the file `path` as uint8 (H, W, 3)."""
    with _explained(path):
        pixels, white = page.decode(), page.white()
    try:
        return as_rgb(pixels, white)
    except CapsuleError as error:
        raise CapsuleError(f"{path}: {error}") from error


@contextmanager
def _explained(path: str | Path) -> Iterator[None]:
    try:
        yield
    except (CapsuleError, MemoryError):
        raise
    except Image.DecompressionBombError as error:
        raise CapsuleError(f"{path} is too large; {LIMIT}.") from error
    except UnidentifiedImageError as error:
        raise CapsuleError(f"{path} is empty, damaged or not an image.") from error
    except Exception as error:  # on a damaged file, decoders raise every kind
        reason = " ".join(str(getattr(error, "strerror", None) or error).split())
        raise CapsuleError(f"Cannot read {path}: {reason or 'it is damaged'}.") from error


def _pillow(path: Path) -> Iterator[Page]:
    with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
        image = Image.open(path)
    with image:
        check_size(*image.size, name=path)
        total = getattr(image, "n_frames", 1) if image.format in ANIMATED else 1
        seconds = 0.0
        for number in range(total):
            if number:
                image.seek(number)
            # For a PNG, `getexif` would decode the pixels in search of a late EXIF chunk.
            sideways = Image.Image.getexif(image).get(ORIENTATION) in (5, 6, 7, 8)
            shape = image.size if sideways else (image.height, image.width)
            if total == 1:
                yield Page(shape, partial(_decode, image, path), image=image)
                return
            image.load()  # WebP tells a page's duration only now
            duration = image.info.get("duration", 0) / 1000
            time = seconds if seconds or duration else None
            yield Page(shape, partial(from_pillow, image), total, time)
            seconds += duration


def _decode(image: Image.Image, path: Path) -> np.ndarray:
    """Pillow keeps 8 bits of deep colour, and misses the transparent level of 2- and 4-bit grey."""
    decoder, _, offset, layout = (getattr(image, "tile", None) or [("", None, 0, None)])[0]
    if decoder == "ppm" and layout == ("RGB", 65535):
        samples = np.fromfile(path, ">u2", 3 * image.width * image.height, offset=offset)
        return samples.reshape(image.height, image.width, 3)
    if image.format == "PNG" and str(layout).startswith(("RGB;16", "RGBA;16", "LA;16", "L;")):
        import imagecodecs

        orientation = image.getexif().get(ORIENTATION, 1)
        return upright(imagecodecs.png_decode(path.read_bytes()), orientation)
    return from_pillow(image)
