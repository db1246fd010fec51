"""The pictures of the report. A video's are drawn as it is analysed, so it is decoded once."""

import base64
import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
import simplejpeg
from tqdm import tqdm

from capsulelib.data.frames import Frame, Recording, batches
from capsulelib.data.view import View
from capsulelib.models.findings import BOX
from capsulelib.pipeline import drawing
from capsulelib.pipeline.scratch import Scratch
from capsulelib.pipeline.threads import flat_map
from capsulelib.tasks.bleeding.segment import Segmenter
from capsulelib.tasks.depth.estimate import DepthEstimator

SIDE = 512  # pixels, at most
JPEG = "data:image/jpeg;base64,"

# Its `image`; perhaps its `depth`, and the SVG paths `mask` and `box` in a space of its `size`.
Picture = dict[str, Any]


def draw(frame: Frame, view: View, mask: np.ndarray | None, row: Mapping[str, Any]) -> bytes:
    """A frame's `Picture`, as JSON."""
    original = frame.original() if frame.original and frame.scale > 1 else None
    shown = drawing.picture(view, SIDE, original)
    picture: Picture = {"size": view.picture.shape[1::-1], "image": _address(shown, 80)}
    if mask is not None:
        edges = drawing.outlines(mask[view.window])
        picture["mask"] = "".join(f"M{' '.join(map(str, edge.ravel()))}Z" for edge in edges)
    if row["anomaly"] and "left" in row:
        y, x = (part.start for part in view.window)
        box = np.array([row[side] for side in BOX]) / frame.scale
        left, top, right, bottom = box - [x, y, x, y]
        picture["box"] = f"M{left:.0f} {top:.0f}H{right:.0f}V{bottom:.0f}H{left:.0f}Z"
    return json.dumps(picture).encode()


@dataclass(frozen=True)
class Source:
    """The pictures that were kept in `scratch`, and what is needed to draw any other."""

    recording: Recording
    scratch: Scratch
    side: int | None  # to which the decoder scaled the frames
    segmenter: Segmenter
    estimator: DepthEstimator

    def take(self, rows: pd.DataFrame, keys: Collection[int]) -> dict[int, Picture]:
        """A picture for each of `rows`, by their index. Those of `keys` have their depth too."""
        by_number = {row["original"]: row for row in rows.to_dict("records")}
        drawn = {n: self.scratch.get(row["original_name"]) for n, row in by_number.items()}
        drawn |= self._again({n: row for n, row in by_number.items() if not drawn[n]})
        contents = {index: drawn[number] for index, number in rows["original"].items()}
        taken: dict = {index: json.loads(each) for index, each in contents.items() if each}
        for key in taken.keys() & keys:
            taken[key]["depth"] = self._depth(taken[key]["image"])
        return taken

    def _again(self, rows: dict[int, Any]) -> dict[int, bytes]:
        """Read frames again: those of files, and those of a video from before a run resumed."""
        by_name = {row["original_name"]: row for row in rows.values()}

        def draw_all(batch: list[Frame]) -> list[tuple[int, bytes]]:
            found = []
            for frame in batch:
                if frame.image is not None:
                    row = by_name[frame.name]
                    view = View(frame.image)
                    mask = self.segmenter(view).mask if row["bleeding_fraction"] > 0 else None
                    found.append((row["original"], draw(frame, view, mask, row)))
            return found

        if not rows:
            return {}
        frames = islice(self.recording.frames(rows.__contains__, self.side), len(rows))
        bar = tqdm(frames, "Pictures", len(rows), False, delay=2, disable=None)
        return dict(flat_map(draw_all, batches(bar), None))

    def _depth(self, address: str) -> str:
        shown = simplejpeg.decode_jpeg(base64.b64decode(address.removeprefix(JPEG)))
        return _address(drawing.nearness(self.estimator(shown), shown), 60)


def _address(pixels: np.ndarray, quality: int) -> str:
    return JPEG + base64.b64encode(drawing.jpeg(pixels, quality)).decode()
