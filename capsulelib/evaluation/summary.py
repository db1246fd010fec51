"""From the per-frame lines to a row a model, with 95% intervals from resampling sources."""

import numpy as np
import pandas as pd

from capsulelib.experiment import intervals
from capsulelib.tasks.bleeding import metrics

OF_MASKS = ("dice", "iou", "false_alarms")
OF_SCORES = ("auroc", "balanced", "recall", "accuracy", "f1", "mcc", "precision")
HEADINGS = {
    "dice": "Dice by frame",
    "iou": "IoU by frame",
    "dice_by_source": "Dice by source",
    "iou_by_source": "IoU by source",
    "false_alarms_by_source": "False alarms",
    "auroc": "AUROC",
    "balanced": "Balanced accuracy",
    "recall": "Recall",
    "accuracy": "Accuracy",
    "f1": "F1",
    "mcc": "MCC",
    "precision": "Precision",
    "difference": "Difference",
}
ENDS = ("", "_low", "_high")


def table(scored: pd.DataFrame) -> pd.DataFrame:
    """`difference` is a row's `headline` less the best row's, paired source by source."""
    models = by_model(scored)
    found = (_of_masks if "dice" in scored else _of_scores)(models)
    sizes = {"frames": len(scored) // len(models), "sources": scored["source"].nunique()}
    return found.assign(**sizes).rename_axis("model")


def by_model(scored: pd.DataFrame) -> dict[str, pd.DataFrame]:
    return {name: x.reset_index(drop=True) for name, x in scored.groupby("model", sort=False)}


def headline(table: pd.DataFrame) -> str:
    return "dice_by_source" if "dice" in table else "auroc"


def best(table: pd.DataFrame) -> str:
    """The first row with the highest headline."""
    return table[headline(table)].fillna(0).idxmax()


def margins(lines: pd.DataFrame) -> pd.Series:
    """Numbers in the order of the scores, and over 0 for an alarm.

    They are ranks: to subtract a threshold would round tiny scores into ties.
    """
    ranks = lines["score"].rank(method="dense")
    return ranks - ranks.where(~lines["alarm"], 0).max() - 0.5


def _of_masks(models: dict[str, pd.DataFrame]) -> pd.DataFrame:
    sources = {name: metrics.by_source(lines) for name, lines in models.items()}
    rows = {}
    for name, lines in models.items():
        rows[name] = metrics.by_source(lines.assign(source=0)).iloc[0].to_dict()
        for metric in OF_MASKS:
            rows[name] |= _mean(f"{metric}_by_source", sources[name][metric])
    top = sources[best(pd.DataFrame(rows).T)]["dice"]
    gaps = {name: _mean("difference", sources[name]["dice"] - top) for name in models}
    return pd.DataFrame(rows).T.join(pd.DataFrame(gaps).T)


def _mean(name: str, by_source: pd.Series) -> dict[str, float]:
    return _named(name, by_source.mean(), *intervals.of_mean(by_source))


def _of_scores(models: dict[str, pd.DataFrame]) -> pd.DataFrame:
    from capsulelib.tasks.anomaly.metrics import figures

    models = {name: lines.assign(margin=margins(lines)) for name, lines in models.items()}
    found = pd.DataFrame({name: figures(lines, "margin") for name, lines in models.items()}).T
    drawn = {name: intervals.resampled(lines, lines["margin"]) for name, lines in models.items()}
    top, gaps = best(found), {}
    for name in models:
        gap = found.loc[name, "auroc"] - found.loc[top, "auroc"]
        gaps[name] = _named("difference", gap, *_interval(drawn[name] - drawn[top], models[name]))
    columns = [*OF_SCORES, *(name + end for name in OF_SCORES[:2] for end in ENDS[1:])]
    return found[columns].join(pd.DataFrame(gaps).T)


def _interval(gaps: np.ndarray, lines: pd.DataFrame) -> tuple[float, ...]:
    several = lines["source"].nunique() > 1
    return tuple(np.nanquantile(gaps, [0.025, 0.975])) if several else (np.nan, np.nan)


def _named(name: str, *values: float) -> dict[str, float]:
    return {name + end: value for end, value in zip(ENDS, values, strict=True)}
