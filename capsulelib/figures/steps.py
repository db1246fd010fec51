"""Plots of what stopping early costs and saves."""

from collections.abc import Mapping

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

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
        len(runs), figsize=(8, 0.6 + 1.3 * len(runs)), sharex=True, squeeze=False
    )
    for axis, (name, rows) in zip(axes[:, 0], runs.items(), strict=True):
        x, top = np.arange(len(rows)), 1.1 * rows["steps"].max()
        axis.fill_between(x, top, where=rows["bleeding"], color="#f4c7c3", step="mid", lw=0)
        axis.plot(x, rows["steps"], ".", markersize=2, color="0.15")
        axis.set(title=name, ylabel="steps", ylim=(0, top))
    axes[-1, 0].set_xlabel(f"frames of {data}, in order; shaded where labelled as bleeding")
    return figure


def trade_off(policies: pd.DataFrame, data: str) -> Figure:
    """Dice against steps for the paper's model, and against cell updates for both."""
    figure, (left, right) = plt.subplots(1, 2, figsize=(8.5, 3.8))
    for (model, policy), rows in policies.groupby(["model", "policy"]):
        label, style = POLICIES[policy]
        look = {"color": "#1b7837" if model == "capsule" else "#2166ac", "mfc": "none"}
        rows = rows.sort_values("updates")
        right.plot(rows["updates"], rows["dice"], style, label=f'"{model}": {label}', **look)
        if model == "paper":
            left.plot(rows["steps"], rows["dice"], style, **look)
    left.set(xlabel="mean steps a frame", ylabel="Dice on the bleeding frames", title=data)
    right.set(xlabel="cell updates a frame, if 95% are healthy", xscale="log")
    figure.legend(loc="outside lower center", ncols=3)
    return figure
