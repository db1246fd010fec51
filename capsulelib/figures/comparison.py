"""The plots of an evaluation, for any number of models. Free of pyplot."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from PIL import Image, ImageFilter

from capsulelib.figures.colours import overlay

TILE, NOTE = 160, 52  # pixels: a picture, and the room for the text around it
OUTLINE = (255, 230, 0)


def intervals(
    table: pd.DataFrame,
    titles: Mapping[str, str],
    data: str,
    sources: Mapping[str, pd.DataFrame] | None = None,
) -> Figure:
    """A panel for each column in `titles`: a model's figure, its interval, and each source's."""
    figure = Figure((7, 1.2 + 0.35 * len(table)))
    axes, heights = (
        figure.subplots(1, len(titles), sharey=True, squeeze=False)[0],
        range(len(table)),
    )
    for axis, (column, title) in zip(axes, titles.items(), strict=True):
        for height, each in enumerate((sources or {}).values()):
            axis.plot(each[column], np.full(len(each), height), "|", color="0.7")
        axis.hlines(heights, table[f"{column}_low"], table[f"{column}_high"], color="k")
        axis.plot(table[column], heights, "ko")
        axis.set(xlabel=title, xlim=(-0.02, 1.02), ylim=(len(table) - 0.5, -0.5))
    axes[0].set_yticks(heights, table.index)
    figure.suptitle(f"{data}: 95% intervals over sources" + (", each a tick" if sources else ""))
    return figure


def sheet(rows: Mapping[str, Sequence[tuple]], caption: str) -> Figure:
    """A line of pictures a model. Each is a frame, a mask, the true mask, and a note."""
    step, columns = TILE + NOTE, max(6, *map(len, rows.values()))
    page = np.full((step * len(rows) + 30, (TILE + 4) * columns, 3), 255, np.uint8)
    figure = Figure((page.shape[1] / 120, page.shape[0] / 120))
    figure.set_layout_engine("none")
    (axis := figure.add_axes((0, 0, 1, 1))).axis("off")
    axis.text(2, 16, caption)
    for line, (name, tiles) in enumerate(rows.items()):
        axis.text(2, (top := 48 + line * step) - 4, name, weight="bold")
        for column, (*pictures, note) in enumerate(tiles):
            left = 2 + column * (TILE + 4)
            page[top : top + TILE, left : left + TILE] = _tile(*pictures)
            axis.text(left, top + TILE + 3, note, fontsize=6, va="top")
    axis.imshow(page, interpolation="nearest")
    return figure


def _tile(image: np.ndarray, mask: np.ndarray, true: np.ndarray) -> np.ndarray:
    tile = np.array(Image.fromarray(overlay(image, mask)).resize((TILE, TILE)))
    small = Image.fromarray(true * np.uint8(255)).resize((TILE, TILE), Image.Resampling.BOX)
    inside = np.asarray(small) > 0
    tile[(np.asarray(small.filter(ImageFilter.MaxFilter(3))) > 0) & ~inside] = OUTLINE
    return tile
