"""Boxes and arrows, for the papers' figures of their models."""

import matplotlib.pyplot as plt
from matplotlib.axes import Axes
from matplotlib.patches import FancyBboxPatch

Box = tuple[float, float, str, str]  # x, y, text, colour
ARROW = {"arrowstyle": "-|>", "color": "0.25", "shrinkA": 0, "shrinkB": 0}


def draw(
    boxes: dict[str, Box], links: list[tuple[str, str]], low: set[int], figsize: tuple[float, float]
) -> Axes:
    """Five columns at x = 0 to 8, three rows at y = 0 to 2. `low` holds the stacked columns."""
    axis = plt.subplots(figsize=figsize)[1]
    for x, y, text, colour in boxes.values():
        half = 0.36 if x in low else 0.62
        corner, style = (x - 0.68, y - half), "round,pad=0.03"
        axis.add_patch(FancyBboxPatch(corner, 1.36, 2 * half, style, fc=colour, ec="0.25"))
        axis.text(x, y, text, ha="center", va="center")
    for start, end in links:
        (x0, y0, *_), (x1, y1, *_) = boxes[start], boxes[end]
        axis.annotate("", (x1 - 0.71, y1), (x0 + 0.71, y0), arrowprops=ARROW)
    axis.set(xlim=(-0.8, 8.8), ylim=(-0.5, 2.5))
    axis.axis("off")
    return axis
