"""The report's timeline, as SVG paths. It is one unit wide a bin, and 100 high.

Movement adds a band below that.
"""

from itertools import count

import numpy as np
import pandas as pd

from capsulelib.review import table

BINS = 1200  # each shows the highest of its frames, or their mean movement
STALL = 5  # repeats in a row, at least
TICKS = 5  # at most, so that their labels fit a phone
CLOCK_STEPS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800)  # seconds


def paths(rows: pd.DataFrame, total: int) -> dict[str, str]:
    """The outlines of `score`, `blood`, `unusable` and `unread`, over `total` frames.

    Rows that have `scenes.movement` also give `stall` and `movement`.
    """
    starts = np.unique(np.arange(BINS) * total // BINS)
    edges = np.append(starts, total) * BINS / total
    whole = rows.reindex(range(total))

    def outline(values: pd.Series, floor: int, height: int) -> str:
        tops = floor - height * np.maximum.reduceat(values.astype(float).fillna(0).values, starts)
        steps = (f"V{top:.0f}H{edge:.1f}" for top, edge in zip(tops, edges[1:], strict=True))
        return f"M0 {floor}{''.join(steps)}V{floor}Z"

    def mean(values: pd.Series) -> pd.Series:
        return values.groupby(np.searchsorted(starts, values.index, "right")).transform("mean")

    moving = {}
    if "repeat" in rows:
        repeat = whole["repeat"].eq(True)
        stalled = repeat & (repeat.groupby((~repeat).cumsum()).transform("sum") >= STALL)
        moving["stall"] = outline(mean(stalled) > 0.5, 130, 26)
        moving["movement"] = outline(mean(whole["change"]), 130, 26)
    return moving | {
        "unread": outline(table.unread(whole), 100, 84),
        "unusable": outline(table.unusable(whole), 100, 84),
        "score": outline(whole["anomaly_score"].mask(table.unusable(whole)), 70, 52),
        "blood": outline(whole["bleeding_fraction"] ** 0.5, 100, 28),
    }


def ticks(rows: pd.DataFrame, total: int) -> list[tuple[float, str]]:
    """Round times of a video, or round frame numbers: the share of the width, and the label."""
    seconds = rows["seconds"].dropna().cummax()
    if seconds.empty:
        steps = (digit * 10**power for power in count() for digit in (1, 2, 5))
        step = next(step for step in steps if total <= TICKS * step)
        return [((row + 0.5) / total, f"{row:,}") for row in range(0, total, step)]
    end = seconds.iloc[-1]
    hours = 3600 * int(end / 3600 / TICKS + 1)
    step = next(
        step
        for step in (*CLOCK_STEPS, hours)
        if end * total / len(rows) < TICKS * step or step == hours
    )
    times = np.arange(0, int(end) + 1, step)
    places = (np.interp(times, seconds, seconds.index) + 0.5) / total
    return [(place, clock(float(time))[:-4]) for place, time in zip(places, times, strict=True)]


def clock(seconds: float) -> str:
    """Hours, minutes and seconds to the millisecond, as FFmpeg's -ss takes them."""
    minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    return f"{minutes // 60}:{minutes % 60:02d}:{milliseconds / 1000:06.3f}"
