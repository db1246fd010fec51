"""A stream of frames from an image, a folder, a video or a DICOM file."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from capsulelib.data import dicom, pages, video
from capsulelib.data.images import read_image
from capsulelib.data.paths import IMAGE_SUFFIXES, VIDEO_SUFFIXES, find_files, is_image, name_of
from capsulelib.data.video import Slot
from capsulelib.errors import CapsuleError, note, some

BATCH_FRAMES, BATCH_BYTES = 64, 2**26  # held in memory at a time, whichever comes first
ONE_PAGE = (".jpg", ".jpeg", ".bmp")  # these need not be opened to be counted


class Frame(NamedTuple):
    """Either `image`, uint8 (H, W, 3), or the `error` that kept it from being read."""

    name: str
    image: np.ndarray | None
    error: str | None
    seconds: float | None = None  # from the start of a video


class Scaled(Frame):
    """A frame of a video that was decoded `scale` times smaller than it is."""

    scale: float


def iter_frames(
    input: str | Path, wanted: Callable[[int], bool] = lambda _: True, side: int | None = None
) -> Iterator[Frame]:
    """The frames in order, one in memory at a time; only those whose number is `wanted`.

    A file is named by its path below `input`. The frames of a video, and the pages of a file,
    are 000000.png and up; in a folder, they stand below their file's name.
    An input with no frames raises here, before the first frame is asked for.
    A video whose shorter side is over `side` gives `Scaled` frames of that size.
    """
    input = Path(input)
    if (files := image_files(input)) is None:
        video.count(input)
    found = (
        named
        for name, path in (files or {"": input}).items()
        for named in _slots(name, path, f"{name}/" if input.is_dir() else "", side)
    )
    return (_frame(*named) for number, named in enumerate(found) if wanted(number))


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
    """How many frames to expect; None if a video's header does not say."""
    if (files := image_files(Path(input))) is None:
        return video.count(Path(input))
    counts = [_count(path) for path in files.values()]
    return None if None in counts else sum(filter(None, counts))


def image_files(input: Path) -> dict[str, Path] | None:
    """The files to read by name, or None for a video. Videos beside images are left out."""
    if input.is_dir():
        files = find_files(input)
        images = [path for path in files if _has_pages(path)]
        if not images or all(_count(path) != 1 for path in images):
            images = [path for path in files if _has_pages(path) or _is_video(path)]
        if not images:
            kinds = ", ".join(sorted(IMAGE_SUFFIXES))
            raise CapsuleError(f"There are no images ({kinds}) or videos in {input}.")
        if all(map(dicom.is_dicom, images)):  # their names tell no order
            folders = {folder: i for i, folder in enumerate(path.parent for path in images)}
            images.sort(key=lambda path: (folders[path.parent], dicom.position(path)))
        return {name_of(path.relative_to(input)): path for path in images}
    if not input.is_file():
        hint = " To papermill, pass a name such as 003 with -r." * input.name.isdecimal()
        raise CapsuleError(f"There is no file or folder {input}.{hint}")
    return {name_of(input.name): input} if _has_pages(input) else None


def recordings(input: Path) -> list[Path]:
    """The files of a folder of videos or of multi-frame files. Any other input is one recording."""
    try:
        files = list((image_files(input) or {}).values()) if input.is_dir() else []
    except CapsuleError:
        return [input]
    return files if files and all(_is_video(p) or _count(p) != 1 for p in files) else [input]


def say_skipped(input: Path) -> None:
    """Tell the user which files of a folder are not read."""
    if not input.is_dir():
        return
    read = set((image_files(input) or {}).values())
    left = [path for path in find_files(input) if path not in read]
    videos = [name_of(path.relative_to(input)) for path in left if _is_video(path)]
    others = [name_of(path.relative_to(input)) for path in left if not _is_video(path)]
    if videos:
        note(f"Skipped the videos beside the images in {input}: {some(videos)}. Name each.")
    if others:
        note(f"Skipped what is no image or video in {input}: {some(others)}.")


def stills(root: Path, skip: Callable[[Path], bool] = lambda _: False) -> list[Path]:
    """The images of a user's training folder. It tells what else is there, or is to `skip`."""
    files = find_files(root)
    images = [path for path in files if _has_pages(path) and not skip(path.relative_to(root))]
    check_single(images)
    left = set(files) - set(images)
    if names := [name_of(p.relative_to(root)) for p in files if p in left and p.suffix != ".csv"]:
        note(f"Skipped what is no single frame in {root}: {some(names)}.")
    return images


def check_single(images: Iterable[Path]) -> None:
    """Refuse a file of several frames, where each file is to be one."""
    for path in images:
        if _count(path) != 1:
            raise CapsuleError(f"{path} holds several frames. To train, save one frame a file.")


def _is_video(path: Path) -> bool:
    suffix = path.suffix.lower()
    return suffix in VIDEO_SUFFIXES or (suffix not in IMAGE_SUFFIXES and dicom.is_video(path))


def _has_pages(path: Path) -> bool:
    return is_image(path) and not _is_video(path)


def _count(path: Path) -> int | None:
    """A file that cannot be opened gives one frame, which holds its error."""
    if path.suffix.lower() in ONE_PAGE:
        return 1
    try:
        if _is_video(path):
            return video.count(path)
        with pages.first(path) as page:
            return page.total
    except CapsuleError:
        return 1


def _slots(name: str, path: Path, prefix: str, side: int | None) -> Iterator[tuple[str, Slot]]:
    if path.suffix.lower() in ONE_PAGE:
        yield name, Slot(partial(read_image, path), None)
        return
    number = 0
    try:
        if _has_pages(path):
            for number, page in enumerate(pages.read(path), 1):
                slot = Slot(partial(pages.rgb, page, path), page.seconds)
                yield f"{prefix}{number - 1:06d}.png" if max(page.total, number) > 1 else name, slot
        else:
            for number, slot in enumerate(video.slots(path, side), 1):
                yield f"{prefix}{number - 1:06d}.png", slot
    except CapsuleError as error:
        yield f"{prefix}{number:06d}.png" if number else name, Slot(str(error), None)


def _frame(name: str, slot: Slot) -> Frame:
    if isinstance(slot.content, str):
        return Frame(name, None, slot.content, slot.seconds)
    try:
        frame = Frame(name, slot.content(), None, slot.seconds)
    except CapsuleError as error:
        return Frame(name, None, str(error), slot.seconds)
    if slot.scale > 1:
        frame = Scaled(*frame)
        frame.scale = slot.scale
    return frame
