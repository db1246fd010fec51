"""A split as a CSV file: `frame`, with its `part` or `fold` or both, and perhaps its `source`."""

from pathlib import Path

import pandas as pd

from capsulelib.data import names, sources
from capsulelib.data.files import as_text, write_whole
from capsulelib.data.splits import FOLDS, assign_parts
from capsulelib.data.tables import integers, read_table
from capsulelib.errors import CapsuleError, note, some

COLUMNS = ["source", "part", "fold"]
TEST = dict.fromkeys(("1", "true", "yes"), "test") | dict.fromkeys(("0", "false", "no"), "train")


def write(rows: pd.DataFrame, path: Path) -> None:
    table = rows.filter(["frame", *COLUMNS])
    table = table.assign(frame=table["frame"].map(as_text), source=table["source"].map(as_text))
    write_whole(path, table.to_csv(index=False).encode())


def apply(rows: pd.DataFrame, path: str | Path) -> pd.DataFrame:
    """The rows that the file lists, with its `source`, its `fold`, and its part as `given`."""
    listed = read(path := Path(path))
    owners = names.match([[name] for name in listed["frame"]], list(rows["frame"]), path)
    if lost := sorted(set(range(len(listed))) - set(owners.values())):
        raise CapsuleError(
            f"{path}, line {listed.index[lost[0]]}: {listed['frame'].iloc[lost[0]]} matches no "
            f"frame, or several. {len(lost):,} line(s) are so."
        )
    if left := [frame for i, frame in enumerate(rows["frame"]) if i not in owners]:
        note(f"Not in {path.name}, and so left out: {some(left)}.")
    kept = sorted(owners)
    rows = rows.iloc[kept].drop(columns=["given", "fold", "test"], errors="ignore")
    listed = listed.iloc[[owners[i] for i in kept]].rename(columns={"part": "given"})
    given = {name: listed[name].to_numpy() for name in listed.columns.drop("frame")}
    return rows.assign(**given).reset_index(drop=True)


def folds(rows: pd.DataFrame, path: str | Path) -> pd.DataFrame:
    """`apply`, as `splits.assign_folds` takes it. Beside folds, a part only marks the test."""
    rows = apply(rows, path)
    if "fold" not in rows or "given" not in rows:
        return _with_training(rows, path)
    test = rows.pop("given") == "test"
    return rows.assign(test=test, fold=rows["fold"].mask(test & (rows["fold"] < 0), 0))


def parts(rows: pd.DataFrame, path: str | Path, kind: str | None = None) -> pd.DataFrame:
    """`apply`, with `part`. If nothing validates, some training rows of each `kind` do."""
    rows = _with_training(apply(rows, path), path).drop(columns="fold", errors="ignore")
    if "given" not in rows:
        raise CapsuleError(f"{path} needs a column 'part' here: only bleeding has folds.")
    kinds = ~rows[kind] if kind else pd.Series(0, rows.index)
    return rows.assign(part=assign_parts(rows, kinds, {}))


def read(path: Path) -> pd.DataFrame:
    """By line. Folds are numbered from 0, and one that is empty or negative is -1: it trains."""
    table = read_table(path, ["frame"], if_present=[*COLUMNS, "split", "test"]).drop_duplicates()
    table = table.drop(columns=[name for name in table if (table[name] == "").all()])
    words = next((table[name] for name in ("part", "split", "test") if name in table), None)
    if words is None and "fold" not in table:
        raise CapsuleError(f"{path} needs a column 'part' or 'fold' beside 'frame'.")
    if words is not None:
        flags = TEST if words.name == "test" else {}
        table["part"] = words.map(lambda word: sources.part_of(flags.get(word.lower()) or word))
        if (bad := table["part"].isna()).any():
            line, allowed = bad.idxmax(), "0 or 1" if flags else "training, validation or test"
            raise CapsuleError(f"{path}, line {line}: '{words[line]}' is not {allowed}.")
        if "test" not in set(table["part"]) and "fold" not in table:  # as with folders
            table["part"] = table["part"].replace("validation", "test")
            if "test" not in set(table["part"]):
                raise CapsuleError(f"{path} puts no frame into the test.")
    if "fold" in table:
        numbers = integers(table["fold"], path)
        table["fold"], found = pd.factorize(numbers.where(numbers >= 0), sort=True)
        if not 1 <= len(found) <= FOLDS:
            raise CapsuleError(f"{path} has {len(found)} folds. It may have 1 to {FOLDS}.")
    if "source" in table:
        if (empty := table["source"] == "").any():
            raise CapsuleError(f"{path}, line {empty.idxmax()}: 'source' is empty.")
        table["source"] = sources.unified(list(table["source"].str.removeprefix("./")))
    return table.filter(["frame", *COLUMNS])


def _with_training(rows: pd.DataFrame, path: str | Path) -> pd.DataFrame:
    if "given" in rows and "training" not in set(rows["given"]):
        raise CapsuleError(f"{path} leaves no frame to train on.")
    return rows
