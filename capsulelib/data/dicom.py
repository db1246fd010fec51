"""DICOM files, read with pydicom: still frames, multi-frame files, and wrapped videos."""

import os
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, repeat
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from capsulelib.data.pixels import Page, as_rgb, check_jpeg, check_size
from capsulelib.errors import CapsuleError

MAGIC = b"DICM"  # after 128 bytes
ELEMENT_HEADER = 12  # bytes, before encapsulated pixel data


def is_dicom(path: Path) -> bool:
    """By content: archives name these files with numbers alone. DICOMDIR is only their index."""
    if path.name.upper() == "DICOMDIR" or not path.is_file() or not os.access(path, os.R_OK):
        return False
    with open(path, "rb") as file:
        return file.read(132)[128:] == MAGIC


def position(path: Path) -> tuple[str, int]:
    """The file's series, and its number in that."""
    try:
        with open(path, "rb") as file:
            header = _header(file)
        return str(header.get("SeriesInstanceUID", "")), int(header.get("InstanceNumber") or 0)
    except Exception:  # it gets its error when it is read
        return "", 0


def is_video(path: Path) -> bool:
    """Whether the file wraps an MPEG-2, H.264 or HEVC stream."""
    if not is_dicom(path):
        return False
    from pydicom.filereader import read_file_meta_info
    from pydicom.uid import MPEGTransferSyntaxes

    try:
        return read_file_meta_info(path).TransferSyntaxUID in MPEGTransferSyntaxes
    except Exception:  # it gets its error when it is read
        return False


def unwrap(path: Path, target: Path) -> None:
    """Copy the video stream in `path` to `target`."""
    from pydicom.encaps import generate_fragments, parse_basic_offsets

    with open(path, "rb") as file, open(target, "wb") as copy:
        try:
            _header(file)
            file.seek(ELEMENT_HEADER, os.SEEK_CUR)
            parse_basic_offsets(file)
            copy.writelines(generate_fragments(file))
        except Exception as error:
            raise CapsuleError(f"Cannot take the video out of {path}: {error}.") from error


def pages(path: Path) -> Iterator[Page]:
    """The frames, with their times where the file gives them."""
    with open(path, "rb") as file:
        header = _header(file)
        if "Rows" not in header:
            raise CapsuleError(f"{path} is a DICOM file with no pictures.")
        total = int(header.get("NumberOfFrames") or 1)
        if total > path.stat().st_size:
            raise CapsuleError(f"{path} is damaged: it cannot hold {total} frames.")
        shape, times, count = (header.Rows, header.Columns), _seconds(header, total), 0
        check_size(header.Columns, header.Rows, path)
        for decode in _decoders(path, file, header, total):
            count += 1
            yield Page(partial(_rgb, decode, header), lambda: shape, total, next(times))
        if count < total:
            raise CapsuleError(f"{path} is cut off after {count} of its {total} frames.")


def _header(file: BinaryIO) -> Any:
    """It leaves `file` at the pixel data."""
    import pydicom

    return pydicom.dcmread(file, stop_before_pixels=True)


def _decoders(
    path: Path, file: BinaryIO, header: Any, total: int
) -> Iterator[Callable[[], np.ndarray]]:
    """A function for each frame. Only that frame is held in memory, and it comes as RGB or grey."""
    from pydicom import dcmread, encaps, pixels, uid

    syntax = header.file_meta.TransferSyntaxUID
    if not syntax.is_encapsulated:
        source = dcmread(path) if syntax.is_deflated else path
        yield from (partial(pixels.pixel_array, source, index=i) for i in range(total))
        return
    options = pixels.as_pixel_options(header, number_of_frames=1, extended_offsets=None)

    def decode(frame: bytes) -> np.ndarray:
        if syntax == uid.JPEGBaseline8Bit:
            check_jpeg(frame)
        return pixels.get_decoder(syntax).as_array(encaps.encapsulate([frame]), **options)[0]

    file.seek(ELEMENT_HEADER, os.SEEK_CUR)
    for frame in encaps.generate_frames(file, number_of_frames=total):
        yield partial(decode, frame)


def _rgb(decode: Callable[[], np.ndarray], header: Any) -> np.ndarray:
    from pydicom.pixels import apply_color_lut

    if header.PhotometricInterpretation == "PALETTE COLOR":
        return as_rgb(apply_color_lut(decode(), header))
    white, inverted = 2**header.BitsStored - 1, header.PhotometricInterpretation == "MONOCHROME1"
    return as_rgb(white - decode() if inverted else decode(), white)


def _seconds(header: Any, total: int) -> Iterator[float | None]:
    steps = np.atleast_1d(header.get("FrameTimeVector") or [])
    rate = header.get("CineRate") or header.get("RecommendedDisplayFrameRate")
    times = np.empty(0)
    if total > 1 and len(steps) == total:
        times = (np.cumsum(steps, dtype=float) - float(steps[0])) / 1000
    elif total > 1 and (period := header.get("FrameTime") or (rate and 1000 / rate)):
        times = np.arange(total) * float(period) / 1000
    return chain(times.tolist(), repeat(None))
