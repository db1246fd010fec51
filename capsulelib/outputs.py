"""A file for each frame of a user's input, and frames.csv beside them. Free of torch."""

import csv
import io
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image
from tqdm import tqdm

from capsulelib.data.frames import Frame, batches, count_frames, iter_frames
from capsulelib.errors import CapsuleError
from capsulelib.files import as_text


class Output(NamedTuple):
    cells: Sequence[object]  # one a column
    files: Sequence[bytes]  # one a folder


class Summary(NamedTuple):
    frames: int
    errors: int


def write(
    input: str | Path,
    out: str | Path,
    columns: Sequence[str],
    folders: Mapping[str, str],
    work: Callable[[list[np.ndarray]], Iterable[Output]],
) -> Summary:
    """`work` does a batch of images. `folders` maps each folder below `out` to its files' suffix.

    A frame that cannot be done gets a row with its `error`, and the others go on.
    """
    source, out, header = Path(input).resolve(), Path(out).resolve(), ["frame", *columns, "error"]
    _check(source, out, header, folders)
    frames = tqdm(iter_frames(input), total=count_frames(input), unit="frame", disable=None)
    out.mkdir(parents=True, exist_ok=True)
    done = errors = 0
    with open(out / "frames.csv", "w", newline="", encoding="utf-8", errors="replace") as file:
        rows = csv.writer(file)
        rows.writerow(header)
        file.flush()  # after a kill, the next run knows the folder by it
        for batch in batches(_without_clashes(frames)):
            found = iter(work([frame.image for frame in batch if frame.image is not None]))
            for frame in batch:
                if frame.image is None:
                    blanks = [""] * len(columns)
                    rows.writerow([as_text(frame.name), *blanks, as_text(frame.error or "")])
                    errors += 1
                    continue
                cells, files = next(found)
                for (folder, suffix), content in zip(folders.items(), files, strict=True):
                    path = (out / folder / frame.name).with_suffix(suffix)
                    path.parent.mkdir(parents=True, exist_ok=True)
                    path.write_bytes(content)
                rows.writerow([as_text(frame.name), *cells, ""])
            done += len(batch)
    return Summary(done, errors)


def png(pixels: np.ndarray) -> bytes:
    Image.fromarray(pixels).save(buffer := io.BytesIO(), "PNG")
    return buffer.getvalue()


def _check(source: Path, out: Path, header: list[str], folders: Iterable[str]) -> None:
    table = out / "frames.csv"
    if table.exists():
        with open(table, encoding="utf-8", errors="replace") as file:
            if file.readline().strip() not in ("", ",".join(header)):
                raise CapsuleError(f"{table} is not this command's: choose another folder")
    for folder in (out / name for name in folders):
        if out.is_relative_to(source) or source.is_relative_to(folder):
            raise CapsuleError(f"{folder} would mix with the frames: choose another folder")
        if folder.exists() and not table.exists():
            raise CapsuleError(f"{folder} holds files of another origin: choose another folder")


def _without_clashes(frames: Iterable[Frame]) -> Iterator[Frame]:
    """a.jpg and a.png would share one output: the later one becomes an error."""
    owners: dict[Path, str] = {}
    for frame in frames:
        if frame.image is not None and frame.seconds is None:  # a video's frames never clash
            owner = owners.setdefault(Path(frame.name).with_suffix(""), frame.name)
            if owner != frame.name:
                frame = Frame(frame.name, None, f"Its output would replace that of {owner}.")
        yield frame
