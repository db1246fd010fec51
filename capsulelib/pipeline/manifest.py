"""run.json: which run an output folder belongs to, and which of its files that run wrote."""

import csv
import json
import os
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from capsulelib.data.files import digest
from capsulelib.data.frames import image_files
from capsulelib.errors import CapsuleError
from capsulelib.pipeline.analysis import Analysis

VERSION = 1
MANIFEST, PIECES, LOCK = "run.json", ".pieces", ".lock"
OUTPUTS = ("frames.csv", "report.html")
RELEASED_FOLDERS = {"masks": ".png", "depth": ".png", "clouds": ".ply"}  # written with no run.json


def describe(input: Path, analysis: Analysis) -> dict[str, Any]:
    """The content of run.json. A copy of an input is the same input, and an edited one another."""
    paths = image_files(input) or {"": input}
    readable = (path for path in paths.values() if os.access(path, os.R_OK))
    optional = {"options": analysis.options(), "folders": analysis.folders()}
    return {
        "format_version": VERSION,
        "input": digest(json.dumps(list(paths)), readable),
        "weights": analysis.identity(),
        "columns": ["frame", *["seconds"] * analysis.TIMED, *analysis.COLUMNS, "error"],
    } | {key: json.loads(json.dumps(value)) for key, value in optional.items() if value}


def check(input: Path, out: Path, wanted: dict[str, Any], overwrite: bool) -> bool:
    """Whether `out` holds this very run. Raises if it holds what this run may not replace."""
    source, earlier = input.resolve(), _read(out, wanted)
    if source in [(out / name).resolve() for name in (*OUTPUTS, MANIFEST)]:
        raise CapsuleError(f"The results would replace {input}: choose another folder.")
    for folder in ((out / name).resolve() for name in wanted.get("folders", ())):
        if folder.is_relative_to(source) or source.is_relative_to(folder):
            raise CapsuleError(f"{folder} would mix with the frames: choose another folder.")
    ours = [*OUTPUTS, PIECES, *earlier.get("folders", ())] if earlier else []
    for name in (*OUTPUTS, PIECES, *wanted.get("folders", ())):
        if name not in ours and (out / name).exists():
            raise CapsuleError(f"{out / name} is of another origin: choose another folder.")
    causes = {"format_version": "another program or version", "columns": "another command"}
    if not overwrite:
        causes |= {"input": "another input", "weights": "other weights"}
    for key, cause in causes.items():
        if earlier.get(key, wanted[key]) != wanted[key]:
            way = ", or pass --overwrite" if key in ("input", "weights") else ""
            raise CapsuleError(f"{out} holds the results of {cause}: choose another folder{way}.")
    return earlier == wanted


def clear(out: Path, wanted: dict[str, Any]) -> None:
    """Delete what an earlier run wrote in `out`, and nothing else."""
    earlier = _read(out, wanted)
    folders = earlier.get("folders", {})
    for name in analysed(out):
        for path in files(out, folders, name):
            if path.resolve().is_relative_to(out.resolve()):
                path.unlink(missing_ok=True)
    for top in (out / name for name in folders):
        for folder, _, _ in os.walk(top, topdown=False):
            if not os.listdir(folder):
                os.rmdir(folder)
    shutil.rmtree(out / PIECES, ignore_errors=True)
    for name in OUTPUTS:
        (out / name).unlink(missing_ok=True)


def files(out: Path, folders: Mapping[str, str], frame: str) -> list[Path]:
    """The paths of a frame's files."""
    return [(out / folder / frame).with_suffix(suffix) for folder, suffix in folders.items()]


def analysed(out: Path) -> Iterator[str]:
    """The names of the frames that have a row and no error."""
    for path in [*out.glob("frames.csv"), *sorted((out / PIECES).glob("*.csv"))]:
        with open(path, newline="", encoding="utf-8", errors="replace") as file:
            yield from (
                row[0].removeprefix("./") for row in csv.reader(file) if row and not row[-1]
            )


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
