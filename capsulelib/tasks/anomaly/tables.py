"""Results as the book prints them: in percent, as the paper does."""

from collections.abc import Mapping

import pandas as pd

from capsulelib.experiment.results import Result
from capsulelib.tasks.anomaly import metrics

TITLES = {
    "classifier": "classifier",
    "tuned": "classifier, tuned threshold",
    "autoencoder": "autoencoder",
    "semi": "semi-supervised",
    "svm": "ensemble, SVM",
    "forest": "ensemble, forest",
}
COLUMNS = {
    "balanced": 'balanced accuracy ("AUC")',
    "auroc": "AUROC",
    "recall": "recall",
    "accuracy": "accuracy",
    "f1": "F1",
    "mcc": "MCC",
    "precision": "precision",
}
BLANK = "–"


def figures(result: Result, where: str | None = None) -> pd.DataFrame:
    """Numbers, a row for each model in a result, on the test rows that match the query `where`."""
    rows = result.table.query(where) if where else result.table
    models = [*TITLES, *result.record.get("thresholds", ()), *result.record.get("mine", ())]
    found = {
        model: metrics.figures(rows, model) for model in dict.fromkeys(models) if model in rows
    }
    names = [
        *COLUMNS,
        *(f"{name}_{end}" for name in ("balanced", "auroc") for end in ("low", "high")),
    ]
    return pd.DataFrame(list(found.values()), index=list(found), columns=names)


def scores(rows: Mapping[str, Result], where: str | None = None) -> pd.DataFrame:
    """Our rows, under their headings. Two columns have 95% intervals from resampling sources."""
    parts = {heading: cells(figures(result, where)) for heading, result in rows.items()}
    return pd.concat(parts).rename(index=TITLES, level=1)


def parameters(result: Result) -> dict[str, int]:
    """Of each model in a result. An ensemble needs all of its base models."""
    sizes = result.record["parameters"]
    mine = {name: size for name, size in result.record.get("mine", {}).items() if size}
    return sizes | dict.fromkeys(("svm", "forest"), sum(sizes.values())) | mine


def cells(table: pd.DataFrame) -> pd.DataFrame:
    """`figures` as text, each with its interval if it has one."""

    def cell(row: pd.Series, name: str) -> str:
        low, high = (100 * row.get(f"{name}_{end}", float("nan")) for end in ("low", "high"))
        interval = "" if pd.isna(low) else f" ({low:.0f}–{high:.0f})"
        return BLANK if pd.isna(row[name]) else f"{100 * row[name]:.1f}{interval}"

    return pd.DataFrame({v: table.apply(cell, axis=1, name=k) for k, v in COLUMNS.items()})
