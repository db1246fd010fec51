"""Frames sent against lesions kept.

Tables have `source`, `number`, `label`, `anomaly` and the `triage` model's score.
"""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from capsulelib.engine import policy
from capsulelib.engine.policy import Policy

GAP = 10  # frame numbers: a longer step ends a clip, and with it a lesion and any context


def in_order(rows: pd.DataFrame) -> pd.DataFrame:
    """The rows as they were filmed, with the number of their `clip` and, if any, `lesion`."""
    rows = rows.sort_values(["source", "number"], ignore_index=True)
    gap = (rows["source"] != rows["source"].shift()) | (rows["number"].diff() > GAP)
    runs = (gap | (rows["label"] != rows["label"].shift())).cumsum()
    return rows.assign(clip=gap.cumsum(), lesion=runs.where(rows["anomaly"]))


def replay(rows: pd.DataFrame, rule: Policy) -> np.ndarray:
    """Whether each row of `in_order` is sent."""
    clips = np.split(rows["triage"].to_numpy(), np.flatnonzero(np.diff(rows["clip"])) + 1)
    return np.concatenate([policy.sent(clip.tolist(), rule) for clip in clips])


def outcome(rows: pd.DataFrame, sent: np.ndarray) -> dict[str, float]:
    kept = pd.Series(sent, rows.index).groupby(rows["lesion"]).any()
    return {"normal_sent": sent[~rows["anomaly"]].mean(), "lesions_kept": kept.mean()}


def sweep(rows: pd.DataFrame, points: int = 40) -> pd.DataFrame:
    """The `outcome` of each `threshold`, from sending everything to sending almost nothing."""
    normal = rows.loc[~rows["anomaly"], "triage"]
    thresholds = np.unique(normal.quantile(np.linspace(0, 1, points) ** 0.5).astype(int)).tolist()
    return pd.DataFrame({t: outcome(rows, replay(rows, Policy(t))) for t in thresholds}).T


def every_nth(rows: pd.DataFrame, steps: Iterable[int]) -> pd.DataFrame:
    """The `outcome` of sending every n-th frame of the video, as a mean over its phases."""
    numbers = rows["number"].to_numpy()
    phases = {n: [outcome(rows, numbers % n == phase) for phase in range(n)] for n in steps}
    return pd.DataFrame({n: pd.DataFrame(found).mean() for n, found in phases.items()}).T


def threshold(rows: pd.DataFrame, share: float) -> int:
    """The lowest threshold of the sweep that sends at most `share` of the normal frames."""
    curve = sweep(rows, 200)
    within = curve.index[curve["normal_sent"] <= share]
    return int(within.min() if len(within) else curve.index.max())


def of_stills(rows: pd.DataFrame, rule: Policy) -> dict[str, float]:
    """The `outcome` for frames that are no video: each anomaly is a lesion, with no context."""
    sent = rows["triage"] >= rule.threshold
    shares = sent.groupby(rows["anomaly"]).mean()
    return {"normal_sent": shares[False], "lesions_kept": shares[True]}
