"""From masks to per-frame scores, and from those to the protocol's figures."""

import numpy as np
import pandas as pd

from capsulelib.experiment import intervals

ALARM_AREA = 0.01  # a healthy frame's mask that covers more of it is a false alarm
HEALTHY_SHARE = 0.95  # of the frames of a whole recording


def compare(
    mask: np.ndarray, truth: np.ndarray, ignored: np.ndarray | None = None
) -> dict[str, float]:
    """One frame's row. Dice and IoU are NaN where there is no bleeding to find."""
    if ignored is not None:
        if ignored.all():
            return dict.fromkeys(("dice", "iou", "area", "true_area"), np.nan)
        mask, truth = mask[~ignored], truth[~ignored]
    both, said, true = map(np.count_nonzero, (mask & truth, mask, truth))
    dice, iou = (2 * both / (said + true), both / (said + true - both)) if true else (np.nan,) * 2
    return {"dice": dice, "iou": iou, "area": said / mask.size, "true_area": true / mask.size}


def by_source(rows: pd.DataFrame) -> pd.DataFrame:
    """Each source's mean `dice` and `iou` on bleeding frames, and `false_alarms` on the others."""
    alarms = (rows["area"] > ALARM_AREA).astype(float).where(rows["true_area"] == 0)
    return (
        rows.assign(false_alarms=alarms).groupby("source")[["dice", "iou", "false_alarms"]].mean()
    )


def summarise(table: pd.DataFrame) -> pd.Series:
    """A model's figures, such as `unseen_dice`, each with `_low`, `_high` and `_std` beside it.

    A figure is a mean over sources. `_by_frame` and `_std` are over frames, as the paper's are.
    """
    figures = {}
    for view in ("seen", "unseen"):
        rows = table[table["view"] == view]
        for metric, values in by_source(rows).items():
            name = f"{view}_{metric}"
            figures[name] = values.mean()
            figures[f"{name}_low"], figures[f"{name}_high"] = intervals.of_mean(values)
            if metric in rows:
                figures[f"{name}_by_frame"] = rows[metric].mean()
                figures[f"{name}_std"] = rows[metric].std()
    return pd.Series(figures)


def by_policy(table: pd.DataFrame) -> pd.DataFrame:
    """Each stopping policy on a recording. `updates` is a frame's mean at HEALTHY_SHARE."""
    keys = ["model", "policy", "setting"]
    table = table.assign(alarm=table["area"] > ALARM_AREA)
    every, bleeding, healthy = (
        rows.groupby(keys) for rows in (table, table[table["bleeding"]], table[~table["bleeding"]])
    )
    sick, well = bleeding["updates"].mean(), healthy["updates"].mean()
    well = well if len(well) else sick  # a recording of lesions alone
    figures = {
        "total_steps": every["steps"].sum(),
        "steps": every["steps"].mean(),
        "updates": HEALTHY_SHARE * well + (1 - HEALTHY_SHARE) * sick,
        "dice": bleeding["dice"].mean(),
        "false_alarms": healthy["alarm"].mean(),
    }
    return pd.DataFrame(figures)
