"""Matched points, and a camera's path."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure

from capsulelib.figures import panels


def flow(one: Any, other: Any, matches: Any, caption: str) -> Figure:
    """Two views, and an arrow from each match's `start` to its `end` on the first one's texture."""
    faint = np.dstack([one.texture // 2 + 128] * 3)
    columns = {"a frame": [one.square], "the next": [other.square], "texture and flow": [faint]}
    figure = panels.grid(columns, caption)
    figure.set_size_inches(7, 2.8)
    arrows = *matches.start.T, *(matches.end - matches.start).T
    figure.axes[-1].quiver(*arrows, angles="xy", scale_units="xy", scale=1, color="C0")
    return figure


def paths(found: np.ndarray, true: np.ndarray, caption: str) -> Figure:
    """Both are (n, 3) mm, as the first camera sees them."""
    figure, axes = plt.subplots(1, 2, sharex=True, figsize=(7, 2.8))
    for axis, row, name in zip(axes, (0, 1), ("right", "down"), strict=True):
        axis.plot(true[:, 2], true[:, row], "o-", color="0.7", label="true")
        axis.plot(found[:, 2], found[:, row], ".-", label="estimated")
        axis.set(xlabel="ahead (mm)", ylabel=f"{name} (mm)")
        axis.set_aspect(1, "datalim")
    axes[0].legend()
    figure.suptitle(caption, fontsize=9)
    return figure
