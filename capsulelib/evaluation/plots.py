"""The pictures of an evaluation: each row's figures with their intervals, and its worst frames."""

import io
import warnings
from collections.abc import Mapping
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from PIL import Image, ImageFilter

from capsulelib.data import view
from capsulelib.data.datasets import truth
from capsulelib.evaluation import scoring, summary
from capsulelib.evaluation.ours import MASKS
from capsulelib.evaluation.rows import Row
from capsulelib.figures.colours import overlay
from capsulelib.tasks.bleeding import metrics

WORST = 8  # frames of each row
TILE, NOTE = 160, 52  # pixels: a picture, and the room for the text around it
OUTLINE = (255, 230, 0)
STYLE: Any = {"text.parse_math": False, "figure.constrained_layout.use": True, "font.size": 9}
Tiles = list[tuple[np.ndarray, str]]  # pictures with their notes


def files(
    data: str,
    table: pd.DataFrame,
    scored: pd.DataFrame,
    rows: Mapping[str, Row],
    frames: pd.DataFrame,
) -> dict[str, bytes]:
    models, found = summary.by_model(scored), {}
    # A name in a script that the font lacks is drawn as boxes, and is whole in the tables.
    with plt.rc_context(STYLE), warnings.catch_warnings(action="ignore", category=UserWarning):
        figures = {"scores.png": _intervals(table, models, data)}
        if "auroc" in table:
            from capsulelib.figures import detection

            margins = {name: summary.margins(lines) for name, lines in models.items()}
            plt.close(figures.setdefault("curves.png", detection.curves(margins, frames, data)))
        key = "Cyan: predicted. Yellow: the true outline. " * ("dice" in table)
        worst = {name: _worst(rows[name], lines, frames) for name, lines in models.items()}
        caption = f"Each row's worst frames of {data}. {key}Not for diagnosis."
        for name, figure in (figures | {"worst.jpg": _sheet(worst, caption)}).items():
            figure.savefig(buffer := io.BytesIO(), format=name[-3:], dpi=120)
            found[name] = buffer.getvalue()
    return found


def _intervals(table: pd.DataFrame, models: Mapping[str, pd.DataFrame], data: str) -> Figure:
    """Two panels: each model's figure, its interval, and for masks each source's figure."""
    masks, figure = "dice" in table, Figure((7, 1.2 + 0.35 * len(table)))
    columns = ("dice_by_source", "false_alarms_by_source") if masks else ("auroc", "balanced")
    axes, heights = figure.subplots(1, 2, sharey=True), range(len(table))
    for axis, column in zip(axes, columns, strict=True):
        for height, lines in enumerate(models.values() if masks else ()):
            each = metrics.by_source(lines)[column.removesuffix("_by_source")]
            axis.plot(each, np.full(len(each), height), "|", color="0.7")
        axis.hlines(heights, table[f"{column}_low"], table[f"{column}_high"], color="k")
        axis.plot(table[column], heights, "ko")
        axis.set(xlabel=summary.HEADINGS[column], xlim=(-0.02, 1.02), ylim=(len(table) - 0.5, -0.5))
    axes[0].set_yticks(heights, table.index)
    figure.suptitle(f"{data}: 95% intervals over sources" + ", each a tick" * masks)
    return figure


def _worst(row: Row, lines: pd.DataFrame, frames: pd.DataFrame) -> Tiles:
    """Misses first, then false alarms."""
    sick = frames["anomaly"]
    if row.kind == MASKS:
        missed, raised = lines["dice"].dropna(), lines["area"][~sick & (lines["area"] > 0)]
    else:
        missed, raised = lines["score"][sick], lines["score"][~sick]
    alarms, tiles = list(raised.nlargest(WORST // 2).index), []
    for number in [*missed.nsmallest(WORST - len(alarms)).index, *alarms]:
        frame, line = next(frames.iloc[[number]].itertuples()), lines.iloc[number]
        seen = view.of((images := scoring.pixels([frame]))()[0])  # a border may name the patient
        if row.kind == MASKS:
            masks = row.answers([number], images)[0], truth(frame)[0]
            tile = _tile(seen.picture, *(mask[seen.window] for mask in masks))
            said = f"Dice {line.dice:.2f}" if frame.anomaly else f"healthy, {line.area:.1%} marked"
        else:
            tile = np.asarray(Image.fromarray(seen.picture).resize((TILE, TILE)))
            said = f"{'abnormal' if frame.anomaly else 'normal'}, score {line.score:.3g}"
        tiles.append((tile, f"{'…' * (len(frame.frame) > 25)}{frame.frame[-25:]}\n{said}"))
    return tiles


def _sheet(rows: Mapping[str, Tiles], caption: str) -> Figure:
    """A line of pictures a model."""
    step, columns = TILE + NOTE, max(6, *map(len, rows.values()))
    page = np.full((step * len(rows) + 30, (TILE + 4) * columns, 3), 255, np.uint8)
    figure = Figure((page.shape[1] / 120, page.shape[0] / 120))
    figure.set_layout_engine("none")
    (axis := figure.add_axes((0, 0, 1, 1))).axis("off")
    axis.text(2, 16, caption)
    for line, (name, tiles) in enumerate(rows.items()):
        axis.text(2, (top := 48 + line * step) - 4, name, weight="bold")
        for column, (tile, note) in enumerate(tiles):
            left = 2 + column * (TILE + 4)
            page[top : top + TILE, left : left + TILE] = tile
            axis.text(left, top + TILE + 3, note, fontsize=6, va="top")
    axis.imshow(page, interpolation="nearest")
    return figure


def _tile(image: np.ndarray, mask: np.ndarray, true: np.ndarray) -> np.ndarray:
    tile = np.array(Image.fromarray(overlay(image, mask)).resize((TILE, TILE)))
    small = Image.fromarray(true * np.uint8(255)).resize((TILE, TILE), Image.Resampling.BOX)
    inside = np.asarray(small) > 0
    tile[(np.asarray(small.filter(ImageFilter.MaxFilter(3))) > 0) & ~inside] = OUTLINE
    return tile
