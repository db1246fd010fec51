"""Plots of the segmenters' scores."""

from collections.abc import Mapping, Sequence

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

NCA, OTHER = "#1b7837", "#2166ac"


def dice_against_size(table: pd.DataFrame, data: str) -> Figure:
    """Fig. 3, three times: as printed, and ours on seen and on unseen sources."""
    figure, axes = plt.subplots(1, 3, figsize=(9, 4.4), sharex=True, sharey=True)
    panels = [
        ("The paper's points: KID2", "printed_bytes", "printed_dice"),
        (f"Ours: {data}, seen sources", "bytes", "seen_dice"),
        (f"Ours: {data}, unseen sources", "bytes", "unseen_dice"),
    ]
    table = table.assign(number=table["bytes"].rank(method="first"))
    for axis, (heading, size, dice) in zip(axes, panels, strict=True):
        for name, row in table.dropna(subset=[size, dice]).sort_values("number").iterrows():
            colour, x = NCA if name in ("paper", "capsule") else OTHER, row[size] / 1000
            if f"{dice}_low" in row:
                axis.vlines(x, row[f"{dice}_low"], row[f"{dice}_high"], colour, alpha=0.25)
            label = f"{row['number']:.0f}  {row['title']}" if axis is axes[1] else None
            axis.plot(x, row[dice], "o", color=colour, markersize=10, mec="w", label=label)
            number = f"{row['number']:.0f}"
            axis.text(x, row[dice], number, color="w", size=6, ha="center", va="center")
        if "colour-rule" in table.index and size == "bytes":
            axis.axhline(table.loc["colour-rule", dice], color="0.4", linestyle=":")
            where = axis.get_yaxis_transform()
            axis.text(0.3, table.loc["colour-rule", dice], "colour rule", va="top", transform=where)
        axis.set(title=heading, xscale="log", xlabel="one model in float32 (kB)")
    axes[0].set_ylabel("Dice")
    figure.legend(loc="outside lower center", ncols=4, handlelength=0, markerscale=0)
    return figure


def by_source(sources: Mapping[str, pd.DataFrame], data: str) -> Figure:
    """Each model's Dice on the bleeding sources, and its false alarms on the healthy ones."""
    figure, axes = plt.subplots(1, 2, figsize=(8, 3))
    for axis, metric, label in zip(
        axes, ("dice", "false_alarms"), ("Dice", "share of false alarms"), strict=True
    ):
        _bars(axis, pd.DataFrame({k: v[metric] for k, v in sources.items()}).dropna(how="all"))
        axis.set(ylabel=label, xlabel=f"unseen source of {data}", ylim=(0, 1))
    axes[1].legend()
    return figure


def learning(curves: Mapping[str, Sequence[Sequence[float]]], data: str) -> Figure:
    """Validation scores through training: one line a model, the mean of its folds."""
    figure, axis = plt.subplots(figsize=(8, 3.4))
    axis.set_prop_cycle(color=plt.get_cmap("tab20")(np.r_[0:20:2, 1:20:2]))
    for name, folds in curves.items():
        mean = pd.DataFrame(folds).T.ffill().mean(axis=1)  # a fold that stopped keeps its score
        axis.plot((mean.index + 1) / len(mean), mean, marker=".", label=name)
    axis.set(xlabel="share of the budget", ylabel="Dice − false alarms / 2")
    axis.set_title(f"Validation frames of {data}")
    figure.legend(loc="outside right center")
    return figure


def _bars(axis: Axes, table: pd.DataFrame) -> None:
    width = 0.8 / len(table.columns)
    for i, (name, values) in enumerate(table.items()):
        axis.bar(np.arange(len(table)) - 0.4 + (i + 0.5) * width, values, width, label=name)
    names = [str(name).replace("$", r"\$") for name in table.index]  # or it would be mathematics
    axis.set_xticks(range(len(table)), names, rotation=90 * any(len(n) > 3 for n in names))
