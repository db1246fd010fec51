"""The one writer of an output folder: frames.csv, and any files that a frame gets.

Rows are saved in pieces, so a killed run resumes to the same files. Free of torch.
"""

import csv
import io
import shutil
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from capsulelib.data.files import as_text, locked, write_whole
from capsulelib.data.frames import Frame, Scaled, batches, count_frames, iter_frames, say_skipped
from capsulelib.data.images import png
from capsulelib.engine.native import cores
from capsulelib.errors import note
from capsulelib.pipeline import manifest
from capsulelib.pipeline.analysis import BOX, Analysis, complete, row
from capsulelib.pipeline.manifest import LOCK, MANIFEST, OUTPUTS, PIECES

__all__ = ["LOCK", "MANIFEST", "OUTPUTS", "PIECES", "Analysis", "Summary", "png", "run"]

PIECE = 256  # frames: the most that a kill can lose
MOST_THREADS = 16  # each holds a batch of frames
PATIENCE = 10  # seconds, for the lock of a worker that has just died

T = TypeVar("T")
Part = tuple[list[Frame], list[Frame]]  # the frames just before a batch, and the batch


class Summary(NamedTuple):
    frames: int
    errors: int


def run(
    input: str | Path,
    out: str | Path,
    analysis: Analysis,
    progress: bool = True,
    threads: int | None = None,
    overwrite: bool = False,
) -> Summary:
    """Analyse an image, a folder or a video into `out`, and resume the same run if it is there.

    A frame that cannot be read gets a row with its `error`. With `overwrite`, the results of
    another input or other weights are replaced, and otherwise refused.
    """
    input, out, analysis = Path(input), Path(out), complete(analysis)
    threads = 1 if analysis.SEQUENTIAL else threads or default_threads()
    total, wanted = count_frames(input), manifest.describe(input, analysis)
    if not overwrite and manifest.differs_in_weights(out, wanted):
        released = manifest.describe(input, analysis.released())
        if not manifest.differs_in_weights(out, released):
            note(f"{out} keeps the earlier default models that began it, until --overwrite.")
            analysis, wanted = analysis.released(), released
    manifest.check(input, out, wanted, overwrite)  # before the lock, which is a file in `out`
    if progress:
        say_skipped(input)
    with locked(out / LOCK, PATIENCE):
        if not manifest.check(input, out, wanted, overwrite) or analysis.SEQUENTIAL:
            manifest.clear(out, wanted)
        if (out / "frames.csv").exists():
            with open(out / "frames.csv", "rb") as table:
                manifest.write(out, wanted, table)
        else:
            manifest.write(out, wanted)
            _write_pieces(input, out, analysis, total, progress, threads)
            manifest.write(out, wanted, _joined(out, wanted["columns"]))
            write_whole(out / "frames.csv", _joined(out, wanted["columns"]))
        shutil.rmtree(out / PIECES, ignore_errors=True)
        analysis.finish(input, out)
    with open(out / "frames.csv", newline="", encoding="utf-8") as file:
        failed = np.fromiter((bool(line["error"]) for line in csv.DictReader(file)), bool)
    return Summary(len(failed), int(failed.sum()))


def _joined(out: Path, header: list[str]) -> Iterator[bytes]:
    yield _csv([header])
    yield from (path.read_bytes() for path in sorted((out / PIECES).glob("*.csv")))


def _write_pieces(
    input: Path, out: Path, analysis: Analysis, total: int | None, progress: bool, threads: int
) -> None:
    number = len(list((out / PIECES).glob("*.csv")))
    start, quiet = number * PIECE, None if progress else True
    frames = iter_frames(input, lambda i: i >= start - analysis.OVERLAP, analysis.side())
    before = list(islice(frames, min(start, analysis.OVERLAP)))
    if analysis.folders():
        frames = _without_clashes(frames, manifest.analysed(out))
    done = _analysed(
        _overlapping(_aligned(frames), before, analysis.OVERLAP), analysis, out, threads
    )
    rows = iter(tqdm(done, input.name, total, initial=start, unit="frame", disable=quiet))
    while piece := list(islice(rows, PIECE)):
        write_whole(out / PIECES / f"{number:08d}.csv", _csv(piece))
        number += 1


def _without_clashes(frames: Iterable[Frame], done: Iterable[str]) -> Iterator[Frame]:
    """a.jpg and a.png would share one output, so the later one becomes an error."""
    owners = {Path(name).with_suffix(""): name for name in done}
    for frame in frames:
        if frame.image is not None and frame.seconds is None:  # a video's frames never clash
            owner = owners.setdefault(Path(frame.name).with_suffix(""), frame.name)
            if owner != frame.name:
                frame = Frame(frame.name, None, f"Its output would replace that of {owner}.")
        yield frame


def _aligned(frames: Iterator[Frame]) -> Iterator[list[Frame]]:
    """Batches that never span two pieces, so a resumed run has those of an unbroken one."""
    while first := list(islice(frames, 1)):
        yield from batches(chain(first, islice(frames, PIECE - 1)))


def _overlapping(parts: Iterator[list[Frame]], before: list[Frame], count: int) -> Iterator[Part]:
    for batch in parts:
        yield before, batch
        before = (before + batch)[-count:] if count else []


def _analysed(
    parts: Iterator[Part], analysis: Analysis, out: Path, threads: int
) -> Iterator[list[object]]:
    """Rows in order. Each thread takes a whole batch, while this one decodes the next."""
    # BLAS's own threads would spin on the cores that ours need. MKL keeps a limit for each thread.
    serial = partial(threadpool_limits, 1, "blas")
    with serial(), ThreadPoolExecutor(threads, initializer=serial) as pool:
        jobs = (pool.submit(_rows, *part, analysis, out) for part in parts)
        yield from chain.from_iterable(ahead(jobs, threads))


def default_threads() -> int:
    return min(cores(), MOST_THREADS)


def ahead(jobs: Iterator[Future[T]], count: int) -> Iterator[T]:
    """The results in order, with only `count` more jobs submitted than are asked for."""
    coming = deque(islice(jobs, count))
    while coming:
        coming.extend(islice(jobs, 1))
        yield coming.popleft().result()


def _rows(
    before: list[Frame], batch: list[Frame], analysis: Analysis, out: Path
) -> list[list[object]]:
    """Write the files of a batch, and return its rows."""
    earlier, images = ([f.image for f in part if f.image is not None] for part in (before, batch))
    found = islice(analysis.outputs(earlier + images), len(earlier), None)
    rows: list[list[object]] = []
    for frame in batch:
        cells, files = ([""] * len(analysis.COLUMNS), ()) if frame.image is None else next(found)
        if isinstance(frame, Scaled):
            cells = _in_source_pixels(cells, analysis.COLUMNS, frame.scale)
        for path, content in zip(
            manifest.files(out, analysis.folders(), frame.name), files, strict=False
        ):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        time = "" if frame.seconds is None else f"{frame.seconds:.3f}"
        rows.append(row(analysis, as_text(frame.name), time, cells, as_text(frame.error or "")))
    return rows


def _in_source_pixels(
    cells: Sequence[object], columns: Sequence[str], scale: float
) -> list[object]:
    return [
        round(cell * scale) if name in BOX and isinstance(cell, int) else cell
        for name, cell in zip(columns, cells, strict=True)
    ]


def _csv(rows: Iterable[Sequence[object]]) -> bytes:
    csv.writer(text := io.StringIO()).writerows(rows)
    return text.getvalue().encode(errors="replace")
