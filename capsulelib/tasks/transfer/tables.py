"""Results as the book prints them."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from capsulelib.experiment.intervals import interval, resampled
from capsulelib.experiment.results import Result, shipped
from capsulelib.tasks.transfer import metrics

TITLES = {
    "auroc": "AUROC",
    "class_auroc": "mean of classes",
    "recall": "recall",
    "false_alarms": "false alarms",
    "recall_at_5": "at 5%",
    "in_box": "in box",
    "middle_in_box": "middle",
    "dice": "Dice",
}


def cell(value: float, ends: tuple[float, float] = (np.nan, np.nan), digits: int = 3) -> str:
    if pd.isna(value):
        return "–"
    return f"{value:.{digits}f}" + ("" if pd.isna(ends[0]) else " ({:.2f}–{:.2f})".format(*ends))


def by_model(rows: Mapping[str, Result]) -> pd.DataFrame:
    """A row for each test set and model."""
    table = pd.concat({name: _by_set(result) for name, result in rows.items()})
    return table.swaplevel().sort_index(level=0, sort_remaining=False)


def calibration(results: Mapping[str, Result]) -> pd.DataFrame:
    """A row for each model and hospital: at the model's own threshold, and after calibration."""
    found = {
        (name, data): _calibration(rows)
        for name, result in results.items()
        for data, rows in result.table.query("set != 'wcebleedgen'").groupby("set")
    }
    return pd.DataFrame(found).T


def elsewhere(home: str) -> dict[str, pd.DataFrame]:
    """Each model's stored scores of the other hospital's test, when it trained on `home` alone."""
    forest = shipped(f"anomaly/{home}/ensemble-elsewhere/scores").table
    found = {"the paper's ensemble": forest.assign(score=forest["forest"])}
    for name in ("teacher", "mobilenet", "distilled"):
        table = shipped(f"transfer/{home}/{name}/scores").table
        found[name] = table[~table["set"].isin([home, "wcebleedgen"])]
    return found


def crossed(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """A row for each of `elsewhere`'s tables."""
    found = {name: {"AUROC": _auroc(rows)} | _calibration(rows) for name, rows in tables.items()}
    return pd.DataFrame(found).T


def _calibration(rows: pd.DataFrame) -> dict[str, str]:
    before, cells = metrics.summarise(rows).iloc[0], {}
    for key, values in metrics.calibrated(rows).items():
        cells[TITLES[key]] = cell(before[key], digits=2)
        cells[f"{TITLES[key]}, after"] = cell(values.mean(), interval(values.to_numpy()), 2)
    return cells


def _by_set(result: Result) -> pd.DataFrame:
    table = metrics.summarise(result.table).map(cell)
    table["auroc"] = pd.Series({data: _auroc(rows) for data, rows in result.table.groupby("set")})
    return table[[key for key in TITLES if key in table]].rename(columns=TITLES).rename_axis(None)


def _auroc(rows: pd.DataFrame) -> str:
    ends = interval(resampled(rows.assign(weight=1), rows["score"]))
    return cell(metrics.auroc(rows["anomaly"], rows["score"]), ends)
