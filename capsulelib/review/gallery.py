"""Which frames the report shows: the most suspect ones, and those that each event plays."""

from collections import Counter

import numpy as np
import pandas as pd

from capsulelib.data import change
from capsulelib.review import events, scenes

SIZE = 100  # frames
EACH = 5  # at most of one event, so that a long bleed leaves room for the rest
NEAR = 5  # frames: neighbours show the same, unless the scene or the class has changed
ALIKE, CHANGED = 0.22, 0.7  # changes of view
PICTURED = 500  # events; the others are listed without pictures
PLAYED, SHORTEST, LONGEST = 600, 3, 60  # frames that all events share, and that one gets
CONTEXT = 2  # frames before and after an event


def choose(rows: pd.DataFrame, found: pd.DataFrame) -> dict[int, str]:
    """The gallery's rows, each with its class: the events' best frames, then others unlike them."""
    masked = rows["bleeding_fraction"] >= events.RULE.blood
    suspicion = np.fmax(rows["anomaly_score"], rows["bleeding_fraction"][masked] ** 0.5)
    labels = rows["finding"].mask(masked & (rows["finding"] == ""), "blood")
    keys = dict(zip(found["key"], found["finding"], strict=True))
    others = {row: name for best in found["best"] for name, row in best.items() if row not in keys}
    highest = [suspicion[list(some)].nlargest(SIZE).index for some in (keys, others)]
    kept = set(np.concatenate(highest)[:SIZE])
    chosen = {row: name for row, name in (keys | others).items() if row in kept}

    ranks, layout = events.membership(found, len(rows)), scenes.layouts(rows)
    position, label, shown = (
        rows["position"].to_numpy(),
        labels.to_numpy(),
        Counter(ranks[[*chosen]]),
    )
    worth = suspicion[(rows["usable"] == 1) | (ranks > 0)].dropna()
    for row in worth.sort_values(ascending=False, kind="stable").index:
        if len(chosen) >= SIZE:
            break
        if ranks[row] and shown[ranks[row]] >= EACH:
            continue
        before = np.array([*chosen], int)
        limit = np.where(abs(position[before] - position[row]) <= NEAR, CHANGED, ALIKE)
        alike = change.between(layout[before], layout[row]) < limit
        if not (alike & (label[before] == label[row])).any():
            chosen.setdefault(row, label[row] or "unmarked")
            shown[ranks[row]] += 1
    return chosen


def clips(rows: pd.DataFrame, found: pd.DataFrame, chosen: dict[int, str]) -> dict[int, list[int]]:
    """By rank, the rows that an event plays: an even sample, its best, and those in the gallery.

    An event that is too long to play whole gives its pictures to frames that are no repeats.
    """
    each, played = np.clip(PLAYED // max(1, len(found)), SHORTEST, LONGEST), {}
    stretch, repeat = rows["stretch"].to_numpy(), rows["repeat"].to_numpy()
    for rank, event in enumerate(found.to_dict("records"), 1):
        first, last = event["first"], event["last"]
        own = [row for row in chosen if first <= row <= last]
        if rank <= PICTURED or own:
            around = np.arange(max(0, first - CONTEXT), min(len(rows), last + CONTEXT + 1))
            around = around[
                (stretch[first] <= stretch[around]) & (stretch[around] <= stretch[last])
            ]
            around = around[~repeat[around]] if len(around) > each else around
            sample = around[:: max(1, -(-len(around) // each))].tolist()
            played[rank] = sorted({*event["best"].values(), *sample, *own})
    return played
