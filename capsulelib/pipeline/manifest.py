"""run.json: which run an output folder belongs to, and which of its files that run wrote."""

import csv
import hashlib
import json
import math
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from itertools import takewhile
from pathlib import Path
from typing import Any

from capsulelib.data.files import digest, write_whole
from capsulelib.data.frames import image_files
from capsulelib.data.paths import natural_key
from capsulelib.errors import CapsuleError
from capsulelib.pipeline.analysis import Analysis, row

VERSION = 1
MANIFEST, PIECES, LOCK = "run.json", ".pieces", ".lock"
OUTPUTS = ("frames.csv", "report.html")
SAME_RUN = ("input", "weights", "columns", "options", "folders")
RELEASED_FOLDERS = {"masks": ".png", "depth": ".png", "clouds": ".ply"}  # written with no run.json


def describe(input: Path, analysis: Analysis) -> dict[str, Any]:
    """The content of run.json. A copy of an input is the same input, and an edited one another."""
    paths = image_files(input) or {"": input}
    readable = (path for path in paths.values() if os.access(path, os.R_OK))
    optional = {
        "options": analysis.options(),
        "folders": analysis.folders(),
        "files": analysis.FILES,
    }
    return {
        "format_version": VERSION,
        "input": digest(json.dumps(list(paths)), readable),
        "weights": analysis.identity(),
        "columns": row(analysis, "frame", "seconds", analysis.COLUMNS, "error"),
    } | {key: json.loads(json.dumps(value)) for key, value in optional.items() if value}


def write(out: Path, wanted: dict[str, Any], table: Iterable[bytes] | None = None) -> None:
    """Write run.json, with the checksum of frames.csv if its content `table` is known."""
    record = wanted if table is None else wanted | {"checksum": _checksum(table)}
    write_whole(out / MANIFEST, json.dumps(record, indent=1).encode())


def differs_in_weights(out: Path, wanted: dict[str, Any]) -> bool:
    """Whether `out` holds results of this input, but of other weights."""
    earlier = _read(out, wanted)
    return earlier.get("input") == wanted["input"] and earlier.get("weights") != wanted["weights"]


def check(input: Path, out: Path, wanted: dict[str, Any], overwrite: bool) -> bool:
    """Whether `out` holds this very run. Raises if it holds what this run may not replace."""
    source, earlier = input.resolve(), _read(out, wanted)
    if source in [(out / name).resolve() for name in (*_outputs(wanted), MANIFEST)]:
        raise CapsuleError(f"The results would replace {input}: choose another folder.")
    for folder in ((out / name).resolve() for name in wanted.get("folders", ())):
        if folder.is_relative_to(source) or source.is_relative_to(folder):
            raise CapsuleError(f"{folder} would mix with the frames: choose another folder.")
    ours = [*_outputs(earlier), PIECES, *earlier.get("folders", ())] if earlier else []
    for name in (*_outputs(wanted), PIECES, *wanted.get("folders", ())):
        if name not in ours and (out / name).exists():
            raise CapsuleError(f"{out / name} is of another origin: choose another folder.")
    causes = {"format_version": "another program or version", "columns": "another command"}
    if not overwrite:
        causes |= {"input": "another input", "weights": "other weights"}
    for key, cause in causes.items():
        theirs, mine = earlier.get(key, wanted[key]), wanted[key]
        if key == "columns":  # those after `error` depend on the weights
            theirs, mine = (list(takewhile("error".__ne__, names)) for names in (theirs, mine))
        if theirs != mine:
            way = ", or pass --overwrite" if key in ("input", "weights") else ""
            raise CapsuleError(f"{out} holds the results of {cause}: choose another folder{way}.")
    if any(earlier.get(key) != wanted.get(key) for key in SAME_RUN):
        return False
    if (edited := _edited(out / "frames.csv", earlier)) and not overwrite:
        raise CapsuleError(
            f"{out / 'frames.csv'} was edited after it was written. "
            "Move it away, or pass --overwrite, and the frames are analysed again."
        )
    return not edited


def clear(out: Path, wanted: dict[str, Any]) -> None:
    """Delete what an earlier run wrote in `out`, and nothing else."""
    earlier = _read(out, wanted)
    folders = earlier.get("folders", {})
    for name in analysed(out) if folders else ():
        for path in files(out, folders, name):
            if path.resolve().is_relative_to(out.resolve()):
                path.unlink(missing_ok=True)
    for top in (out / name for name in folders):
        for folder, _, _ in os.walk(top, topdown=False):
            if not os.listdir(folder):
                os.rmdir(folder)
    shutil.rmtree(out / PIECES, ignore_errors=True)
    for name in _outputs(earlier):
        (out / name).unlink(missing_ok=True)


def files(out: Path, folders: Mapping[str, str], frame: str) -> list[Path]:
    """The paths of a frame's files."""
    return [(out / folder / frame).with_suffix(suffix) for folder, suffix in folders.items()]


def analysed(out: Path) -> Iterator[str]:
    """The names of the frames that have a row and no error, where `error` is the last column."""
    for path in [*out.glob("frames.csv"), *sorted((out / PIECES).glob("*.csv"))]:
        with open(path, newline="", encoding="utf-8", errors="replace") as file:
            rows = filter(None, csv.reader(file))
            yield from (cells[0].removeprefix("./") for cells in rows if not cells[-1])


def _outputs(record: dict[str, Any]) -> list[str]:
    return [*OUTPUTS, *(Path(name).name for name in record.get("files", ()))]


def _checksum(parts: Iterable[bytes]) -> str:
    found = hashlib.sha256()
    for part in parts:
        found.update(part)
    return found.hexdigest()


def _edited(table: Path, earlier: dict[str, Any]) -> bool:
    if not table.exists():
        return False
    if "checksum" in earlier:
        with open(table, "rb") as file:
            return _checksum(file) != earlier["checksum"]
    # The first release kept no checksum. Its rows are whole, in order, and hold numbers.
    with open(table, newline="", encoding="utf-8", errors="replace") as text:
        rows = csv.reader(text)
        previous: list[str | int] = []
        try:
            header = next(rows, [])
            for name, *cells, error in rows:
                key = natural_key(name.removeprefix("./"))
                if len(cells) + 2 != len(header) or key < previous:
                    return True
                if not error and not all(math.isfinite(float(cell)) for cell in cells[1:]):
                    return True
                previous = key
        except (csv.Error, ValueError):
            return True
    return header != earlier["columns"] or not previous


def _read(out: Path, wanted: dict[str, Any]) -> dict[str, Any]:
    """The folder's manifest, or {} if it has none."""
    if (out / MANIFEST).exists():
        try:
            return {"format_version": None} | json.loads((out / MANIFEST).read_bytes())
        except (TypeError, ValueError):
            return {"format_version": None}
    # The first release's `segment`, `depth` and `firmware send` left only their header.
    if "seconds" not in wanted["columns"] and (out / "frames.csv").exists():
        with open(out / "frames.csv", encoding="utf-8", errors="replace") as file:
            if file.readline().strip() == ",".join(wanted["columns"]):
                return {"folders": RELEASED_FOLDERS if wanted.get("folders") else {}}
    return {}
