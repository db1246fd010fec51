"""From a recording to a folder of results: read a batch of frames, analyse it, write it.

The rows of frames.csv are saved in pieces, so that a killed run resumes to the same files.
"""

import csv
import io
from collections.abc import Iterable, Iterator
from contextlib import closing
from functools import partial
from itertools import chain, count, islice, takewhile
from pathlib import Path
from typing import Any, NamedTuple

from tqdm import tqdm

from capsulelib.data.files import as_text
from capsulelib.data.frames import Frame, Recording, batches
from capsulelib.data.paths import stem
from capsulelib.errors import CapsuleError
from capsulelib.pipeline import outputs
from capsulelib.pipeline.analysis import Analysis, Row
from capsulelib.pipeline.outputs import Folder
from capsulelib.pipeline.threads import flat_map

TABLE, PIECES = "frames.csv", ".pieces"
PIECE = 256  # frames: the most that a kill can lose

Batch = tuple[list[Frame], list[Frame]]  # the frames that overlap, and the new ones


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
    this_run = {
        "input": recording.digest(),
        "weights": analysis.identity(),
        "options": analysis.options(),
        "columns": analysis.columns,
    }
    names = [TABLE, *analysis.folders, *analysis.files]
    with outputs.claim(Path(out), this_run, names, [recording.path], overwrite) as folder:
        if folder.edited(TABLE):
            raise CapsuleError(
                f"{folder.path / TABLE} was edited after it was written. "
                "Move it away, or pass --overwrite, and the frames are analysed again."
            )
        if not _is_done(folder, TABLE, analysis):
            _write_table(recording, folder, analysis, 1 if analysis.sequential else threads, bar)
        folder.remove(name for name in folder.files if name.startswith(f"{PIECES}/"))
        analysis.finish(recording, folder)
        failed = [bool(row["error"]) for row in _saved(folder, TABLE, analysis)]
    return Summary(len(failed), sum(failed))


def _write_table(
    recording: Recording, folder: Folder, analysis: Analysis, threads: int | None, bar: Any
) -> None:
    """Analyse the frames after the last whole piece. A row is saved after its frame's files."""
    piece = f"{PIECES}/{{:08d}}.csv".format
    pieces = list(takewhile(lambda name: _is_done(folder, name, analysis), map(piece, count())))
    start, rows = len(pieces) * PIECE, []
    frames = recording.frames(lambda i: i >= start - analysis.overlap, analysis.side)
    before = list(islice(frames, min(start, analysis.overlap)))
    if analysis.folders:
        saved = chain.from_iterable(_saved(folder, name, analysis) for name in pieces)
        frames = _without_clashes(frames, saved)
    parts = _batches(before, frames, analysis.overlap)
    with closing(flat_map(partial(_analysed, analysis), parts, threads)) as analysed:
        for row in bar(analysed, recording.path.name, initial=start):
            for key, name in _files(row, analysis).items():
                folder.write(name, row.pop(key))
            rows.append(row)
            if len(rows) == PIECE:
                pieces.append(piece(len(pieces)))
                folder.write(pieces[-1], _csv(rows, analysis))
                rows = []
    header = _csv([{name: name for name in analysis.columns}], analysis)
    earlier = ((folder.path / name).read_bytes() for name in pieces)
    folder.write(TABLE, b"".join([header, *earlier, _csv(rows, analysis)]))


def _batches(before: list[Frame], frames: Iterator[Frame], overlap: int) -> Iterator[Batch]:
    """No batch spans two pieces, so a resumed run has the batches of an unbroken one."""
    for first in frames:
        for batch in batches(chain([first], islice(frames, PIECE - 1))):
            yield before, batch
            before = (before + batch)[-overlap:] if overlap else []


def _analysed(analysis: Analysis, batch: Batch) -> list[Row]:
    before, new = ([frame for frame in part if not frame.error] for part in batch)
    found = islice(analysis.rows(before + new) if new else (), len(before), None)
    return [_described(frame) | ({} if frame.error else next(found)) for frame in batch[1]]


def _described(frame: Frame) -> Row:
    # Rounded down: a player that seeks to a later time shows the next frame.
    time = "" if frame.seconds is None else f"{(frame.seconds * 1000 + 1e-6) // 1 / 1000:.3f}"
    return {"frame": as_text(frame.name), "seconds": time, "error": as_text(frame.error or "")}


def _files(row: Row, analysis: Analysis) -> dict[str, str]:
    """The path of a frame's file in each of the folders."""
    name, folders = _stem(row["frame"]), {} if row["error"] else analysis.folders
    return {folder: f"{folder}/{name}{suffix}" for folder, suffix in folders.items()}


def _stem(frame: str) -> str:
    return stem(frame.removeprefix("./"))


def _csv(rows: Iterable[Row], analysis: Analysis) -> bytes:
    csv.DictWriter(text := io.StringIO(), analysis.columns, extrasaction="ignore").writerows(rows)
    return text.getvalue().encode(errors="replace")


def _saved(folder: Folder, table: str, analysis: Analysis) -> Iterator[Row]:
    """The rows of frames.csv, or of a piece of it."""
    with open(folder.path / table, newline="", encoding="utf-8", errors="replace") as file:
        yield from islice(csv.DictReader(file, analysis.columns), table == TABLE, None)


def _is_done(folder: Folder, table: str, analysis: Analysis) -> bool:
    """Whether the table is there, with every file of its frames."""
    if analysis.sequential or not (folder.path / table).exists():
        return False
    rows = _saved(folder, table, analysis) if analysis.folders else ()
    return all((folder.path / x).exists() for row in rows for x in _files(row, analysis).values())


def _without_clashes(frames: Iterable[Frame], saved: Iterable[Row]) -> Iterator[Frame]:
    """a.jpg and a.png would share one output, so the later one becomes an error."""
    owners = {_stem(row["frame"]): row["frame"] for row in saved if not row["error"]}
    for frame in frames:
        if not frame.error and frame.seconds is None:  # a video's frames never clash
            name = as_text(frame.name)
            if (owner := owners.setdefault(_stem(name), name)) != name:
                frame = Frame(frame.name, None, f"Its output would replace that of {owner}.")
        yield frame
