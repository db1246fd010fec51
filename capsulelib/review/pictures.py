"""A second look at the few frames that the report shows."""

import base64
import io
from collections.abc import Collection
from itertools import islice
from typing import Any

import cv2
import numpy as np
import pandas as pd
from PIL import Image
from tqdm import tqdm

from capsulelib.data.frames import Frame, Recording, batches
from capsulelib.data.surround import lit
from capsulelib.data.view import View
from capsulelib.models.findings import BOX
from capsulelib.pipeline.threads import flat_map
from capsulelib.tasks.bleeding.segment import Segmenter
from capsulelib.tasks.depth.estimate import DepthEstimator

SIDE = 512  # pixels, at most
COARSE, STROKE = 96, 5  # a grid, and the cells of it that no letter's stroke fills

# Its `size` and `image`; perhaps `depth`, and the SVG paths `mask` and `box`.
Picture = dict[str, Any]


def take(
    recording: Recording,
    rows: pd.DataFrame,
    keys: Collection[int],
    segmenter: Segmenter,
    estimator: DepthEstimator,
) -> dict[int, Picture]:
    """A picture for each of `rows`, by row number. Those of `keys` have their depth too."""
    by_name = {row["frame"]: row for row in rows.assign(row=rows.index).to_dict("records")}

    def draw(image: np.ndarray, row: dict) -> Picture:
        frame = View(image)
        shown = cv2.copyTo(frame.picture, field_of_view(frame.picture))
        picture = {"size": shown.shape[1::-1], "image": _jpeg(shown, 80)}
        if row["bleeding_fraction"] > 0:
            picture["mask"] = _outline(segmenter(frame).mask[frame.window])
        if row["anomaly"] and "left" in row:
            y, x = (part.start for part in frame.window)
            left, top, right, bottom = np.subtract([row[side] for side in BOX], [x, y, x, y])
            picture["box"] = f"M{left:.0f} {top:.0f}H{right:.0f}V{bottom:.0f}H{left:.0f}Z"
        if row["row"] in keys:
            nearness = np.nan_to_num(255 / estimator(frame)[frame.window]).clip(0, 255)
            picture["depth"] = _jpeg(nearness.astype(np.uint8) * lit(shown), 60)
        return picture

    def draw_all(batch: list[Frame]) -> list[tuple[int, Picture]]:
        read = ((frame.image, by_name[frame.name]) for frame in batch if not frame.error)
        return [(row["row"], draw(image, row)) for image, row in read]

    frames = islice(recording.frames(set(rows.index).__contains__), len(rows))
    bar = tqdm(frames, "Pictures", len(rows), False, delay=2, disable=None)
    return dict(flat_map(draw_all, batches(bar), None))


def field_of_view(picture: np.ndarray) -> np.ndarray:
    """1 within the hull of the large lit parts. Text in the corners, however little, is outside."""
    grid = cv2.resize(picture, (COARSE, COARSE), interpolation=cv2.INTER_NEAREST_EXACT)
    stroke = np.ones((STROKE, STROKE), np.uint8)
    solid = cv2.morphologyEx(lit(grid).view(np.uint8), cv2.MORPH_OPEN, stroke, borderValue=0)
    parts, _ = cv2.findContours(solid, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    areas = np.array([cv2.contourArea(part) for part in parts])
    if large := [part for part, area in zip(parts, areas, strict=True) if area > areas.max() / 16]:
        solid = cv2.fillConvexPoly(np.zeros_like(solid), cv2.convexHull(np.vstack(large)), 255)
    return (cv2.resize(solid, picture.shape[1::-1]) > 127).view(np.uint8)


def _outline(mask: np.ndarray) -> str:
    edges, _ = cv2.findContours(mask.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    corners = (cv2.approxPolyDP(edge, 0.8, True).ravel() for edge in edges)
    return "".join(f"M{' '.join(map(str, each))}Z" for each in corners)


def _jpeg(pixels: np.ndarray, quality: int) -> str:
    picture = Image.fromarray(pixels)
    picture.thumbnail((SIDE, SIDE))
    picture.save(buffer := io.BytesIO(), "JPEG", quality=quality)
    return f"data:image/jpeg;base64,{base64.b64encode(buffer.getvalue()).decode()}"
