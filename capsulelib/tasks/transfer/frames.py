"""A table's frames as arrays, and the chance of each in a batch."""

from functools import cache, partial

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from tqdm import tqdm

from capsulelib.data import view
from capsulelib.data.files import digest
from capsulelib.data.images import read_image, read_mask
from capsulelib.experiment.cache import cached
from capsulelib.experiment.fingerprint import fingerprint
from capsulelib.experiment.runner import Run
from capsulelib.models import detectors
from capsulelib.models.detectors import DinoHead
from capsulelib.models.findings import CLASSES
from capsulelib.models.pretrained import Dino
from capsulelib.tasks.transfer.sets import SIDES

SHARES = {"see-ai": 0.75, "kvasir-capsule": 0.18, "wcebleedgen": 0.07}  # SEE-AI has most patients
CHUNK = 64


def pixels(rows: pd.DataFrame, side: int) -> np.ndarray:
    """uint8 (rows, side, side, 3)."""
    paths = tqdm(rows["image"], "Reading frames", delay=5, leave=False)
    return np.stack([view.shrink(read_image(path), side) for path in paths])


def outlines(rows: pd.DataFrame, boxes: pd.DataFrame, side: int) -> Tensor:
    """(rows, side, side) in 0..1: the mask, or an ellipse in each box. Zero where there is none."""
    found, line = torch.zeros(len(rows), side, side), torch.linspace(0, 2, side)
    for i, row in rows[rows["mask"] != ""].iterrows():
        mask = view.shrink(read_image(row["image"]), side, read_mask(row["mask"]) * np.uint8(255))
        found[i] = torch.from_numpy(mask) / 255
    boxed = rows[rows["anomaly"]].reset_index().merge(boxes[["frame", *SIDES]])
    for i, left, top, right, bottom in boxed[["index", *SIDES]].itertuples(index=False):
        x = (line - left - right) / max(right - left, 0.04)
        y = (line - top - bottom) / max(bottom - top, 0.04)
        found[i] = found[i].maximum(torch.hypot(x, y[:, None]) < 1)
    return found


def targets(rows: pd.DataFrame) -> Tensor:
    """(rows, outputs): the labels of `findings.OUTPUTS`, NaN where unknown."""
    return torch.tensor(rows[["anomaly", *CLASSES]].assign(unusable=0).to_numpy(np.float32))


def chances(rows: pd.DataFrame) -> Tensor:
    """Each set has its share, half of it lesions. Rare classes and short sources are drawn oftener.

    Most of SEE-AI's normal frames are in a few long blocks, and a model would learn those patients.
    """
    sizes = (
        rows.groupby(keys)["frame"].transform("size")
        for keys in (["set", "label"], ["source", "label"])
    )
    of_class, of_source = sizes
    weights = of_class.clip(lower=60).pow(-0.4).where(rows["anomaly"], 1 / of_source.clip(lower=40))
    weights /= weights.groupby([rows["set"], rows["anomaly"]]).transform("sum")
    return torch.tensor((weights * rows["set"].map(SHARES).fillna(1)).to_numpy())


def features(run: Run, rows: pd.DataFrame) -> dict[str, Tensor]:
    """What a DinoHead takes. All runs in `out_dir` share a cache, with a file for a few frames."""
    s, parts = run.settings, []
    real = s.budget != "smoke" or s.mode != "train"
    dino, code = cache(lambda: Dino(real, s.device)), fingerprint(detectors.patches, pixels, real)
    stretch = (rows["source"] != rows["source"].shift()).cumsum()
    chunks = rows.groupby([stretch, rows.groupby("source").cumcount() // CHUNK])

    def compute(chunk: pd.DataFrame) -> dict[str, np.ndarray]:
        return detectors.patches(dino(), pixels(chunk, DinoHead.SIDE))

    for _, chunk in tqdm(chunks, "DINOv2", delay=5, leave=False):
        path = s.out_dir / "transfer" / "features" / f"{digest(code, chunk['image'])}.cache"
        parts.append(cached(path, partial(compute, chunk)))
    return {k: torch.from_numpy(np.concatenate([part[k] for part in parts])) for k in parts[0]}
