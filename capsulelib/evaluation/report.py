"""The output folder of an evaluation."""

import io
import json
import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from capsulelib.data.files import as_text, locked, sha256, write_whole
from capsulelib.errors import CapsuleError
from capsulelib.evaluation import latex, scoring, summary
from capsulelib.evaluation.rows import MASKS, Row
from capsulelib.tasks.bleeding import metrics

VERSION, RECORD = 1, "evaluation.json"
FILES = ("table.csv", "table.tex", "frames.csv", "scores.png", "curves.png", "worst.jpg")
WORST = 8  # frames of each row
STYLE = {"text.parse_math": False, "figure.constrained_layout.use": True, "font.size": 9}


def check(out: Path, inputs: Sequence[Any]) -> None:
    """Refuse a folder in which the results would harm something."""
    for input in (Path(each) for each in inputs if isinstance(each, str | os.PathLike)):
        if input.is_dir() and out.resolve().is_relative_to(input.resolve()):
            raise CapsuleError(f"--out {out} lies inside {input}. Choose another folder.")
        if input.resolve() in [out.resolve() / name for name in FILES]:
            raise CapsuleError(f"The results would replace {input}. Choose another --out.")
    if out.exists() and not out.is_dir():
        raise CapsuleError(f"--out {out} is a file, and not a folder.")
    taken = [name for name in FILES if (out / name).exists()]
    if taken and not (out / RECORD).exists():
        raise CapsuleError(f"{out / taken[0]} is not of an evaluation. Choose another --out.")


def write(
    out: Path,
    data: str,
    table: pd.DataFrame,
    scored: pd.DataFrame,
    rows: Mapping[str, Row],
    frames: pd.DataFrame,
) -> None:
    """An earlier evaluation in `out` is replaced."""
    record = {
        "format_version": VERSION,
        "data": data,
        "rows": {k: _record(v) for k, v in rows.items()},
    }
    files = {
        RECORD: f"{json.dumps(record, indent=1)}\n".encode(),
        "table.csv": _csv(table.reset_index()),
        "table.tex": latex.table(table, data).encode(),
        "frames.csv": _csv(scored),
        **_plots(data, table, scored, rows, frames),
    }
    with locked(out / ".lock"):
        for name in FILES:  # so that a full disk leaves no mixture of two evaluations
            (out / name).unlink(missing_ok=True)
        for name, content in files.items():
            write_whole(out / name, content)


def _record(row: Row) -> dict[str, Any]:
    files = [f for path in sorted(set(row.weights)) for f in sorted(path.glob("*.s*")) or [path]]
    return {"from": row.origin, "threshold": row.threshold, "sha256": sha256(files)}


def _csv(table: pd.DataFrame) -> bytes:
    texts = {
        name: table[name].map(as_text)
        for name in table.filter(["model", "frame", "source", "label"])
    }
    return table.assign(**texts).to_csv(index=False).encode()


def _plots(
    data: str,
    table: pd.DataFrame,
    scored: pd.DataFrame,
    rows: Mapping[str, Row],
    frames: pd.DataFrame,
) -> dict[str, bytes]:
    from matplotlib import rc_context

    from capsulelib.figures import comparison

    models = {
        name: lines.reset_index(drop=True) for name, lines in scored.groupby("model", sort=False)
    }
    files = {}
    # A name in a script that the font lacks is drawn as boxes, and is whole in the tables.
    with rc_context(STYLE), warnings.catch_warnings(action="ignore", category=UserWarning):  # type: ignore[arg-type]
        if "dice" in table:
            shown = ["dice", "false_alarms"]
            dots = {
                name: metrics.by_source(lines)[shown].add_suffix("_by_source")
                for name, lines in models.items()
            }
            titles = {f"{name}_by_source": latex.HEADINGS[f"{name}_by_source"] for name in shown}
            figures = {"scores.png": comparison.intervals(table, titles, data, dots)}
        else:
            import matplotlib.pyplot as plt

            from capsulelib.figures import detection

            titles = {name: latex.HEADINGS[name] for name in summary.OF_SCORES[:2]}
            margins = {name: summary.margins(lines) for name, lines in models.items()}
            figures = {"scores.png": comparison.intervals(table, titles, data)}
            plt.close(figures.setdefault("curves.png", detection.curves(margins, frames, data)))
        worst = {name: _worst(name, rows[name], lines, frames) for name, lines in models.items()}
        figures["worst.jpg"] = comparison.sheet(worst, _caption(data, table))
        for name, figure in figures.items():
            figure.savefig(buffer := io.BytesIO(), format=name[-3:], dpi=120)
            files[name] = buffer.getvalue()
    return files


def _caption(data: str, table: pd.DataFrame) -> str:
    key = "Cyan: predicted. Yellow: the true outline." if "dice" in table else ""
    return f"Each row's worst frames of {data}. {key} Not for diagnosis."


def _worst(name: str, row: Row, lines: pd.DataFrame, frames: pd.DataFrame) -> list[tuple]:
    """Misses first, then false alarms: each frame's picture, its two masks, and a note."""
    sick = frames["anomaly"]
    if row.kind == MASKS:
        missed, raised = lines["dice"].dropna(), lines["area"][~sick & (lines["area"] > 0)]
    else:
        missed, raised = lines["score"][sick], lines["score"][~sick]
    alarms = list(raised.nlargest(WORST // 2).index)
    numbers = [*missed.nsmallest(WORST - len(alarms)).index, *alarms]
    chosen = list(frames.iloc[numbers].itertuples())
    images, tiles = scoring.pixels(chosen), []
    answers = row.answers(numbers, images) if row.kind == MASKS and numbers else numbers
    for number, frame, image, answer in zip(numbers, chosen, images(), answers, strict=True):
        line, mask, true = lines.iloc[number], *np.zeros((2, *image.shape[:2]), bool)
        if row.kind == MASKS:
            true = scoring.truth(frame)[0]
            mask = scoring.as_mask(answer, true, row.threshold, name)
            said = f"Dice {line.dice:.2f}" if frame.anomaly else f"healthy, {line.area:.1%} marked"
        else:
            said = f"{'abnormal' if frame.anomaly else 'normal'}, score {line.score:.3g}"
        tiles.append((image, mask, true, f"{_tail(frame.frame)}\n{said}"))
    return tiles


def _tail(name: str) -> str:
    return name if len(name) <= 26 else f"…{name[-25:]}"
