"""Figures from the joint task's per-frame tables."""

import pandas as pd

from capsulelib.engine.policy import Policy
from capsulelib.tasks.anomaly import sending
from capsulelib.tasks.joint.recipe import NORMAL_SENT
from capsulelib.tasks.transfer import metrics

MODELS = ("joint", "separate")


def triage(table: pd.DataFrame) -> pd.DataFrame:
    """By set and model. `kept_at_20` has the threshold that sends NORMAL_SENT of that very set."""
    found = {}
    for name, part in table.groupby("set", sort=False):
        for model in MODELS:
            rows = sending.in_order(part.assign(triage=part[model]))
            own, fitted = (
                sending.outcome(rows, sending.replay(rows, Policy(threshold)))
                for threshold in (0, sending.threshold(rows, NORMAL_SENT))
            )
            auroc = metrics.auroc(rows["anomaly"], rows["triage"])
            found[name, model] = {"auroc": auroc, **own, "kept_at_20": fitted["lesions_kept"]}
    return pd.DataFrame(found).T


def masks(table: pd.DataFrame) -> pd.DataFrame:
    """By set and model."""
    each = {name: metrics.summarise(rows) for name, rows in table.groupby("model")}
    return pd.concat(each).swaplevel().sort_index()


def costs(recordings: pd.DataFrame, by_steps: pd.Series, separate: pd.Series) -> pd.DataFrame:
    """Each frame's instructions. One that is sent needs all three maps, and another only a score.

    `by_steps` is the joint model's count for each length of a run, and `separate` each task's.
    """
    joint = recordings["steps"].map(by_steps).mask(recordings["joint"], by_steps.max())
    others = recordings["separate"] * (separate["bleeding"] + separate["depth"])
    return pd.DataFrame({"joint": joint, "separate": separate["triage"] + others})
