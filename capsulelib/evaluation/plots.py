"""The pictures of an evaluation: each row's figures with their intervals, and its worst frames."""

import io
import re
import warnings
from collections.abc import Mapping
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.font_manager import findfont
from PIL import Image, ImageDraw, ImageFilter, ImageFont

from capsulelib.data import view
from capsulelib.data.datasets import truth
from capsulelib.data.images import read_image
from capsulelib.evaluation import summary
from capsulelib.evaluation.scoring import Row
from capsulelib.figures.colours import overlay
from capsulelib.tasks.bleeding import metrics

WORST = 8  # frames of each row
TILE, ACROSS, DOWN = 160, 164, 212  # pixels: a picture, and the steps to the next
STYLE: Any = {"text.parse_math": False, "figure.constrained_layout.use": True, "font.size": 9}


def charts(
    data: str, table: pd.DataFrame, scored: pd.DataFrame, frames: pd.DataFrame
) -> dict[str, bytes]:
    models, found = summary.by_model(scored), {}
    # A name in a script that the font lacks is drawn as boxes, and is whole in the tables.
    with plt.rc_context(STYLE), warnings.catch_warnings(action="ignore", category=UserWarning):
        figures = {"scores.png": _intervals(table, models, data)}
        if "auroc" in table:
            from capsulelib.figures import detection

            margins = {name: summary.margins(lines) for name, lines in models.items()}
            plt.close(figures.setdefault("curves.png", detection.curves(margins, frames, data)))
        for name, figure in figures.items():
            figure.savefig(buffer := io.BytesIO(), format="png", dpi=120)
            found[name] = buffer.getvalue()
    return found


def worst(data: str, rows: Mapping[str, Row], scored: pd.DataFrame, frames: pd.DataFrame) -> bytes:
    """A JPEG with a line of pictures for each model: its misses, then its false alarms."""
    page = Image.new("RGB", (ACROSS * WORST, DOWN * len(rows) + 30), "white")
    pen, sick = ImageDraw.Draw(page), frames["anomaly"]
    large, small = (ImageFont.truetype(findfont("DejaVu Sans"), size) for size in (15, 10))
    key = "Cyan: predicted. Yellow: the true outline. " * ("dice" in scored)
    pen.text((2, 2), f"Each row's worst frames of {data}. {key}Not for diagnosis.", "black", large)
    for down, (name, lines) in enumerate(summary.by_model(scored).items()):
        pen.text((2, (top := 48 + down * DOWN) - 20), name, "black", large)
        if "dice" in lines:
            missed, raised = lines["dice"].dropna(), lines["area"][~sick & (lines["area"] > 0)]
        else:
            missed, raised = lines["score"][sick], lines["score"][~sick]
        alarms = raised.nlargest(WORST // 2).index
        for across, i in enumerate([*missed.nsmallest(WORST - len(alarms)).index, *alarms]):
            tile, said = _tile(rows[name], next(frames.iloc[[i]].itertuples()), lines.iloc[i])
            page.paste(tile, (left := 2 + across * ACROSS, top))
            tail = re.sub(r".+(?=.{25})", "…", lines["frame"][i])
            pen.text((left, top + TILE + 2), f"{tail}\n{said}", "black", small)
    page.save(buffer := io.BytesIO(), "JPEG", quality=90)
    return buffer.getvalue()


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


def _tile(row: Row, frame: Any, line: pd.Series) -> tuple[Image.Image, str]:
    """A frame's field of view, since its border may name the patient; and its figure in words."""
    seen = view.of(read_image(frame.image))
    if "score" in line:
        said = f"{'abnormal' if frame.anomaly else 'normal'}, score {line.score:.3g}"
        return Image.fromarray(seen.picture).resize((TILE, TILE)), said
    mask, true = row.answer(frame)[seen.window], truth(frame)[0][seen.window]
    tile = Image.fromarray(overlay(seen.picture, mask)).resize((TILE, TILE))
    inside = Image.fromarray(true * np.uint8(255)).resize(tile.size, Image.Resampling.BOX)
    tile.paste("yellow", mask=inside.point(lambda x: 255 * (x > 0)).filter(ImageFilter.FIND_EDGES))
    return tile, f"Dice {line.dice:.2f}" if frame.anomaly else f"healthy, {line.area:.1%} marked"
