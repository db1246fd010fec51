"""A stream of frames from an image, a folder or a video."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from av.container import InputContainer

from capsulelib.data.images import check_size, read_image
from capsulelib.data.paths import IMAGE_SUFFIXES, find_images
from capsulelib.errors import CapsuleError

BATCH_FRAMES, BATCH_BYTES = 64, 2**26  # held in memory at a time, whichever comes first


class Frame(NamedTuple):
    """Either `image`, uint8 (H, W, 3), or the `error` that kept it from being read."""

    name: str
    image: np.ndarray | None
    error: str | None
    seconds: float | None = None  # from the start of a video


def iter_frames(
    input: str | Path, wanted: Callable[[int], bool] = lambda _: True
) -> Iterator[Frame]:
    """The frames in order, one in memory at a time; only those whose number is `wanted`.

    A file is named by its path below `input`; a video's frames are 000000.png and up.
    An input with no frames raises here, before the first frame is asked for.
    """
    files = image_files(Path(input))
    if files is None:
        return _video_frames(_open_video(Path(input)), Path(input), wanted)
    return (_image_frame(name, path) for i, (name, path) in enumerate(files.items()) if wanted(i))


def batches(frames: Iterable[Frame]) -> Iterator[list[Frame]]:
    batch: list[Frame] = []
    held = 0
    for frame in frames:
        batch.append(frame)
        held += 0 if frame.image is None else frame.image.nbytes
        if len(batch) == BATCH_FRAMES or held > BATCH_BYTES:
            yield batch
            batch, held = [], 0
    if batch:
        yield batch


def count_frames(input: str | Path) -> int | None:
    """How many frames to expect, with none decoded; None if a video's header does not say."""
    files = image_files(Path(input))
    if files is not None:
        return len(files)
    with _open_video(Path(input)) as container:
        return container.streams.video[0].frames or None


def image_files(input: Path) -> dict[str, Path] | None:
    """Images by name, or None for a file that can only be a video."""
    if input.is_dir():
        if paths := find_images(input):
            return {path.relative_to(input).as_posix(): path for path in paths}
        kinds = ", ".join(sorted(IMAGE_SUFFIXES))
        raise CapsuleError(f"There are no images ({kinds}) in {input}. Name a video by its file.")
    if not input.is_file():
        raise CapsuleError(f"There is no file or folder {input}.")
    return {input.name: input} if input.suffix.lower() in IMAGE_SUFFIXES else None


def _image_frame(name: str, path: Path) -> Frame:
    try:
        return Frame(name, read_image(path), None)
    except CapsuleError as error:
        return Frame(name, None, str(error))


def _open_video(path: Path) -> InputContainer:
    unknown = f"{path} is not an image or a video that can be read"
    try:
        # A playlist must not make FFmpeg open anything but local files.
        container = av.open(str(path.resolve()), "r", options={"protocol_whitelist": "file"})
    except av.FFmpegError as error:
        hint = "An MP4 that was cut off has lost its index."
        raise CapsuleError(f"{unknown} ({error.strerror}). {hint}") from error
    try:
        videos = container.streams.video
        # FFmpeg would play a text file as a terminal animation.
        if not videos or not videos[0].codec_context or container.format.name == "tty":
            raise CapsuleError(f"{unknown}.")
        check_size(videos[0].codec_context.width, videos[0].codec_context.height, path)
    except CapsuleError:
        container.close()
        raise
    return container


def _video_frames(
    container: InputContainer, path: Path, wanted: Callable[[int], bool]
) -> Iterator[Frame]:
    count, end, problem = 0, 0.0, None
    with container:
        stream = container.streams.video[0]
        period = 1 / float(stream.guessed_rate or 1)
        start = float((stream.start_time or 0) * (stream.time_base or 0))
        for frame in _decode(container):
            if isinstance(frame, str):
                problem = f"{path} is damaged or cut off: {frame}. {count} frames came before."
                if wanted(count):
                    yield Frame(f"{count:06d}.png", None, problem)
            else:
                if wanted(count):
                    seconds = count * period if frame.time is None else frame.time - start
                    yield Frame(f"{count:06d}.png", _upright(frame), None, seconds)
                length = float((frame.duration or 0) * (frame.time_base or 0))
                end = max(end, (frame.time or 0) + (length or period))
            count += 1
        if not problem and (not count or end < _promised_end(container, period) - period / 2):
            problem = f"{path} is cut off: it ends after {count} frames, before its header says."
            if wanted(count):
                yield Frame(f"{count:06d}.png", None, problem)


def _upright(frame: av.VideoFrame) -> np.ndarray:
    turns = round(frame.rotation / 90)
    return np.ascontiguousarray(np.rot90(frame.to_ndarray(format="rgb24"), turns))


def _decode(container: InputContainer) -> Iterator[av.VideoFrame | str]:
    """Frames, and the reason for each packet that is lost. The frames after it still come."""
    try:
        for packet in container.demux(container.streams.video[0]):
            try:
                yield from packet.decode()
            except av.FFmpegError as error:
                yield str(error.strerror)
            else:
                if packet.is_corrupt:
                    yield "a frame is incomplete"
    except av.FFmpegError as error:
        yield str(error.strerror)


def _promised_end(container: InputContainer, period: float) -> float:
    """The second at which the header says that the video ends, or 0."""
    stream = container.streams.video[0]
    if container.format.name == "avi":  # FFmpeg shortens its duration to fit the file's size
        return stream.frames * float(stream.time_base or period)
    if stream.duration and stream.time_base:
        return float(stream.duration * stream.time_base)
    # A sound track may outlast the pictures.
    return (container.duration or 0) / av.time_base if len(container.streams) == 1 else 0
