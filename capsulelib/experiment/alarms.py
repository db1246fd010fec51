"""Figures and thresholds from frames' scores. Tables have `set`, `source` and `anomaly`."""

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

FALSE_ALARMS = 0.05


def auroc(true: pd.Series, scores: pd.Series) -> float:
    """NaN where one of the two kinds is missing."""
    return roc_auc_score(true, scores) if true.nunique() == 2 else np.nan


def mean_auroc(rows: pd.DataFrame, scores: np.ndarray) -> float:
    """The mean of each hospital's AUROC, so that telling the cameras apart earns nothing."""
    sets = rows.assign(score=scores).query("set != 'wcebleedgen'").groupby("set")
    return float(np.mean([auroc(one["anomaly"], one["score"]) for _, one in sets]))


def threshold(rows: pd.DataFrame, scores: np.ndarray, share: float = FALSE_ALARMS) -> float:
    """The lowest score that no more than `share` of any set's normal frames exceed."""
    normal = rows.assign(score=scores).query("not anomaly")
    return float(normal.groupby("set")["score"].quantile(1 - share).max())


def summarise(table: pd.DataFrame) -> pd.DataFrame:
    """A row for each set. A `score` over 0 is an alarm; `recall_at_5` takes that set's own 5%."""

    def figures(rows: pd.DataFrame) -> pd.Series:
        sick, well = (rows.loc[rows["anomaly"] == true, "score"] for true in (True, False))
        found = {
            "auroc": auroc(rows["anomaly"], rows["score"]),
            "recall": (sick > 0).mean(),
            "false_alarms": (well > 0).mean(),
            "recall_at_5": (sick > well.quantile(1 - FALSE_ALARMS)).mean(),
        }
        return pd.Series(found)

    return table.groupby("set", sort=False).apply(figures)
