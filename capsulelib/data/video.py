"""A video's frames, with the numbers and times that they have in the source, even after damage."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import chain, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np
from av.container import InputContainer
from av.video.frame import PictureType
from av.video.reformatter import VideoReformatter

from capsulelib.data import dicom
from capsulelib.data.pixels import check_size, upright
from capsulelib.data.timeline import MP4, Timeline
from capsulelib.errors import CapsuleError


class Slot(NamedTuple):
    """A frame of the source: a function that gives its RGB pixels, or why it is lost."""

    content: Callable[[], np.ndarray] | str
    seconds: float | None
    scale: float = 1  # pixels of the source for each that the function gives


@contextmanager
def opened(path: Path) -> Iterator[InputContainer]:
    """The file's container. It raises if there is no video in it."""
    unknown = f"{path} is not an image or a video that can be read"
    with ExitStack() as stack:
        source = path.resolve()
        if dicom.is_video(path):
            source = Path(stack.enter_context(tempfile.TemporaryDirectory()), "video")
            dicom.unwrap(path, source)
        # A playlist must not make FFmpeg open anything but local files.
        # With `sortdts`, an AVI is read by its index, which still counts past a hole.
        options = {"protocol_whitelist": "file", "fflags": "+sortdts"}
        try:
            container = stack.enter_context(av.open(str(source), "r", options=options))
        except av.FFmpegError as error:
            hint = "An MP4 that was cut off has lost its index."
            raise CapsuleError(f"{unknown} ({error.strerror}). {hint}") from error
        stream = _stream(container)
        # FFmpeg would play a text file as a terminal animation.
        if stream is None or not stream.codec_context or container.format.name == "tty":
            raise CapsuleError(f"{unknown}.")
        check_size(stream.codec_context.width, stream.codec_context.height, path)
        if stream.codec_context.name == "mjpeg":  # or a corrupt frame would pass for a picture
            stream.codec_context.options = {"err_detect": "explode"}
        yield container


def count(path: Path) -> int | None:
    """How many frames the header promises, if it does."""
    with opened(path) as container:
        stream = _stream(container)
        if not stream.frames:
            return None
        # The header also counts what an edit has trimmed, and an AVI's empty chunks.
        whole = container.format.name in ("avi", MP4) and not _is_short(container)
        shown = whole and sum(not entry.is_discard for entry in stream.index_entries)
        return shown or stream.frames


def slots(path: Path, side: int | None = None) -> Iterator[Slot]:
    """Every frame in order. A file that is cut off ends with one more, which says so.

    A frame whose shorter side is over `side` is scaled down to that, as it is turned into RGB.
    """
    with opened(path) as container:
        stream = _stream(container)
        timeline, reformatter, orientation = Timeline(container, stream), VideoReformatter(), 0
        damaged = f"{path} is damaged or cut off: this frame is lost, or builds on a lost one."
        broken, good = False, 0
        for frame, following in pairwise(chain(timeline.frames(), [None])):
            assert frame
            yield from (Slot(damaged, time) for time in frame.lost)
            # The decoder paints over what is missing, and that shows until the next key frame.
            # The last frame of a cut file is kept, since the next row tells of the cut.
            broken = (broken or bool(frame.lost)) and not frame.picture.key_frame
            if broken or (frame.doubtful and (following or not _is_short(container))):
                broken |= frame.picture.pict_type != PictureType.B
                yield Slot(damaged, frame.seconds)
                continue
            orientation, good = orientation or _orientation(frame.picture), good + 1
            scale = max(1, min(frame.picture.width, frame.picture.height) / side) if side else 1
            pixels = partial(_rgb, frame.picture, reformatter, orientation, path, scale)
            yield Slot(pixels, frame.seconds, scale)
        if lost := timeline.rest():
            yield from (Slot(damaged, time) for time in lost)
        elif timeline.unplaced:
            yield Slot(f"{path} is damaged or cut off: {timeline.unplaced}.", None)
        elif not good or _is_cut(container, timeline):
            yield Slot(f"{path} is cut off: it ends early, after {good} readable frames.", None)


def _stream(container: InputContainer) -> Any:
    """The first video stream that is no cover picture."""
    cover = av.stream.Disposition.attached_pic
    return next((each for each in container.streams.video if not each.disposition & cover), None)


def _is_short(container: InputContainer) -> bool:
    """Whether the file has fewer bytes than its header or its index says."""
    name, stream = container.format.name, _stream(container)
    if name == MP4:
        size = container.size or 0
        return any(entry.pos + entry.size > size for entry in stream.index_entries)
    if name == "avi":  # FFmpeg shortens the duration to fit the file's size
        return (stream.duration or 0) < stream.frames
    return name == "asf" and not container.duration  # FFmpeg drops one that cannot be right


def _is_cut(container: InputContainer, timeline: Timeline) -> bool:
    """Whether a file that has been read to its end has lost some of it."""
    name, stream, period = container.format.name, timeline.stream, timeline.period
    if name in (MP4, "mpeg", "mpegts"):  # a duration is here an edit's, or an estimate
        return _is_short(container)
    if name == "avi":  # one of over a gigabyte has more parts than its header measures
        early = timeline.end < stream.frames * timeline.tick - period / 2
        return _is_short(container) or (early and (container.size or 0) > 2**30)
    # Sound may outlast the pictures, and its last packet may be of any length.
    margin = period / 2 if len(container.streams) == 1 else max(period, 0.5)
    return _is_short(container) or timeline.end < (container.duration or 0) / av.time_base - margin


def _orientation(frame: av.VideoFrame) -> int:
    """The display matrix as an EXIF orientation. `frame.rotation` leaves out a mirror."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return 1
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    if abs(a) >= abs(b):
        return ((1, 4), (2, 3))[a < 0][d < 0]
    return ((5, 8), (6, 7))[c < 0][b < 0]


def _rgb(
    frame: av.VideoFrame, reformatter: VideoReformatter, orientation: int, path: Path, scale: float
) -> np.ndarray:
    check_size(frame.width, frame.height, path)
    width, height = round(frame.width / scale), round(frame.height / scale)
    method = "AREA" if scale > 1 else None
    rgb = reformatter.reformat(frame, width, height, "rgb24", interpolation=method, threads=1)
    pixels = rgb.to_ndarray()
    return np.ascontiguousarray(upright(pixels, orientation))
