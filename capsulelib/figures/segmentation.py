"""Plots of the segmenters' scores."""

from collections.abc import Mapping, Sequence

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from capsulelib.figures.labels import named_points, plain

NCA, OTHER = "#1b7837", "#2166ac"


def dice_against_size(table: pd.DataFrame, data: str, seen: str = "seen sources") -> Figure:
    """Fig. 3, three times: as printed, and ours on seen and on unseen sources, if there are any."""
    panels = [
        ("The paper's: KID2, by frame", "printed_bytes", "printed_dice"),
        (f"Ours: {data}, {seen}, by frame", "bytes", "seen_dice_by_frame"),
        (f"Ours: {data}, unseen sources, by source", "bytes", "unseen_dice"),
    ]
    panels = [panel for panel in panels if table[panel[2]].count()]
    figure, axes = plt.subplots(len(panels), figsize=(6, 2.8 * len(panels)), sharex=True)
    axes = np.atleast_1d(axes)
    automata = table.index.isin(["encapsulate", "multiscale"])
    named = table.assign(name=table["title"].map(plain), colour=np.where(automata, NCA, OTHER))
    for axis, (heading, size, dice) in zip(axes, panels, strict=True):
        points = named.assign(x=table[size] / 1000, y=table[dice])
        named_points(axis, points)
        for line in points[points["x"].isna()].dropna(subset="y").itertuples():  # it has no size
            if size == "bytes":
                axis.axhline(line.y, color="0.4", linestyle=":")
                axis.text(0.3, line.y, line.name, va="bottom", transform=axis.get_yaxis_transform())
        axis.set(title=plain(heading), xscale="log", ylabel="Dice")
    axes[-1].set_xlabel("one model in float32 (kB)")
    return figure


def by_source(sources: Mapping[str, pd.DataFrame], data: str) -> Figure:
    """Each model's Dice on the bleeding sources, and its false alarms on the healthy ones."""
    figure, axes = plt.subplots(2, figsize=(6, 4.6))
    for axis, metric, label in zip(
        axes, ("dice", "false_alarms"), ("Dice", "share of false alarms"), strict=True
    ):
        _bars(axis, pd.DataFrame({k: v[metric] for k, v in sources.items()}).dropna(how="all"))
        axis.set(ylabel=label, xlabel=plain(f"unseen source of {data}"), ylim=(0, 1))
    axes[1].legend()
    return figure


def learning(curves: Mapping[str, Sequence[Sequence[float]]], data: str) -> Figure:
    """Validation scores through training: one line a model, the mean of its folds."""
    figure, axis = plt.subplots(figsize=(6.5, 3.4))
    axis.set_prop_cycle(color=plt.get_cmap("tab20")(np.r_[0:20:2, 1:20:2]))
    for name, folds in curves.items():
        mean = pd.DataFrame(folds).T.ffill().mean(axis=1)  # a fold that stopped keeps its score
        axis.plot((mean.index + 1) / len(mean), mean, marker=".", label=name)
    axis.set(xlabel="share of the budget", ylabel="Dice − false alarms / 2")
    axis.set_title(plain(f"Validation frames of {data}"))
    figure.legend(loc="outside right center")
    return figure


def by_labelled(table: pd.DataFrame, data: str) -> Figure:
    """`table` is by model and number of labelled frames. A model with none is a level line."""
    figure, axes = plt.subplots(3, figsize=(6, 6.4), sharex=True)
    panels = {
        "seen_dice": ("The labelled patients' other frames", "Dice"),
        "unseen_dice": ("New patients", "Dice"),
        "unseen_false_alarms": ("New healthy patients", "share of false alarms"),
    }
    counts = sorted({count for _, count in table.index if count})
    for axis, (column, (heading, label)) in zip(axes, panels.items(), strict=True):
        for i, (name, rows) in enumerate(table[column].groupby(level=0, sort=False)):
            if (values := rows.droplevel(0)).index[0]:
                axis.plot(values, "o-", color=f"C{i}", label=name)
            else:
                axis.axhline(values.iloc[0], color=f"C{i}", ls=(":", "--", "-.")[i], label=name)
        axis.set(title=heading, ylabel=label, xscale="log", ylim=(-0.03, 1.03))
        axis.set_xticks(counts, map(str, counts))
        axis.minorticks_off()
    axes[-1].set_xlabel(plain(f"labelled frames of {data}"))
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
    return figure


def _bars(axis: Axes, table: pd.DataFrame) -> None:
    width = 0.8 / len(table.columns)
    for i, (name, values) in enumerate(table.items()):
        axis.bar(np.arange(len(table)) - 0.4 + (i + 0.5) * width, values, width, label=name)
    names = list(map(plain, table.index))
    axis.set_xticks(range(len(table)), names, rotation=90 * any(len(n) > 3 for n in names))
