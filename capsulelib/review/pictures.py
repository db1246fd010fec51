"""A second look at the few frames that the report shows."""

import base64
import io
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image
from tqdm import tqdm

from capsulelib.data.frames import Frame, batches, iter_frames
from capsulelib.figures.colours import MARK, nearness
from capsulelib.pipeline.analysis import BOX
from capsulelib.pipeline.folder import ahead, default_threads
from capsulelib.tasks.bleeding.segment import Segmenter
from capsulelib.tasks.depth.estimate import DepthEstimator

SIDE = 512  # pixels, at most

Picture = dict[str, Any]  # `image`, and perhaps `mask` and `depth`, as data URLs; perhaps a `box`


def take(
    input: Path,
    rows: pd.DataFrame,
    keys: Collection[int],
    segmenter: Segmenter,
    estimator: DepthEstimator,
) -> dict[int, Picture]:
    """A picture for each of `rows`, by row number. Those of `keys` have their depth too."""
    by_name = {row["frame"]: row for row in rows.assign(row=rows.index).to_dict("records")}

    def draw(batch: list[Frame]) -> dict[int, Picture]:
        return {
            row["row"]: _picture(frame.image, row, segmenter, estimator, row["row"] in keys)
            for frame in batch
            if frame.image is not None and (row := by_name.get(frame.name))
        }

    wanted, threads = set(rows.index), default_threads()
    frames = (
        frame for _, frame in zip(wanted, iter_frames(input, wanted.__contains__), strict=False)
    )
    progress = partial(tqdm, desc="Pictures", delay=2, leave=False, disable=None)
    with ThreadPoolExecutor(threads) as pool:
        jobs = (pool.submit(draw, batch) for batch in batches(progress(frames, total=len(wanted))))
        return {row: picture for part in ahead(jobs, threads) for row, picture in part.items()}


def _picture(
    image: np.ndarray, row: dict, segmenter: Segmenter, estimator: DepthEstimator, deep: bool
) -> Picture:
    picture: Picture = {"image": _url(Image.fromarray(image), "JPEG", quality=80)}
    if row["bleeding_fraction"] > 0:
        mask = Image.fromarray(segmenter(image).mask.view(np.uint8))
        mask.putpalette([0, 0, 0, *MARK.tolist()])
        picture["mask"] = _url(mask, "PNG", transparency=0)
    if deep:
        picture["depth"] = _url(Image.fromarray(nearness(estimator(image))), "JPEG", quality=60)
    box = np.array([row.get(side, np.nan) for side in BOX])
    if np.isfinite(box).all():
        left, top, right, bottom = 100 * box / np.tile(image.shape[1::-1], 2)
        picture["box"] = f"{top:.1f}% {100 - right:.1f}% {100 - bottom:.1f}% {left:.1f}%"  # inset
    return picture


def _url(picture: Image.Image, kind: str, **options: int) -> str:
    picture.thumbnail((SIDE, SIDE))
    picture.save(buffer := io.BytesIO(), kind, **options)
    return f"data:image/{kind.lower()};base64,{base64.b64encode(buffer.getvalue()).decode()}"
