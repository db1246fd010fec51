"""A stored result: a per-frame table, beside the record of how it was made."""

import json
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from capsulelib.data.files import ASSETS, as_text, digest, sha256, write_whole
from capsulelib.errors import CapsuleError

__all__ = ["ASSETS", "Result", "digest", "exists", "load", "printed", "sha256"]

VERSION = 1
TEXT = ("frame", "source")


@dataclass(frozen=True)
class Result:
    table: pd.DataFrame
    record: dict[str, Any]  # data, weights, seed, budget, command and the model's size

    def save(self, stem: Path) -> None:
        """Write `stem`.csv.gz, then `stem`.json, whose presence says that the result is whole."""
        stem.parent.mkdir(parents=True, exist_ok=True)
        texts = {name: self.table[name].map(as_text) for name in TEXT if name in self.table}
        self.table.assign(**texts).round(5).to_csv(
            f"{stem}.csv.gz", index=False, compression={"method": "gzip", "mtime": 0}
        )
        record = json.dumps({"format_version": VERSION, **self.record}, indent=1)
        write_whole(Path(f"{stem}.json"), f"{record}\n".encode())


def exists(stem: Path) -> bool:
    return Path(f"{stem}.json").exists()


def load(stem: Path) -> Result:
    try:
        record = json.loads(Path(f"{stem}.json").read_bytes())
        if record.pop("format_version") > VERSION:
            raise CapsuleError(f"{stem} has a newer format than {VERSION}: update capsulelib")
        names = dict.fromkeys(TEXT, _from_text)
        table = pd.read_csv(f"{stem}.csv.gz", converters=names, keep_default_na=False, na_values="")
    except (OSError, EOFError, KeyError, ValueError) as error:
        raise CapsuleError(f"cannot read the result {stem}: {error}") from error
    return Result(table, record)


def command(words: str, options: Mapping[str, object]) -> str:
    """How a record names the `capsule` command that repeats it."""
    flags = (part for name, value in options.items() for part in (f"--{name}", str(value)))
    return f"capsule {words} {shlex.join(flags)}"


def printed(name: str) -> pd.DataFrame:
    """Figures as a paper prints them. They are its authors', and no run of ours."""
    return pd.read_csv(ASSETS / "papers" / f"{name}.csv", index_col=0)


def _from_text(cell: str) -> str:
    return cell.removeprefix("./")
