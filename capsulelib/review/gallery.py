"""The most suspect frames of a recording, with no two alike."""

from collections import Counter

import numpy as np
import pandas as pd

from capsulelib.data import change
from capsulelib.review import scenes, table

SIZE = 100  # frames
EACH = 5  # at most of one event, so that a long bleed leaves room for the rest
NEAR = 5  # frames: neighbours show the same, unless the scene or the class has changed
ALIKE, CHANGED = 0.22, 0.7  # changes of view


def membership(found: pd.DataFrame, count: int) -> np.ndarray:
    """For each of `count` frames, the rank of its event from 1, or 0 if it is in none."""
    ranks = np.zeros(count, int)
    for rank, (first, last) in enumerate(zip(found["first"], found["last"], strict=True), 1):
        ranks[first : last + 1] = rank
    return ranks


def choose(rows: pd.DataFrame, found: pd.DataFrame) -> list[int]:
    """Row numbers: the key frames of the highest events in order of rank, then others by score."""
    chosen = found["key"][found["score"].rank(method="first", ascending=False) <= SIZE].tolist()
    ranks, stretch = membership(found, len(rows)), scenes.stretches(rows["frame"])
    shown = Counter(ranks[chosen])
    scores = rows["anomaly_score"].mask(table.unusable(rows)).dropna()
    layout = None
    if "colour_layout" in rows:
        layout, finding = scenes.layouts(rows), rows["finding"].factorize()[0]
    for row in scores.sort_values(ascending=False, kind="stable").index:
        if len(chosen) >= SIZE:
            break
        if ranks[row] and shown[ranks[row]] >= EACH:
            continue
        others = np.array(chosen, int)
        alike = (abs(others - row) <= NEAR) & (stretch[others] == stretch[row])
        if layout is not None:
            apart = change.between(layout[others], layout[row])
            alike = (apart < np.where(alike, CHANGED, ALIKE)) & (finding[others] == finding[row])
        if not alike.any():
            chosen.append(row)
            shown[ranks[row]] += 1
    return chosen
