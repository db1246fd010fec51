"""A scatter plot whose names stand in a column at its right, so that close points stay legible."""

from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

MARKERS = "ox+s^Dv"  # hollow, and in turn, so that two at one place both show


def named_points(axis: Axes, points: pd.DataFrame) -> None:
    """`points` has `x`, `y`, `name` and `colour`. A faint line joins each point to its name."""
    heights = (np.arange(len(points)) + 0.5) / len(points)
    for point, height, marker in zip(points.sort_values("y").itertuples(), heights, cycle(MARKERS)):
        axis.plot(point.x, point.y, marker, color=point.colour, mfc="none", ms=7, mew=1.3, zorder=4)
        line = {"arrowstyle": "-", "color": "0.8", "lw": 0.6, "relpos": (0, 0.5), "shrinkB": 4}
        place = {"xytext": (1.08, height), "textcoords": "axes fraction", "va": "center"}
        axis.annotate(point.name, (point.x, point.y), color=point.colour, arrowprops=line, **place)
    axis.margins(0.05, 0.12)
