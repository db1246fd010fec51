"""Make a split, and see what leaks across one."""

import numpy as np
import pandas as pd

from capsulelib.errors import CapsuleError

FOLDS = 5


def assign_folds(table: pd.DataFrame, seed: int = 0) -> pd.DataFrame:
    """A copy with `test` (a fifth of the rows) and `fold` (0 to 4). Columns it has are kept.

    Folds hold whole sources if there are five or more, of which two or more bleed, so that
    every model has bleeding to learn from. Otherwise frames are dealt out singly.
    """
    if {"fold", "test"} <= set(table):
        return table.copy()
    if len(table) < 2 * FOLDS:
        raise CapsuleError(f"A test set and five folds need 10 frames; there are {len(table)}.")
    # Shuffle, sort into strata, then deal like cards: every part gets its share of each stratum.
    rows = table.reset_index(drop=True).sample(frac=1, random_state=seed)
    if "test" not in rows:
        rows["test"] = _deal(rows, ["bleeding", "source"]) == 0
    if "fold" not in rows:
        sources = rows.groupby("source")[["bleeding"]].any().sample(frac=1, random_state=seed)
        if len(sources) >= FOLDS and sources["bleeding"].sum() >= 2:
            rows["fold"] = rows["source"].map(_deal(sources, ["bleeding"]))
        else:
            rows["fold"] = _deal(rows, ["test", "bleeding"])
    return rows.sort_index().set_axis(table.index)


def overlap(table: pd.DataFrame, by: str, group: str) -> pd.DataFrame:
    """The groups that are in more than one part of the split `by`; empty if none is.

    One row a shared group, one column a part, and the number of frames in each cell.
    """
    counts = table.groupby([group, by]).size().unstack(fill_value=0)
    return counts[(counts > 0).sum(axis=1) > 1]


def thin(rows: pd.DataFrame, most: int) -> pd.DataFrame:
    """At most `most` rows of each source, evenly spaced."""
    sources = rows.groupby("source")["frame"]
    return rows[sources.cumcount() * most % sources.transform("size") < most]


def _deal(rows: pd.DataFrame, strata: list[str]) -> pd.Series:
    order = rows.sort_values(strata, kind="stable").index
    return pd.Series(np.arange(len(order)) % FOLDS, order)
