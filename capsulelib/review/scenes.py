"""Which frames show the same place, by their colours, their times and their names."""

import numpy as np
import pandas as pd

from capsulelib.data import change

MEMORY = 3  # frames on each side of a cut: a capsule often swings away and back
JUMP = 5  # frames: a longer step from one row to the next is a gap in the recording
SLOWEST = 0.5  # seconds from frame to frame, for a capsule that saves its battery
FAR = 1e6  # frames: the step to another series of names
CELLS = 3 * change.GRID**2
UNREAD = "~" * CELLS  # far from every layout
NUMBERED = r"(?s)^(.*?)(\d{1,18})?[^\d/]*?(?:\.\w+)?$"  # a name's last number, and the text before


def colour_layout(square: np.ndarray) -> str:
    """A frame's `change.layout`, as 48 letters from a to p."""
    return (change.layout(square) + ord("a")).astype(np.uint8).tobytes().decode()


def layouts(rows: pd.DataFrame) -> np.ndarray:
    """The rows' colour layouts as (frames, 48) numbers."""
    letters = "".join(word or UNREAD for word in rows["colour_layout"])
    return np.frombuffer(letters.encode(), np.uint8).reshape(-1, CELLS).astype(np.int16) - ord("a")


def cuts(layout: np.ndarray) -> np.ndarray:
    """For each frame, the least change from the few before it to it and the few after it."""
    here = np.arange(len(layout))
    before = [layout[(here - 1 - i).clip(0)] for i in range(MEMORY)]
    after = [layout[(here + i).clip(max=len(layout) - 1)] for i in range(MEMORY)]
    return np.min([change.between(a, b) for a in before for b in after], axis=0)


def positions(rows: pd.DataFrame) -> np.ndarray:
    """Each row's place in the recording, in frames. Missing frames count, by name or by time."""
    series, number = rows["frame"].str.extract(NUMBERED).T.to_numpy()
    same = pd.Series(series).eq(pd.Series(series).shift())
    named = pd.Series(number).astype(float).diff().where(same)
    usual = named[named > 0].quantile(0.5, interpolation="lower")
    # Missing frames can be told from a lower frame rate only where there are several steps.
    named /= usual if (named == usual).sum() > 1 else 1
    timed = rows["seconds"].diff().reset_index(drop=True)
    timed /= max(SLOWEST, timed.fillna(0).median())
    return np.fmax(np.fmax(named, timed), 1).clip(upper=FAR).where(same, FAR).cumsum().to_numpy()


def locate(rows: pd.DataFrame) -> pd.DataFrame:
    """The rows, with each one's `position`, and the number of its unbroken `stretch`.

    `change` is that of the view since the frame before. A `repeat` shows an earlier frame's view.
    """
    position, layout = positions(rows), layouts(rows)
    gap, read = np.diff(position, prepend=-FAR) > JUMP, rows["colour_layout"] != ""
    known = read & read.shift(fill_value=False) & ~gap
    steps = change.between(layout, np.roll(layout, 1, axis=0)).clip(max=1)
    return rows.assign(
        position=position,
        stretch=gap.cumsum(),
        change=np.where(known, steps, np.nan),
        repeat=read & change.repeats(layout, gap.cumsum()),
    )
