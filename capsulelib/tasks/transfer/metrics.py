"""Figures from per-frame tables with `set`, `source`, `anomaly` and a `score`."""

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from capsulelib.models.findings import CLASSES
from capsulelib.pipeline import conformal

FALSE_ALARMS = 0.05


def mean_auroc(rows: pd.DataFrame, scores: np.ndarray) -> float:
    """The mean of each hospital's AUROC, so that telling the cameras apart earns nothing."""
    sets = rows.assign(score=scores).query("set != 'wcebleedgen'").groupby("set")
    return float(np.mean([roc_auc_score(one["anomaly"], one["score"]) for _, one in sets]))


def threshold(rows: pd.DataFrame, scores: np.ndarray) -> float:
    """The score that FALSE_ALARMS of the normal frames exceed."""
    return float(np.quantile(scores[~rows["anomaly"]], 1 - FALSE_ALARMS))


def summarise(table: pd.DataFrame) -> pd.DataFrame:
    """A row for each set. `recall_at_5` has the threshold of 5% false alarms on that very set."""

    def figures(rows: pd.DataFrame) -> pd.Series:
        sick, well = (rows.loc[rows["anomaly"] == true, "score"] for true in (True, False))
        found = {
            "auroc": auroc(rows["anomaly"], rows["score"]),
            "recall": (sick > 0).mean(),
            "false_alarms": (well > 0).mean(),
            "recall_at_5": (sick > well.quantile(1 - FALSE_ALARMS)).mean(),
        }
        if "dice" in rows:
            found["dice"] = rows.groupby("source")["dice"].mean().mean()
        if "in_box" in rows:
            found["class_auroc"] = by_class(rows).mean()
            found |= rows[["in_box", "middle_in_box"]].mean().to_dict()
        return pd.Series(found)

    return table.groupby("set", sort=False).apply(figures)


def by_class(rows: pd.DataFrame) -> pd.Series:
    """Each class's AUROC against all other frames, lesions included. NaN if it does not occur."""
    labels = rows["label"].str.get_dummies("+").reindex(columns=CLASSES, fill_value=0)
    return pd.Series({name: auroc(labels[name], rows[name]) for name in CLASSES})


def calibrated(rows: pd.DataFrame, draws: int = 200) -> pd.DataFrame:
    """Each draw's `false_alarms` and `recall` on half of the sources, calibrated on the rest."""
    rng, names, found = np.random.default_rng(0), rows["source"].unique(), []
    for _ in range(draws):
        fitted = rows["source"].isin(rng.choice(names, len(names) // 2, replace=False))
        healthy, others = rows.loc[fitted & rows["distinct"], "score"], rows[~fitted]
        if len(healthy) >= conformal.needed(FALSE_ALARMS):
            alarms = others["score"] > conformal.threshold(healthy, FALSE_ALARMS)
            found.append([alarms[others["anomaly"] == true].mean() for true in (False, True)])
    return pd.DataFrame(found, columns=["false_alarms", "recall"], dtype=float)


def auroc(true: pd.Series, scores: pd.Series) -> float:
    """NaN where one of the two kinds is missing."""
    return roc_auc_score(true, scores) if true.nunique() == 2 else np.nan
