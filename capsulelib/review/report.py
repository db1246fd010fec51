"""report.html: one file, whose size hardly grows with the recording."""

import base64
import io
import json
from collections import defaultdict
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image
from tqdm import tqdm

from capsulelib.data.files import write_whole
from capsulelib.data.frames import iter_frames
from capsulelib.figures.colours import nearness, overlay
from capsulelib.review.events import events
from capsulelib.tasks.bleeding.segment import Segmenter
from capsulelib.tasks.depth.estimate import DepthEstimator

PICTURED = 200  # events; the others are listed without pictures
NEIGHBOURS = (-2, -1, 1, 2)
BINS = 1200  # of the timeline, each showing the highest of its frames
LARGE, SMALL = 256, 112  # pixels
ERRORS = 20


def write(input: Path, out: Path, segmenter: Segmenter, estimator: DepthEstimator) -> None:
    """From `out`/frames.csv, and a second look at the few frames that the page shows."""
    numbers = ["seconds", "anomaly_score", "bleeding_fraction"]
    rows = pd.read_csv(
        out / "frames.csv",
        usecols=["frame", *numbers, "error"],
        dtype={"frame": str, "error": str} | dict.fromkeys(numbers, float),  # type: ignore[arg-type]
        keep_default_na=False,
        na_values=[""],
    )
    score, blood = (rows[name].fillna(0).to_numpy() for name in numbers[1:])
    found = [_describe(rows, *event[:3]) for event in events(score, blood).itertuples(index=False)]
    for event, kind, picture in _pictures(input, found[:PICTURED], segmenter, estimator):
        event.setdefault("pictures", {})[kind] = picture
    starts = np.unique(np.arange(BINS) * len(rows) // BINS)
    failed = rows[rows["error"].notna()]
    data = {
        "name": input.resolve().name,
        "frames": len(rows),
        "duration": _number(rows["seconds"].max()),
        "score": np.maximum.reduceat(score, starts).round(3).tolist(),
        "blood": np.maximum.reduceat(blood, starts).round(3).tolist(),
        "events": found,
        "pictured": PICTURED,
        "failed": len(failed),
        "errors": failed[["frame", "error"]].head(ERRORS).to_numpy().tolist(),
    }
    # With no "<" in it, a file's name cannot end the script element that holds it.
    text = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
    page, script = (
        files(__package__).joinpath(f"report.{x}").read_text("utf-8") for x in ("html", "js")
    )
    write_whole(
        out / "report.html", page.replace("$script", script).replace("$data", text).encode()
    )


def _describe(rows: pd.DataFrame, first: int, last: int, key: int) -> dict[str, Any]:
    return {
        "first": int(first),
        "last": int(last),
        "key": int(key),
        "name": rows["frame"].iat[key].removeprefix("./"),
        "seconds": _number(rows["seconds"].iat[key]),
        "score": _number(rows["anomaly_score"].iat[key]),
        "blood": _number(rows["bleeding_fraction"].iat[key]),
    }


def _number(value: float) -> float | None:
    return None if np.isnan(value) else round(float(value), 3)


def _pictures(
    input: Path, found: list[dict[str, Any]], segmenter: Segmenter, estimator: DepthEstimator
) -> Iterator[tuple[dict[str, Any], str, str]]:
    """An event, which picture of it this is, and the picture."""
    uses = defaultdict(list)
    for event in found:
        for offset in (0, *NEIGHBOURS):
            if event["key"] + offset >= 0:
                uses[event["key"] + offset].append((event, offset))
    frames = zip(sorted(uses), iter_frames(input, uses.__contains__), strict=False)
    for number, frame in tqdm(frames, "Pictures", len(uses), delay=2, leave=False, disable=None):
        if (image := frame.image) is None:
            continue
        for event, offset in uses[number]:
            if offset:
                yield event, f"{offset:+d}", _jpeg(image, SMALL)
                continue
            yield event, "frame", _jpeg(image, LARGE)
            yield event, "mask", _jpeg(overlay(image, segmenter(image).mask), LARGE)
            yield event, "depth", _jpeg(nearness(estimator(image)), LARGE)


def _jpeg(pixels: np.ndarray, side: int) -> str:
    (picture := Image.fromarray(pixels)).thumbnail((side, side))
    picture.save(buffer := io.BytesIO(), "JPEG", quality=85)
    return f"data:image/jpeg;base64,{base64.b64encode(buffer.getvalue()).decode()}"
