"""From a recording to a folder of results: read a batch of frames, analyse it, write it.

The rows of frames.csv are saved in pieces, so that a killed run resumes to the same files.
"""

import csv
import io
import os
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

    A frame that cannot be read gets a row with its `error`. Another run in `out` is refused.
    With `overwrite`, any run there is replaced.
    """
    recording = input if isinstance(input, Recording) else Recording.of(input, not progress)
    bar = partial(tqdm, total=recording.count(), unit="frame", disable=None if progress else True)
    threads = 1 if analysis.sequential else threads
    with outputs.claim(Path(out), **_plan(recording, analysis), overwrite=overwrite) as output:
        if output.edited(TABLE):
            raise CapsuleError(
                f"{output.path / TABLE} was edited after it was written. "
                "Move it away, or pass --overwrite, and the frames are analysed again."
            )
        if not _is_done(output, TABLE, analysis):
            done = list(takewhile(lambda x: _is_done(output, x, analysis), map(_piece, count())))
            frames = _read(recording, analysis, output, done)
            with closing(flat_map(partial(_analyse, analysis), frames, threads)) as rows:
                counted = bar(rows, recording.path.name, initial=len(done) * PIECE)
                _write(counted, analysis, output, done)
        output.remove(name for name in output.files if name.startswith(f"{PIECES}/"))
        analysis.finish(recording, output)
        failed = [bool(row["error"]) for row in _saved(output, TABLE, analysis)]
    return Summary(len(failed), sum(failed))


def check(recording: Recording, out: Path, analysis: Analysis, overwrite: bool) -> None:
    """Raise if `run` would refuse the folder. It changes nothing."""
    outputs.check(out, **_plan(recording, analysis), overwrite=overwrite)


def _plan(recording: Recording, analysis: Analysis) -> dict[str, Any]:
    """What the output folder is told of the run."""
    if not {"frame", "error"} <= set(analysis.columns):
        raise CapsuleError("An analysis needs the columns frame and error.")
    return {
        "run": {
            "input": recording.digest,
            "weights": analysis.identity(),
            "options": analysis.options(),
            "columns": analysis.columns,
        },
        "names": [TABLE, *analysis.folders, *analysis.files],
        "inputs": [recording.path, *recording.files.values()],
        "needs": partial(_needs, recording, analysis),
    }


def _needs(recording: Recording, analysis: Analysis, path: str) -> bool:
    """Whether a frame's file, such as masks/a.png, may go to this path."""
    folder, _, name = path.partition("/")
    name, suffix = os.path.splitext(name)
    return suffix == analysis.folders.get(folder, suffix) and recording.may_have(name)


def _read(
    recording: Recording, analysis: Analysis, output: Folder, done: list[str]
) -> Iterator[Batch]:
    """The frames after the pieces that are `done`.

    No batch spans two pieces, so a resumed run has the batches of an unbroken one.
    """
    start, overlap = len(done) * PIECE, analysis.overlap
    frames = recording.frames(lambda number: number >= start - overlap, analysis.side)
    before = list(islice(frames, min(start, overlap)))
    if analysis.folders:
        saved = (row for name in done for row in _saved(output, name, analysis))
        frames = _without_clashes(frames, saved)
    for first in frames:
        for batch in batches(chain([first], islice(frames, PIECE - 1))):
            yield before, batch
            before = (before + batch)[-overlap:] if overlap else []


def _analyse(analysis: Analysis, batch: Batch) -> list[Row]:
    """A row for each new frame. The analysis sees only those that could be read."""
    before, new = ([frame for frame in part if not frame.error] for part in batch)
    found = islice(analysis.rows(before + new) if new else (), len(before), None)
    return [_described(x, analysis) | ({} if x.error else next(found)) for x in batch[1]]


def _write(rows: Iterable[Row], analysis: Analysis, output: Folder, done: list[str]) -> None:
    """Each frame's files, such as its mask, and after them its row."""
    pieces, unsaved = list(done), []
    for row in rows:
        for folder, name in _files(row, analysis).items():
            output.write(name, row.pop(folder))
        unsaved.append(row)
        if len(unsaved) == PIECE:
            pieces.append(_piece(len(pieces)))
            output.write(pieces[-1], _csv(unsaved, analysis))
            unsaved = []
    header = _csv([{name: name for name in analysis.columns}], analysis)
    earlier = ((output.path / name).read_bytes() for name in pieces)
    output.write(TABLE, b"".join([header, *earlier, _csv(unsaved, analysis)]))


def _piece(number: int) -> str:
    return f"{PIECES}/{number:08d}.csv"


def _described(frame: Frame, analysis: Analysis) -> Row:
    row = {"frame": as_text(frame.name), "error": as_text(frame.error or "")}
    if frame.seconds is not None and "seconds" in analysis.columns:
        # Rounded down: a player that seeks to a later time shows the next frame.
        row["seconds"] = f"{(frame.seconds * 1000 + 1e-6) // 1 / 1000:.3f}"
    return row


def _files(row: Row, analysis: Analysis) -> dict[str, str]:
    """The path of a frame's file in each of the folders."""
    name, folders = _stem(row["frame"]), {} if row["error"] else analysis.folders
    return {folder: f"{folder}/{name}{suffix}" for folder, suffix in folders.items()}


def _stem(frame: str) -> str:
    return stem(frame.removeprefix("./"))


def _csv(rows: Iterable[Row], analysis: Analysis) -> bytes:
    csv.DictWriter(text := io.StringIO(), analysis.columns).writerows(rows)
    return text.getvalue().encode(errors="replace")


def _saved(output: Folder, table: str, analysis: Analysis) -> Iterator[Row]:
    """The rows of frames.csv, or of a piece of it."""
    with open(output.path / table, newline="", encoding="utf-8", errors="replace") as file:
        yield from islice(csv.DictReader(file, analysis.columns), table == TABLE, None)


def _is_done(output: Folder, table: str, analysis: Analysis) -> bool:
    """Whether the table is there, with every file of its frames."""
    if analysis.sequential or not (output.path / table).exists():
        return False
    rows = _saved(output, table, analysis) if analysis.folders else ()
    return all((output.path / x).exists() for row in rows for x in _files(row, analysis).values())


def _without_clashes(frames: Iterable[Frame], saved: Iterable[Row]) -> Iterator[Frame]:
    """a.jpg and a.png would share one output, so the later one becomes an error."""
    owners = {_stem(row["frame"]): row["frame"] for row in saved if not row["error"]}
    for frame in frames:
        if not frame.error and frame.seconds is None:  # a video's frames never clash
            name = as_text(frame.name)
            if (owner := owners.setdefault(_stem(name), name)) != name:
                frame = Frame(frame.name, None, f"Its output would replace that of {owner}.")
        yield frame
