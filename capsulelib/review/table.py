"""A review's frames.csv, as a table."""

from collections import defaultdict
from pathlib import Path
from typing import TextIO

import pandas as pd

from capsulelib.errors import CapsuleError

TEXT = ("frame", "error", "finding", "colour_layout")


def read(path: Path | TextIO) -> pd.DataFrame:
    """One row a frame. A frame that was not read has an `error`, and NaN for its numbers."""
    types: dict = defaultdict(lambda: float, dict.fromkeys(TEXT, str))
    try:
        rows = pd.read_csv(path, dtype=types, keep_default_na=False, na_values=[""])
    except ValueError as error:
        raise CapsuleError(f"{path} is not as `capsule review` wrote it: {error}") from error
    rows = rows.fillna({name: "" for name in TEXT if name in rows})
    return rows.assign(frame=rows["frame"].str.removeprefix("./"))


def classes(rows: pd.DataFrame) -> list[str]:
    """The findings that the detector tells apart. The patch classifier and ensemble have none."""
    return [name.removeprefix("p_") for name in rows.columns if name.startswith("p_")]


def unread(rows: pd.DataFrame) -> pd.Series:
    return rows["anomaly_score"].isna()


def unusable(rows: pd.DataFrame) -> pd.Series:
    """Black, blown-out, blocked or not endoscopic, where the detector can tell."""
    return rows["usable"] == 0 if "usable" in rows else pd.Series(False, rows.index)
