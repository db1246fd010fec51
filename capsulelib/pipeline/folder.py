"""From a recording to a folder of results: read a batch of frames, analyse it, write it.

The rows of frames.csv are saved in pieces, so that a killed run resumes to the same files.
"""

import csv
import io
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from itertools import chain, count, islice, takewhile
from pathlib import Path
from typing import NamedTuple, TypeVar

from threadpoolctl import threadpool_limits
from tqdm import tqdm

from capsulelib.data.files import as_text
from capsulelib.data.frames import Frame, Recording, batches
from capsulelib.data.paths import stem
from capsulelib.engine.native import cores
from capsulelib.errors import CapsuleError
from capsulelib.pipeline import outputs
from capsulelib.pipeline.analysis import BOX, Analysis
from capsulelib.pipeline.outputs import Folder

TABLE, PIECES = "frames.csv", ".pieces"
PIECE = 256  # frames: the most that a kill can lose
MOST_THREADS = 16  # each holds a batch of frames

T = TypeVar("T")
Result = tuple[list[object], dict[str, bytes]]  # a frame's row, and its files by name


class Summary(NamedTuple):
    frames: int
    errors: int


def run(
    input: str | Path | Recording,
    out: str | Path,
    analysis: Analysis,
    progress: bool = True,
    threads: int | None = None,
    overwrite: bool = False,
) -> Summary:
    """Analyse an image, a folder or a video into `out`, and resume the same run if it is there.

    A frame that cannot be read gets a row with its `error`. Another run in `out` is refused,
    or with `overwrite` replaced.
    """
    recording = input if isinstance(input, Recording) else Recording.of(input, not progress)
    bar = partial(tqdm, total=recording.count(), unit="frame", disable=None if progress else True)
    threads = 1 if analysis.SEQUENTIAL else threads or default_threads()
    this_run = {
        "input": recording.digest(),
        "weights": analysis.identity(),
        "options": analysis.options(),
        "columns": _header(analysis),
    }
    names = [TABLE, *analysis.folders(), *analysis.FILES]
    with outputs.claim(Path(out), this_run, names, [recording.path], overwrite) as folder:
        if folder.edited(TABLE):
            raise CapsuleError(
                f"{folder.path / TABLE} was edited after it was written. "
                "Move it away, or pass --overwrite, and the frames are analysed again."
            )
        if not _is_done(folder, TABLE, analysis):
            _write_table(recording, folder, analysis, threads, bar)
        folder.remove(name for name in folder.files if name.startswith(f"{PIECES}/"))
        analysis.finish(recording, folder)
        failed = [bool(error) for _, error in _saved(folder, TABLE, analysis)]
    return Summary(len(failed), sum(failed))


def _write_table(
    recording: Recording, folder: Folder, analysis: Analysis, threads: int, bar: Callable
) -> None:
    """Analyse the frames after the last whole piece. A row is saved after its frame's files."""
    piece = f"{PIECES}/{{:08d}}.csv".format
    pieces = list(takewhile(lambda name: _is_done(folder, name, analysis), map(piece, count())))
    start, rows = len(pieces) * PIECE, []
    frames = recording.frames(lambda i: i >= start - analysis.OVERLAP, analysis.side())
    before = list(islice(frames, min(start, analysis.OVERLAP)))
    if analysis.folders():
        saved = chain.from_iterable(_saved(folder, name, analysis) for name in pieces)
        frames = _without_clashes(frames, {stem(name): name for name, error in saved if not error})
    # Each thread takes a whole batch, while this one decodes the next. BLAS's own threads would
    # spin on the cores that ours need, and MKL keeps a limit for each thread.
    serial = partial(threadpool_limits, 1, "blas")
    with serial(), ThreadPoolExecutor(threads, initializer=serial) as pool:
        parts = _batches(before, frames, analysis.OVERLAP)
        jobs = (pool.submit(_results, *part, analysis) for part in parts)
        results = chain.from_iterable(ahead(jobs, threads))
        for row, files in bar(results, recording.path.name, initial=start):
            for name, content in files.items():
                folder.write(name, content)
            rows.append(row)
            if len(rows) == PIECE:
                pieces.append(piece(len(pieces)))
                folder.write(pieces[-1], _csv(rows))
                rows = []
    earlier = ((folder.path / name).read_bytes() for name in pieces)
    folder.write(TABLE, b"".join([_csv([_header(analysis)]), *earlier, _csv(rows)]))


def _batches(
    before: list[Frame], frames: Iterator[Frame], overlap: int
) -> Iterator[tuple[list[Frame], list[Frame]]]:
    """No batch spans two pieces, so a resumed run has the batches of an unbroken one."""
    for first in frames:
        for batch in batches(chain([first], islice(frames, PIECE - 1))):
            yield before, batch
            before = (before + batch)[-overlap:] if overlap else []


def _results(before: list[Frame], batch: list[Frame], analysis: Analysis) -> list[Result]:
    earlier, images = ([f.image for f in part if f.image is not None] for part in (before, batch))
    found = islice(analysis.outputs(earlier + images), len(earlier), None)
    results = []
    for frame in batch:
        cells, files = ([""] * len(analysis.COLUMNS), ()) if frame.image is None else next(found)
        cells = [
            round(cell * frame.scale) if column in BOX and isinstance(cell, int) else cell
            for column, cell in zip(analysis.COLUMNS, cells, strict=True)
        ]
        # Rounded down: a player that seeks to a later time shows the next frame.
        time = "" if frame.seconds is None else f"{(frame.seconds * 1000 + 1e-6) // 1 / 1000:.3f}"
        row = _row(analysis, as_text(frame.name), time, cells, as_text(frame.error or ""))
        results.append((row, dict(zip(_files(frame.name, analysis), files, strict=False))))
    return results


def default_threads() -> int:
    return min(cores(), MOST_THREADS)


def ahead(jobs: Iterator[Future[T]], count: int) -> Iterator[T]:
    """The results in order, with only `count` more jobs submitted than are asked for."""
    coming = deque(islice(jobs, count))
    while coming:
        coming.extend(islice(jobs, 1))
        yield coming.popleft().result()


def _header(analysis: Analysis) -> list[object]:
    return _row(analysis, "frame", "seconds", analysis.COLUMNS, "error")


def _row(
    analysis: Analysis, frame: str, seconds: str, cells: Sequence[object], error: str
) -> list[object]:
    before = cells[: analysis.BEFORE_ERROR]
    return [frame, *[seconds] * analysis.TIMED, *before, error, *cells[len(before) :]]


def _csv(rows: Iterable[Sequence[object]]) -> bytes:
    csv.writer(text := io.StringIO()).writerows(rows)
    return text.getvalue().encode(errors="replace")


def _files(frame: str, analysis: Analysis) -> list[str]:
    return [f"{name}/{stem(frame)}{suffix}" for name, suffix in analysis.folders().items()]


def _saved(folder: Folder, table: str, analysis: Analysis) -> Iterator[tuple[str, str]]:
    """The name and the error of each frame in frames.csv, or in a piece of it."""
    error = _header(analysis).index("error")
    with open(folder.path / table, newline="", encoding="utf-8", errors="replace") as file:
        for row in islice(csv.reader(file), table == TABLE, None):
            yield "".join(row[:1]).removeprefix("./"), "".join(row[error : error + 1])


def _is_done(folder: Folder, table: str, analysis: Analysis) -> bool:
    """Whether the table is there, with every file of its frames."""
    if analysis.SEQUENTIAL or not (folder.path / table).exists():
        return False
    frames = (frame for frame, error in _saved(folder, table, analysis) if not error)
    return all((folder.path / name).exists() for f in frames for name in _files(f, analysis))


def _without_clashes(frames: Iterable[Frame], owners: dict[str, str]) -> Iterator[Frame]:
    """a.jpg and a.png would share one output, so the later one becomes an error."""
    for frame in frames:
        if frame.image is not None and frame.seconds is None:  # a video's frames never clash
            owner = owners.setdefault(stem(frame.name), frame.name)
            if owner != frame.name:
                frame = Frame(frame.name, None, f"Its output would replace that of {owner}.")
        yield frame
