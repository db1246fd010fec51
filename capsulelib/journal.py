"""A recording's frames.csv, made in pieces, so that a killed run resumes to the same file."""

import csv
import io
import json
import shutil
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice
from pathlib import Path
from typing import Any, ClassVar, Protocol

import numpy as np
from filelock import FileLock, Timeout
from tqdm import tqdm

from capsulelib import results
from capsulelib.data.frames import Frame, batches, count_frames, image_files, iter_frames
from capsulelib.engine.native import cores
from capsulelib.errors import CapsuleError
from capsulelib.files import as_text, write_whole
from capsulelib.outputs import Summary

VERSION = 1
PIECE = 256  # frames: the most that a kill can lose
MOST_THREADS = 16  # each holds a batch of frames
PATIENCE = 10  # seconds, for the lock of a worker that has just died
MANIFEST, PIECES, LOCK = "run.json", ".pieces", ".lock"
OUTPUTS = ("frames.csv", "report.html")


class Analysis(Protocol):
    COLUMNS: ClassVar[tuple[str, ...]]

    def identity(self) -> list[str]:
        """What decides the cells, apart from the frames: the weights' checksums."""

    def cells(self, images: list[np.ndarray]) -> Sequence[Sequence[object]]:
        """A row for each image. Several threads call this at once."""

    def finish(self, input: Path, out: Path) -> None:
        """Write whatever follows from `out`/frames.csv."""


def run(
    input: str | Path,
    out: str | Path,
    analysis: Analysis,
    progress: bool = True,
    threads: int | None = None,
) -> Summary:
    """Analyse an image, a folder or a video into `out`. What a like run has done there is kept."""
    threads = threads or min(cores(), MOST_THREADS)
    input, out = Path(input), Path(out)
    total, header = count_frames(input), ["frame", "seconds", *analysis.COLUMNS, "error"]
    manifest = {
        "format_version": VERSION,
        "input": _fingerprint(input),
        "weights": analysis.identity(),
        "columns": header,
    }
    _check(input, out, manifest)
    out.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(out / LOCK, timeout=PATIENCE):
            _check(input, out, manifest)
            write_whole(out / MANIFEST, json.dumps(manifest, indent=1).encode())
            if not (out / "frames.csv").exists():
                _write_pieces(input, out / PIECES, analysis, total, progress, threads)
                _join(out, header)
            shutil.rmtree(out / PIECES, ignore_errors=True)
            analysis.finish(input, out)
    except Timeout as error:
        raise CapsuleError(f"Another run is writing to {out}.") from error
    with open(out / "frames.csv", newline="", encoding="utf-8") as file:
        failed = np.fromiter((bool(row["error"]) for row in csv.DictReader(file)), bool)
    return Summary(len(failed), int(failed.sum()))


def _fingerprint(input: Path) -> str:
    """Of every name and byte, so a copy is the same input and an edited one is another."""
    files = image_files(input) or {"": input}
    readable = (path for path in files.values() if _opens(path))
    return results.digest(json.dumps(list(files)), readable)


def _opens(path: Path) -> bool:
    """A file that does not gets its error in its own row."""
    try:
        path.open("rb").close()
    except OSError:
        return False
    return True


def _check(input: Path, out: Path, manifest: dict[str, Any]) -> None:
    if input.resolve() in [(out / name).resolve() for name in (*OUTPUTS, MANIFEST)]:
        raise CapsuleError(f"The results would replace {input}: choose another folder.")
    if not (out / MANIFEST).exists():
        if theirs := [name for name in (*OUTPUTS, PIECES) if (out / name).exists()]:
            raise CapsuleError(f"{out / theirs[0]} is of another origin: choose another folder.")
        return
    try:
        earlier = dict(json.loads((out / MANIFEST).read_bytes()))
    except (TypeError, ValueError):
        earlier = {}
    causes = {
        "format_version": "another program or version",
        "columns": "another command",
        "input": "another input",
        "weights": "other weights",
    }
    for key, cause in causes.items():
        if earlier.get(key) != manifest[key]:
            raise CapsuleError(f"{out} holds the results of {cause}: choose another folder.")


def _write_pieces(
    input: Path, folder: Path, analysis: Analysis, total: int | None, progress: bool, threads: int
) -> None:
    number = len(list(folder.glob("*.csv")))
    start, quiet = number * PIECE, None if progress else True
    frames = iter_frames(input, lambda i: i >= start)
    done = _analysed(_aligned(frames), analysis, threads)
    rows = iter(tqdm(done, input.name, total, initial=start, unit="frame", disable=quiet))
    while piece := list(islice(rows, PIECE)):
        csv.writer(text := io.StringIO()).writerows(piece)
        write_whole(folder / f"{number:08d}.csv", text.getvalue().encode(errors="replace"))
        number += 1


def _aligned(frames: Iterator[Frame]) -> Iterator[list[Frame]]:
    """No batch spans two pieces, so a resumed run has the batches of an unbroken one."""
    while first := list(islice(frames, 1)):
        yield from batches(chain(first, islice(frames, PIECE - 1)))


def _analysed(
    parts: Iterator[list[Frame]], analysis: Analysis, threads: int
) -> Iterator[list[object]]:
    """Rows in order. Each thread takes a whole batch, while this one decodes the next."""
    with ThreadPoolExecutor(threads) as pool:
        coming = deque(pool.submit(_rows, batch, analysis) for batch in islice(parts, threads))
        while coming:
            coming.extend(pool.submit(_rows, batch, analysis) for batch in islice(parts, 1))
            yield from coming.popleft().result()


def _rows(batch: list[Frame], analysis: Analysis) -> list[list[object]]:
    found = iter(analysis.cells([frame.image for frame in batch if frame.image is not None]))
    rows: list[list[object]] = []
    for name, image, error, seconds in batch:
        cells = [""] * len(analysis.COLUMNS) if image is None else next(found)
        time = "" if seconds is None else f"{seconds:.3f}"
        rows.append([as_text(name), time, *cells, as_text(error or "")])
    return rows


def _join(out: Path, header: list[str]) -> None:
    pieces = (path.read_bytes() for path in sorted((out / PIECES).glob("*.csv")))
    write_whole(out / "frames.csv", chain([f"{','.join(header)}\r\n".encode()], pieces))
