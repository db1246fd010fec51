"""Plots of the anomaly detectors' scores."""

from collections.abc import Mapping
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from sklearn.metrics import precision_recall_curve, roc_curve

from capsulelib.figures.labels import named_points, plain

NORMAL, ANOMALY = "#2166ac", "#c8452f"


def class_counts(counts: Mapping[str, pd.Series], normal: list[str]) -> Figure:
    """Fig. 2: the frames of each class, on a log axis, a panel for each data set."""
    figure, axes = plt.subplots(len(counts), figsize=(6, 2.2 * len(counts)), squeeze=False)
    for axis, (data, frames) in zip(axes.flat, counts.items(), strict=True):
        frames = frames.sort_values()
        colours = [NORMAL if label in normal else ANOMALY for label in frames.index]
        bars = axis.barh(list(map(plain, frames.index)), frames, color=colours, log=True)
        axis.bar_label(bars, fmt="{:,.0f}", padding=2)
        axis.set(title=plain(data), xlabel="frames", xlim=(1, 8 * frames.max()))
    return figure


def correct_by_class(tables: Mapping[str, pd.DataFrame]) -> Figure:
    """Figs. 3 and 4: the share of each class that is called rightly."""
    figure, axes = plt.subplots(len(tables), figsize=(6, 2.2 * len(tables)), squeeze=False)
    for axis, (title, table) in zip(axes.flat, tables.items(), strict=True):
        table = table.sort_values(["anomaly", "correct"], ascending=[False, True])
        names = [plain(f"{label} ({n:,})") for label, n in table["frames"].items()]
        axis.barh(names, table["correct"], color=np.where(table["anomaly"], ANOMALY, NORMAL))
        axis.set(title=plain(title), xlabel="correct", xlim=(0, 1))
        axis.xaxis.set_major_formatter(PercentFormatter(1))
    return figure


def curves(scores: Mapping[str, pd.Series], rows: pd.DataFrame, data: str) -> Figure:
    """ROC and precision-recall curves. A dot is where a model's own threshold lies."""
    figure, (roc, precise) = plt.subplots(1, 2, figsize=(7, 3.4))
    for name, score in scores.items():
        false, true, levels = roc_curve(rows["anomaly"], score, sample_weight=rows["weight"])
        roc.plot(false, true, label=name, marker="o", markevery=[(levels > 0).sum() - 1])
        precision, recall, _ = precision_recall_curve(
            rows["anomaly"], score, sample_weight=rows["weight"]
        )
        precise.plot(recall, precision)
    roc.plot([0, 1], [0, 1], ":", color="0.5")
    precise.axhline(np.average(rows["anomaly"], weights=rows["weight"]), ls=":", color="0.5")
    roc.set(xlabel="false positive rate", ylabel="recall")
    precise.set(xlabel="recall", ylabel="precision", ylim=(0, 1.02))
    roc.legend()
    figure.suptitle(plain(f"Test frames of {data}"), fontsize=10)
    return figure


def plane(rows: pd.DataFrame, record: Mapping[str, Any]) -> Figure:
    """Fig. 5: the classifier against the autoencoder, over the forest's region."""
    figure, axis = plt.subplots(figsize=(7, 4.2))
    inside = np.array([list(row) for row in record["region"]["rows"]]) == "#"
    style = {"origin": "lower", "aspect": "auto", "cmap": "Blues", "vmin": 0, "vmax": 4}
    axis.imshow(inside, extent=record["region"]["extent"], **style)  # type: ignore[arg-type]
    kinds = {
        "true negative": (False, False, "0.55"),
        "false positive": (False, True, "#e6a100"),
        "true positive": (True, True, "#1b7837"),
        "false negative": (True, False, ANOMALY),
    }
    thresholds = record["thresholds"]
    for name, (true, said, colour) in kinds.items():
        some = rows[(rows["anomaly"] == true) & ((rows["forest"] > 0) == said)]
        errors = some["autoencoder"] + thresholds["autoencoder"]
        axis.scatter(errors, some["classifier"], 4, colour, linewidths=0, label=name)
    # A few huge logits would flatten the region's edge, which is what the figure is for.
    ends = rows["classifier"].quantile([0.005, 0.995], interpolation="nearest").tolist()
    beyond = (~rows["classifier"].between(*ends)).sum()
    label = (
        f"logit distance of the classifier\n({beyond} of {len(rows):,} frames lie off this axis)"
    )
    axis.set(xlabel="log MSE of the autoencoder", ylabel=label, ylim=ends)
    axis.set_title(plain(f"Test frames of {record['data']}. Blue: the forest says anomaly"))
    figure.legend(loc="outside right center", markerscale=3)
    return figure


def against_parameters(points: pd.DataFrame) -> Figure:
    """Fig. 6, a panel a `group`. `points` also has `model`, `parameters` and `balanced` in %."""
    groups = points.groupby("group", sort=False)
    figure, axes = plt.subplots(len(groups), figsize=(6, 1.7 * len(groups)), sharex=True)
    for axis, (group, rows) in zip(np.atleast_1d(axes), groups, strict=True):
        names = rows["model"] + rows["balanced"].map(": {:.1f}".format)
        place = {"x": rows["parameters"], "y": rows["balanced"]}
        named_points(axis, rows.assign(name=names, colour=NORMAL, **place))
        axis.set(title=plain(group), xscale="log")
    axis.set_xlabel("parameters")
    figure.supylabel('balanced accuracy ("AUC"), %', fontsize=9)
    return figure


def sending(curves: Mapping[str, pd.DataFrame], chosen: Mapping[str, float], data: str) -> Figure:
    """Lesions kept against normal frames sent, with the shipped threshold marked."""
    figure, axis = plt.subplots(figsize=(6.5, 3.8))
    for name, curve in curves.items():
        axis.plot(curve["normal_sent"], curve["lesions_kept"], marker=".", label=name)
    axis.plot(chosen["normal_sent"], chosen["lesions_kept"], "ko", label="the chosen threshold")
    axis.set(xlabel="normal frames sent", ylabel="lesions kept", title=f"Test videos of {data}")
    for one in (axis.xaxis, axis.yaxis):
        one.set_major_formatter(PercentFormatter(1))
    axis.legend()
    return figure


def lesions_found(curve: pd.DataFrame, chosen: pd.Series, data: str) -> Figure:
    """Lesions found against false events, from rows of `review.evaluation.summary`."""
    figure, axis = plt.subplots(figsize=(6, 3.4))
    false = "false per 1,000"
    axis.plot(curve[false], curve["found"] / curve["lesions"], marker=".", label="events")
    axis.plot(curve[false], curve["baseline"], ":", color="0.5", label="evenly spaced frames")
    axis.plot(chosen[false], chosen["found"] / chosen["lesions"], "ko", label="the default")
    axis.set(xlabel="false events per 1,000 normal frames", ylabel="lesions found", ylim=(0, 1.02))
    axis.set_title(f"Test videos of {data}")
    axis.yaxis.set_major_formatter(PercentFormatter(1))
    axis.legend()
    return figure
