"""From per-frame scores to the paper's six metrics, and the area under the ROC curve.

Tables have `anomaly`, `weight` and `source`, and a column for each model whose threshold is 0.
"""

import numpy as np
import pandas as pd
from sklearn import metrics

from capsulelib.experiment.intervals import interval, resampled


def figures(rows: pd.DataFrame, model: str) -> dict[str, float]:
    """Weighted to the publisher's prevalence. `_low` and `_high` bound 95% intervals."""
    true, said, weights = rows["anomaly"], rows[model] > 0, {"sample_weight": rows["weight"]}
    if true.nunique() < 2:
        return {}
    found = {
        "auroc": metrics.roc_auc_score(true, rows[model], **weights),
        "balanced": metrics.balanced_accuracy_score(true, said, **weights),
        "recall": metrics.recall_score(true, said, **weights),
        "accuracy": metrics.accuracy_score(true, said, **weights),
        "f1": metrics.f1_score(true, said, **weights),
        "mcc": metrics.matthews_corrcoef(true, said, **weights),
        "precision": metrics.precision_score(true, said, zero_division=0, **weights),
    }
    for name, scores in (("auroc", rows[model]), ("balanced", said.astype(float))):
        found[f"{name}_low"], found[f"{name}_high"] = interval(resampled(rows, scores))
    return found


def best_threshold(anomaly: pd.Series, scores: np.ndarray) -> float:
    """The threshold of the best balanced accuracy: the median of those within a point of it."""
    false, true, levels = metrics.roc_curve(anomaly, scores, drop_intermediate=False)
    balanced = (true - false)[1:] / 2
    between = (levels[1:] + np.r_[levels[2:], levels[-1] - 1]) / 2
    return float(np.median(between[balanced >= balanced.max() - 0.01]))


def correct_by_class(rows: pd.DataFrame, model: str) -> pd.DataFrame:
    """Each label's `frames`, the share that is `correct`, and whether it is an `anomaly`."""
    groups = rows.assign(correct=(rows[model] > 0) == rows["anomaly"]).groupby("label")
    return groups.agg(
        frames=("correct", "size"), correct=("correct", "mean"), anomaly=("anomaly", "first")
    )
