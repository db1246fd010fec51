"""A stored result: a per-frame table, beside the record of how it was made."""

import gzip
import os
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from capsulelib.data.files import ASSETS, as_text, digest, read_json, write_json, write_whole
from capsulelib.errors import CapsuleError, reading
from capsulelib.models import records

VERSION = 2
TEXT, MODELS = ("frame", "source"), ("model", "configuration")  # columns


@dataclass(frozen=True)
class Result:
    table: pd.DataFrame
    record: dict[str, Any]  # data, weights, seed, budget, command and the model's size
    frames: pd.DataFrame | None = None  # all that it trained and scored on; `save` lists them

    def save(self, stem: Path) -> None:
        """Write `stem`.csv.gz, then `stem`.json, whose presence says that the result is whole."""
        listed = (
            {"frames": _save_frames(self.frames, stem.parent)} if self.frames is not None else {}
        )
        write_whole(Path(f"{stem}.csv.gz"), _csv(self.table))
        write_json(Path(f"{stem}.json"), VERSION, self.record | listed)


def exists(stem: Path) -> bool:
    return Path(f"{stem}.json").exists()


def load(stem: Path) -> Result:
    with reading(f"the result {stem}"):
        record = read_json(Path(f"{stem}.json"), VERSION)
        table = _read_csv(Path(f"{stem}.csv.gz"))
    if record.pop("format_version") == 1:
        table, record = table.rename(columns=records.migrated_word), records.migrated(record)
        for name in set(MODELS) & set(table):
            table[name] = table[name].map(records.migrated_word)
    return Result(table, record)


def shipped(name: str) -> Result:
    """A result in capsulelib/assets/, such as "bleeding/multiscale"."""
    return load(ASSETS / name)


def frames(result: Path) -> pd.DataFrame:
    """The `frame`, `part` and size in `bytes` of all that a result trained and scored on."""
    stem = Path(str(result).removesuffix(".json").removesuffix(".csv.gz"))
    if "frames" not in (record := load(stem).record):
        raise CapsuleError(f"The result {stem} does not list its frames.")
    return _read_csv(stem.parent / record["frames"])


def check_frames(found: pd.DataFrame, listed: pd.DataFrame) -> None:
    """Raise unless every listed frame was found."""
    if missing := sorted(set(listed["frame"]) - set(found["frame"])):
        raise CapsuleError(f"The data lack {len(missing):,} listed frames, such as {missing[0]}.")


def command(words: str, options: Mapping[str, object]) -> str:
    """The `capsule` command with these options. A tuple is an option's several values."""
    values = {name: v if isinstance(v, tuple) else (v,) for name, v in options.items()}
    flags = (str(part) for name, value in values.items() for part in (f"--{name}", *value))
    return f"capsule {words} {shlex.join(flags)}"


def printed(name: str) -> pd.DataFrame:
    """A table of a paper. Its figures are the authors', and no run of ours."""
    return pd.read_csv(ASSETS / "papers" / f"{name}.csv", index_col=0)


def _save_frames(frames: pd.DataFrame, folder: Path) -> str:
    """Write the list, and return its name. Results on the same frames share one file."""
    listed = frames[["frame", "part"]].assign(bytes=frames["image"].map(os.path.getsize))
    name = f"frames-{digest(listed.to_json(orient='values'), [])}.csv.gz"
    write_whole(folder / name, _csv(listed))
    return name


def _csv(table: pd.DataFrame) -> bytes:
    texts = {name: table[name].map(as_text) for name in TEXT if name in table}
    return gzip.compress(table.assign(**texts).round(5).to_csv(index=False).encode(), mtime=0)


def _read_csv(path: Path) -> pd.DataFrame:
    names = dict.fromkeys(TEXT, lambda cell: cell.removeprefix("./"))
    return pd.read_csv(path, converters=names, keep_default_na=False, na_values="")
