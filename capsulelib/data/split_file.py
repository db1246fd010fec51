"""A split as a CSV file: `frame`, with its `part` or `fold` or both, and perhaps its `source`."""

from pathlib import Path

import pandas as pd

from capsulelib.data import headings, names, sources
from capsulelib.data.files import as_text, write_whole
from capsulelib.data.splits import FOLDS, assign_parts
from capsulelib.data.tables import integers, refuse
from capsulelib.errors import CapsuleError, note, some

COLUMNS = ["source", "part", "fold"]


def write(rows: pd.DataFrame, path: Path) -> None:
    table = rows.filter(["frame", *COLUMNS])
    table = table.assign(frame=table["frame"].map(as_text), source=table["source"].map(as_text))
    write_whole(path, table.to_csv(index=False).encode())


def apply(rows: pd.DataFrame, path: str | Path) -> pd.DataFrame:
    """The rows that the file lists, with its `source`, `part` and `fold` in place of theirs."""
    path = Path(path)
    table = headings.read(path, ["fold", "mask", "label"])  # it may be the set's own table too
    table = table.drop(columns=["mask", "label"], errors="ignore").drop_duplicates()
    if (listed := parsed(table, path)).filter(["part", "fold"]).empty:
        raise CapsuleError(f"{path} needs a column 'part' or 'fold' beside 'frame'.")
    owners = names.match(list(table["frame"]), list(rows["frame"]), path, list(table.index))
    lost = ~table.index.to_series().isin(table.index[list(owners.values())])
    refuse(lost, path, "matches no frame, or several", table["frame"])
    if left := [frame for i, frame in enumerate(rows["frame"]) if i not in owners]:
        note(f"Not in {path.name}, and so left out: {some(left)}.")
    kept = sorted(owners)
    rows = rows.iloc[kept].drop(columns=["part", "fold", "test"], errors="ignore")
    listed = listed.iloc[[owners[i] for i in kept]].reset_index(drop=True)
    return rows.reset_index(drop=True).assign(**listed)


def folds(rows: pd.DataFrame, path: str | Path) -> pd.DataFrame:
    """`apply`, as `splits.assign_folds` takes it. Beside folds, a part only marks the test."""
    rows = apply(rows, path)
    if "fold" not in rows or "part" not in rows:
        return rows
    test = rows.pop("part") == "test"
    return rows.assign(test=test, fold=rows["fold"].mask(test & (rows["fold"] < 0), 0))


def parts(rows: pd.DataFrame, path: str | Path, kind: str | None = None) -> pd.DataFrame:
    """`apply`, with all three parts. If nothing validates, some training rows of each `kind` do."""
    rows = apply(rows, path).drop(columns="fold", errors="ignore")
    if "part" not in rows:
        raise CapsuleError(f"{path} needs a column 'part' here: only bleeding has folds.")
    kinds = ~rows[kind] if kind else pd.Series(0, rows.index)
    return rows.assign(part=assign_parts(rows, kinds, {}))


def parsed(table: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Those of COLUMNS that a table of `headings.read` has. Folds count from 0; -1 only trains."""
    found = pd.DataFrame(index=table.index)
    if "source" in table:
        found["source"] = sources.unified(list(table["source"]))
    if "part" in table:
        found["part"] = table["part"] if "fold" in table else sources.tested(table["part"], path)
    if "fold" in table:
        numbers = integers(table["fold"], path)
        found["fold"], folds = pd.factorize(numbers.where(numbers >= 0), sort=True)
        if not 1 <= len(folds) <= FOLDS:
            raise CapsuleError(f"{path} has {len(folds)} folds. It may have 1 to {FOLDS}.")
    return found
