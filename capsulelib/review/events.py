"""From a row a frame to a ranked list of findings."""

import numpy as np
import pandas as pd

BLEEDING = 0.01  # of a frame: the area that the book counts as an alarm
GAP = 5  # frames without a finding that an event may span
LONGEST = 250  # frames: a long event is cut, so that no finding hides inside another


def events(score: np.ndarray, blood: np.ndarray) -> pd.DataFrame:
    """One row an event, the most urgent first: its `first`, `last` and `key` frame, and `urgency`.

    A frame is a finding if its anomaly score is over a half, or its blood over BLEEDING. Its
    urgency is that score plus the root of its share of blood; an event's is its key frame's.
    """
    found = np.flatnonzero((score > 0.5) | (blood > BLEEDING))
    urgency = pd.Series((score + np.sqrt(blood))[found], found)
    numbers = urgency.index.to_series()
    runs = (numbers.diff() > GAP + 1).cumsum()
    parts = [runs, (numbers - numbers.groupby(runs).transform("min")) // LONGEST]
    table = numbers.groupby(parts).agg(first="min", last="max")
    table = table.assign(key=urgency.groupby(parts).idxmax(), urgency=urgency.groupby(parts).max())
    return table.sort_values("urgency", ascending=False, kind="stable", ignore_index=True)
