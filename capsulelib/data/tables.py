"""CSV files as spreadsheets save them."""

import csv
import io
import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import pandas as pd

from capsulelib.errors import CapsuleError

INVISIBLE = re.compile(r"[\0\u200b\ufeff]|\x1b\[[\d;]*m")  # it would make one name two

Row = tuple[str, ...]


def read_table(
    path: Path, columns: Sequence[str], optional: Sequence[str] = (), if_present: Sequence[str] = ()
) -> pd.DataFrame:
    """The named columns as text, indexed by line number. All but `columns` may have gaps."""
    try:
        text = INVISIBLE.sub("", path.read_text(encoding="utf-8-sig")).replace("\xa0", " ")
        header, rows = _split(text, (*columns, *optional), path)
    except UnicodeDecodeError as error:
        raise CapsuleError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error
    except (OSError, csv.Error) as error:
        raise CapsuleError(f"Cannot read {path}: {error}.") from error
    optional = [*optional, *(name for name in if_present if name in header)]
    if twice := [name for name in (*columns, *optional) if header.count(name) > 1]:
        raise CapsuleError(f"{path} has two columns named '{twice[0]}'.")
    if not rows:
        raise CapsuleError(f"{path} has no rows below its header.")
    for line, row in rows.items():
        if any(row[len(header) :]):
            raise CapsuleError(f"{path}, line {line}: more cells than the header has.")
    places = {name: header.index(name) for name in (*columns, *optional)}
    table = pd.DataFrame(
        {n: [row[i] if i < len(row) else "" for row in rows.values()] for n, i in places.items()},
        index=list(rows),
    )
    for column in columns:
        if (empty := table[column] == "").any():
            raise CapsuleError(f"{path}, line {empty.idxmax()}: '{column}' is empty.")
    return table


def integers(column: pd.Series, path: Path) -> pd.Series:
    """A text column of `read_table` as whole numbers; an empty cell is NaN."""
    values = pd.to_numeric(column, errors="coerce")
    if (bad := (values % 1 != 0) & (column != "")).any():
        line = bad.idxmax()
        raise CapsuleError(f"{path}, line {line}: '{column[line]}' is not a whole number.")
    return values


@lru_cache(4)  # a run asks for Kvasir-Capsule's three long tables several times
def _split(text: str, columns: Row, path: Path) -> tuple[Row, dict[int, Row]]:
    """The first row that names all `columns`, and the non-empty rows below it."""
    for separator in ",;\t|":
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        for row in (row for row in reader if len(row) >= len(set(columns))):
            header = tuple("_".join(cell.lower().split()) for cell in row)
            if set(columns) <= set(header):
                rows = ((reader.line_num, tuple(map(str.strip, cells))) for cells in reader)
                return header, {line: cells for line, cells in rows if any(cells)}
    raise CapsuleError(f"{path} has no header row with the columns {', '.join(columns)}.")
