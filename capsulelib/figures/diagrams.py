"""Boxes and arrows: one step of an automaton, and the ensemble."""

import matplotlib.pyplot as plt
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import FancyBboxPatch

Box = tuple[float, float, str, str]  # x, y, text, colour
ARROW = {"arrowstyle": "-|>", "color": "0.25", "shrinkA": 0, "shrinkB": 0}


def one_step(channels: int, hidden: int, fire_rate: float) -> Figure:
    c = channels
    boxes: dict[str, Box] = {
        "state": (0, 1, f"state\n3 colour\n1 output\n{c - 4} hidden", "#dbe9f6"),
        "own": (2, 2, "the cell itself", "#fdebd0"),
        "first": (2, 1, "3×3 filters\nlearned", "#fdebd0"),
        "second": (2, 0, "3×3 filters\nlearned", "#fdebd0"),
        "mlp": (4, 1, f"MLP\n{3 * c} → {hidden}\nReLU\n{hidden} → {c}", "#dff0d8"),
        "fire": (6, 1, f"does the\ncell fire?\n{fire_rate:.0%} do", "#eeeeee"),
        "add": (8, 1, "add to the state\n(colour stays)", "#dbe9f6"),
    }
    figure, axis = plt.subplots(figsize=(8, 2.9))
    senses = ("own", "first", "second")
    links = [("state", s) for s in senses] + [(s, "mlp") for s in senses]
    _draw(axis, boxes, [*links, ("mlp", "fire"), ("fire", "add")], low={2})
    axis.plot([8, 8, 0], [0.35, -0.7, -0.7], color="0.25", linewidth=1)
    axis.annotate("", (0, 0.35), (0, -0.7), arrowprops=ARROW)
    axis.text(5, -0.62, "the next step", ha="center", va="bottom")
    axis.set(xlim=(-0.8, 8.8), ylim=(-0.8, 2.5))
    return figure


def ensemble() -> Figure:
    boxes: dict[str, Box] = {
        "frame": (0, 1, "frame\n224 × 224", "#dbe9f6"),
        "a": (2, 2, "MobileNetV3\nand a decoder", "#fdebd0"),
        "b": (2, 1, "MobileNetV3\nclassifier", "#fdebd0"),
        "c": (2, 0, "MobileNetV3, a\ndecoder and a head", "#fdebd0"),
        "A": (4, 2, "unsupervised:\nlog MSE", "#eeeeee"),
        "B": (4, 1, "supervised:\nlogit distance", "#eeeeee"),
        "C": (4, 0, "semi-supervised:\nthe head's output", "#eeeeee"),
        "meta": (6, 1, "random forest\nor SVM", "#dff0d8"),
        "answer": (8, 1, "normal or\nanomaly", "#dbe9f6"),
    }
    links = [link for n in "abc" for link in (("frame", n), (n, n.upper()), (n.upper(), "meta"))]
    figure, axis = plt.subplots(figsize=(9, 2.6))
    _draw(axis, boxes, [*links, ("meta", "answer")], low={2, 4})
    axis.set(xlim=(-0.8, 8.8), ylim=(-0.5, 2.5))
    return figure


def _draw(axis: Axes, boxes: dict[str, Box], links: list[tuple[str, str]], low: set[int]) -> None:
    """`low` holds the columns whose boxes are stacked."""
    for x, y, text, colour in boxes.values():
        half = 0.36 if x in low else 0.62
        corner, style = (x - 0.68, y - half), "round,pad=0.03"
        axis.add_patch(FancyBboxPatch(corner, 1.36, 2 * half, style, fc=colour, ec="0.25"))
        axis.text(x, y, text, ha="center", va="center")
    for start, end in links:
        (x0, y0, *_), (x1, y1, *_) = boxes[start], boxes[end]
        axis.annotate("", (x1 - 0.71, y1), (x0 + 0.71, y0), arrowprops=ARROW)
    axis.axis("off")
