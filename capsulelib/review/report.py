"""report.html: one file, whose size hardly grows with the recording."""

from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

import jinja2
import numpy as np
import pandas as pd

from capsulelib.data.frames import Recording
from capsulelib.review import events, gallery, pictures, table, timeline
from capsulelib.tasks.bleeding.segment import Segmenter
from capsulelib.tasks.depth.estimate import DepthEstimator


def page(
    recording: Recording,
    rows: pd.DataFrame,
    found: pd.DataFrame,
    segmenter: Segmenter,
    estimator: DepthEstimator,
    **run: object,
) -> str:
    """`run` has the detector's `threshold`, the `models`, and an `identity` for the decisions."""
    ranks, unread = events.membership(found, len(rows)), table.unread(rows)
    chosen = gallery.choose(rows, found)
    clips = gallery.clips(rows, found, chosen)
    shown = rows.index.isin(set(chosen).union(*clips.values())) & ~unread
    taken = pictures.take(recording, rows[shown], set(found["key"]), segmenter, estimator)
    described = rows[shown | rows.index.isin(found[events.PLACES].to_numpy().ravel())]
    frames = {
        row: cells | taken.get(row, {}) | {"row": row, "rank": ranks[row]}
        for row, cells in described.to_dict("index").items()
    }
    promised = recording.count() if unread.iloc[-1] else len(rows)
    total = max(len(rows), promised or 0)
    return _template().render(
        name=recording.path.resolve().name,
        total=total,
        open_ended=promised is None,
        unread=total - int((~unread).sum()),
        errors=_errors(rows),
        unusable=int((rows["usable"] == 0).sum()),
        repeats=int(rows["repeat"].sum()),
        lost=np.setdiff1d(ranks[ranks > 0], ranks[~rows["repeat"]]).tolist(),
        paths=timeline.paths(rows, total),
        ticks=timeline.ticks(rows, total),
        timed=rows["seconds"].notna().any(),
        width=timeline.BINS,
        frames=frames,
        gallery=[frames[row] | {"label": name} for row, name in chosen.items() if row in taken],
        events=found.to_dict("records"),
        clips={rank: [frames[r] for r in clip if r in taken] for rank, clip in clips.items()},
        classes=list(dict.fromkeys([*found["finding"], *(c for b in found["best"] for c in b)])),
        rule=events.RULE,
        version=version("capsulelib"),
        **run,
    )


def _errors(rows: pd.DataFrame) -> list[dict]:
    """Every run of frames that share an error."""
    runs = (rows["error"] != rows["error"].shift()).cumsum()
    failed = rows[rows["error"] != ""].groupby(runs)
    spans = failed["frame"].agg(["first", "last", "size"])
    return spans.assign(error=failed["error"].first()).to_dict("records")


def _when(frame: Mapping[str, Any]) -> str:
    """A file has only its name. A video's frame has its time, and the number that is its name."""
    if np.isnan(frame["seconds"]):
        return frame["frame"]
    number = frame["frame"].removesuffix(".png")
    name = f"frame {int(number)}" if number.isdecimal() else frame["frame"]
    return f"{timeline.clock(frame['seconds'])}, {name}"


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("capsulelib", "review"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    filters: dict[str, Any] = {
        "when": _when,
        "count": "{:,}".format,
        "percent": "{:.1%}".format,
        "words": lambda name: name.replace("_", " "),
    }
    environment.filters |= filters
    return environment.get_template("report.html")
