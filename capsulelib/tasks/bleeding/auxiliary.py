"""Auxiliary training frames from Kvasir-Capsule and SEE-AI, which have many patients but no masks.

Their masks are made here by rule, from the publishers' classes and boxes. None is scored on.
"""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter

from capsulelib.data import kvasir, seeai
from capsulelib.data.paths import has_files
from capsulelib.data.splits import thin

# WCEBleedGen's sources b3 and b4 come from these videos, and the second is the recording.
BLEEDING_VIDEOS = ("04a78ef00c5245e0", "d369e4f163df4aba")
PER_SOURCE = 100
NONE = pd.DataFrame(columns=["frame", "image", "source", "kind"])


def find(data_dir: Path, only: pd.DataFrame | None = None) -> pd.DataFrame:
    """The frames at hand. `kind` is "normal", "reddest" (a bleed) or "boxed" (an angiectasia)."""
    parts = []
    if has_files(root := data_dir / "kvasir-capsule"):
        rows = kvasir.read(root)
        benchmark = kvasir.depth_benchmark()["frame"]
        rows = rows[~rows["video"].isin(BLEEDING_VIDEOS) & ~rows["frame"].isin(benchmark)]
        rows = rows.assign(source="kvasir-capsule/" + rows["video"])
        boxes = kvasir.boxes(root).query("label == 'angiectasia'").drop_duplicates("frame")
        parts.append(rows[rows["label"] == kvasir.NORMAL].assign(kind="normal"))
        parts.append(rows.merge(boxes, on=["frame", "label"]).assign(kind="boxed"))
    if has_files(root := data_dir / "see-ai"):
        rows = seeai.read(root)
        rows = rows.assign(source="see-ai/" + rows["block"].astype(str))
        parts.append(rows[rows["label"] == "normal"].assign(kind="normal"))
        parts.append(rows[rows["label"] == "bleeding"].assign(kind="reddest"))
    if only is not None:
        parts = [part[part["frame"].isin(only["frame"])] for part in parts]
    thinned = [thin(part, PER_SOURCE) for part in parts]
    return pd.concat(thinned, ignore_index=True) if parts else NONE


def mask(row: Any, image: np.ndarray) -> np.ndarray:
    """The mask of a row from `itertuples`, and of its frame."""
    if row.kind == "reddest":
        return reddest(image)
    if row.kind == "boxed":
        y, x = (np.linspace(0, 1, side) for side in image.shape[:2])
        x = (2 * x - row.left - row.right) / max(row.right - row.left, 1e-3)
        y = (2 * y - row.top - row.bottom) / max(row.bottom - row.top, 1e-3)
        return np.hypot(x[None], y[:, None]) < 0.8  # the boxes leave a margin
    return np.zeros(image.shape[:2], bool)


def redness(rgb: np.ndarray) -> np.ndarray:
    return np.log((rgb[..., 0] + 8.0) / (rgb[..., 1] + 8.0))


def reddest(image: np.ndarray) -> np.ndarray:
    """The reddest part of a frame that is known to bleed. Empty if no part is clearly red."""
    lit = image[..., 0] > 30
    red = redness(gaussian_filter(image.astype(np.float32), len(image) / 48, axes=(0, 1)))
    usual, peak = np.quantile(red[lit], [0.25, 0.995]) if lit.any() else (0, 0)
    return lit & (red > min(1.0, usual + 0.6 * (peak - usual))) & (peak > 0.75)
