"""From the motion task's tables to its figures. A pair that is lost counts as an error."""

from collections.abc import Sequence
from math import comb

import numpy as np
import pandas as pd

from capsulelib.tasks.motion import poses
from capsulelib.tasks.motion.poses import Step

BY = ["method", "depth"]
MOVING = 2.0  # degrees: a smaller turn says little about agreement


def positions(steps: Sequence[Step | None], true: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The estimated and the true path, as the first camera sees them. Only one scale is fitted."""
    found = np.array([pose[:3, 3] for pose, _ in poses.path(s or poses.STILL for s in steps)])
    wanted = (np.linalg.inv(true[0]) @ true)[:, :3, 3]
    scale = max(0, (found * wanted).sum()) / max((found * found).sum(), 1e-12)
    return scale * found, wanted


def drift(steps: Sequence[Step | None], true: np.ndarray) -> float:
    """How far from the truth the path ends, as a share of its true length."""
    found, wanted = positions(steps, true)
    length = np.linalg.norm(np.diff(wanted, axis=0), axis=1).sum()
    return float(np.linalg.norm(found[-1] - wanted[-1]) / length)


def flights(table: pd.DataFrame, statistic: str = "mean") -> pd.DataFrame:
    """The drift over scenes, for each wall and stride."""
    return table.pivot_table("drift", BY, ["squeeze", "stride"], statistic)


def stills(table: pd.DataFrame) -> pd.DataFrame:
    wrong = (table["roll"].fillna(0) - table["true"]).abs()
    right = table["advance"] * (table["true"] - 1) > 0

    def of(kind: str, values: pd.Series, statistic: str = "mean") -> pd.Series:
        return values.where(table["kind"] == kind).astype(float).groupby(keys).agg(statistic)

    keys = [table[name] for name in BY]
    return pd.DataFrame(
        {
            "turn_degrees": of("turn", wrong, "median"),
            "turns_tracked": of("turn", table["tracked"]),
            "zoom_sign": of("zoom", right),
            "unrelated_tracked": of("unrelated", table["tracked"]),
        }
    )


def recordings(table: pd.DataFrame) -> pd.DataFrame:
    """The share of pairs that is tracked, and median disagreements where the camera turned."""
    columns = ["turn", "back_degrees", "triple_degrees", "back_shift", "triple_shift"]
    moving = table[table["turn"] > MOVING].reindex(columns=BY + columns)
    return table.groupby(BY)[["tracked"]].mean().join(moving.groupby(BY).median())


def repeats(table: pd.DataFrame) -> dict[str, float]:
    """A lesion is lost if all its frames are repeats. `by_chance`: so many random frames' loss."""
    lesions = table[table["lesion"] > 0].groupby("lesion")["repeat"]
    skipped, count = int(table["repeat"].sum()), len(table)
    return {
        "frames": count,
        "saved": skipped / count,
        "lesions": lesions.ngroups,
        "lost": int(lesions.all().sum()),
        "by_chance": sum(comb(skipped, n) / comb(count, n) for n in lesions.size()),
    }
