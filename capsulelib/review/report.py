"""events.csv, and report.html: one file, whose size hardly grows with the recording."""

from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd

from capsulelib.data.files import digest, write_whole
from capsulelib.data.frames import count_frames
from capsulelib.review import events, gallery, pictures, scenes, table, timeline
from capsulelib.tasks.bleeding.segment import Segmenter
from capsulelib.tasks.depth.estimate import DepthEstimator

PICTURED = 500  # events; the others are listed without pictures
PLAYED, SHORTEST, LONGEST = 600, 3, 60  # frames that all events share, and that one gets
CONTEXT = 2  # frames before and after an event
ERRORS = 20


def write(
    input: Path,
    out: Path,
    segmenter: Segmenter,
    estimator: DepthEstimator,
    threshold: float = 0.5,
    models: Mapping[str, str] | None = None,
) -> None:
    """From `out`/frames.csv. `threshold` is the detector's, and `models` says which ones ran."""
    rows = table.read(out / "frames.csv")
    found = events.find(rows, threshold)
    listed = events.named(found, rows).to_csv(index=False, lineterminator="\r\n")
    write_whole(out / "events.csv", listed.encode())

    ranks, chosen = gallery.membership(found, len(rows)), gallery.choose(rows, found)
    if "colour_layout" in rows:
        rows = rows.join(scenes.movement(rows))
    repeat = rows["repeat"].to_numpy() if "repeat" in rows else np.zeros(len(rows), bool)
    clips = _clips(found, chosen, repeat)
    shown = rows.loc[sorted(set(chosen).union(*clips.values()))]
    keys = set(found["key"])
    taken = pictures.take(input, shown[~table.unread(shown)], keys, segmenter, estimator)
    described = rows.loc[sorted(set(shown.index).union(found[events.PLACES].to_numpy().flat))]
    frames = {
        row: cells | taken.get(row, {}) | {"row": row, "rank": ranks[row]}
        for row, cells in described.fillna({"seconds": -1}).to_dict("index").items()
    }
    promised = count_frames(input) if table.unread(rows).iloc[-1] else len(rows)
    total = max(len(rows), promised or 0)
    page = _template().generate(
        name=input.resolve().name,
        identity=digest("", [out / "frames.csv"]),
        total=total,
        open_ended=promised is None,
        unread=total - int((~table.unread(rows)).sum()),
        unusable=int(table.unusable(rows).sum()) if "usable" in rows else None,
        repeats=int(repeat.sum()) if "repeat" in rows else None,
        lost=np.setdiff1d(ranks[ranks > 0], ranks[~repeat]).tolist(),
        errors=_errors(rows, input),
        paths=timeline.paths(rows, total),
        ticks=timeline.ticks(rows, total),
        width=timeline.BINS,
        frames=frames,
        gallery=[frames[row] for row in chosen if row in taken],
        events=found.to_dict("records"),
        clips={rank: [frames[r] for r in clip if r in taken] for rank, clip in clips.items()},
        classes=table.classes(rows),
        threshold=threshold,
        rule=events.RULE,
        bleeding=events.BLEEDING,
        models=models or {},
        version=version("capsulelib"),
    )
    write_whole(out / "report.html", (part.encode(errors="replace") for part in page))


def _clips(found: pd.DataFrame, chosen: list[int], repeat: np.ndarray) -> dict[int, list[int]]:
    """By rank, the rows that an event plays: an even sample, and those in the gallery.

    An event that is too long to play whole gives its pictures to frames that are no `repeat`.
    """
    each, count = np.clip(PLAYED // max(1, len(found)), SHORTEST, LONGEST), len(repeat)
    clips = {}
    for rank, (first, last, key) in enumerate(found[events.PLACES].to_numpy().tolist(), 1):
        if rank <= PICTURED or key in chosen:
            around = [*range(max(0, first - CONTEXT), min(count, last + CONTEXT + 1))]
            if len(around) > each:
                around = [row for row in around if not repeat[row]] or [key]
            sample = around[:: -(-len(around) // each)]
            clips[rank] = sorted({key, *sample, *(row for row in chosen if first <= row <= last)})
    return clips


def _errors(rows: pd.DataFrame, input: Path) -> list[tuple[str, int, str]]:
    """The first few errors, each with its first frame and how many frames have it."""
    failed = rows[rows["error"] != ""].groupby("error", sort=False)["frame"]
    return [
        (frame, count, _without_folders(error, [*frame.split("/")[::-1], input.name]))
        for error, frame, count in failed.agg(["first", "size"]).head(ERRORS).itertuples()
    ]


def _without_folders(error: str, files: list[str]) -> str:
    """An error from the name of its file on. The path before that may name the patient."""
    if file := next((name for name in files if name in error), None):
        error = file + error.rpartition(file)[2]
    return "See frames.csv." if "/" in error or "\\" in error else error


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("capsulelib", "review"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    filters: dict[str, Any] = {
        "clock": timeline.clock,
        "count": "{:,}".format,
        "percent": "{:.1%}".format,
        "words": lambda name: name.replace("_", " "),
    }
    environment.filters |= filters
    return environment.get_template("report.html")
