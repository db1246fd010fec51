"""Plots of what stopping early costs and saves."""

from collections.abc import Mapping

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from capsulelib.figures.labels import plain

MODELS = {"encapsulate": ("eNCApsulate's", "#2166ac"), "multiscale": ("multi-scale", "#1b7837")}
POLICIES = {  # label, style
    "rule": ("the paper's rule, by threshold", "o-"),
    "fixed": ("a fixed number of steps", "s--"),
    "exit": ("coarse exit, by threshold", "^-"),
    "carry": ("from the previous frame", "X"),
    "full": ("full run", "*"),
}


def over_time(runs: Mapping[str, pd.DataFrame], data: str) -> Figure:
    """Each run's `steps` frame by frame, with the labelled bleeding shaded."""
    figure, axes = plt.subplots(
        len(runs), figsize=(6.5, 0.6 + 1.3 * len(runs)), sharex=True, squeeze=False
    )
    for axis, (name, rows) in zip(axes[:, 0], runs.items(), strict=True):
        x, top = np.arange(len(rows)), 1.1 * rows["steps"].max()
        axis.fill_between(x, top, where=rows["bleeding"], color="#f4c7c3", step="mid", lw=0)
        axis.plot(x, rows["steps"], ".", markersize=2, color="0.15")
        axis.set(title=name, ylabel="steps", ylim=(0, top))
    axes[-1, 0].set_xlabel(f"frames of {plain(data)} in order;\nshaded where labelled as bleeding")
    return figure


def trade_off(policies: pd.DataFrame, data: str) -> Figure:
    """Dice against steps for the paper's model, and against cell updates for both."""
    figure, (top, bottom) = plt.subplots(2, figsize=(6.5, 6.4))
    for (model, policy), rows in policies.groupby(["model", "policy"]):
        label, style = POLICIES[policy]
        title, colour = MODELS[model]
        look = {"color": colour, "mfc": "none"}
        rows = rows.sort_values("updates")
        bottom.plot(rows["updates"], rows["dice"], style, label=f"{title}: {label}", **look)
        if model == "encapsulate":
            top.plot(rows["steps"], rows["dice"], style, **look)
    top.set(xlabel="mean steps a frame", ylabel="Dice on the bleeding frames", title=plain(data))
    bottom.set(xlabel="cell updates a frame, if 95% are healthy", ylabel="Dice", xscale="log")
    figure.legend(loc="outside lower center", ncols=2)
    return figure
