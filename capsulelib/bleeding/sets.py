"""The frames of an experiment: a split data set, and healthy frames borrowed from others."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from capsulelib.data import folder, kid2, kvasir, phantom, seeai, splits, view, wcebleedgen
from capsulelib.data.images import read_image, read_mask
from capsulelib.data.paths import find_images
from capsulelib.errors import CapsuleError

SIDE = 96  # frames are kept larger than a model's input, so that turning them blurs little
BORROWED_PER_SOURCE = 60
# WCEBleedGen's sources b3 and b4 come from these videos, and the second is the recording.
BLEEDING_VIDEOS = ("04a78ef00c5245e0", "d369e4f163df4aba")
READERS = {"wcebleedgen": wcebleedgen.read, "kid2": kid2.read}


@dataclass(frozen=True)
class Dataset:
    name: str
    table: pd.DataFrame  # frame, image, mask, bleeding, source, fold, test
    borrowed: pd.DataFrame  # frame, image, source: healthy, and only ever trained on

    @cached_property
    def pixels(self) -> np.ndarray:
        """uint8 (frames, SIDE, SIDE, RGB + mask): the rows of `table`, then those of `borrowed`."""
        rows = pd.concat([self.table, self.borrowed.assign(bleeding=False)])
        pixels = np.zeros((len(rows), SIDE, SIDE, 4), np.uint8)
        for out, row in zip(pixels, tqdm(rows.itertuples(), "Reading", len(rows)), strict=True):
            image, mask = read_pair(row)
            out[..., :3] = view.shrink(image, SIDE)
            if row.bleeding:
                out[..., 3] = view.shrink(image, SIDE, mask.astype(np.uint8) * 255)
        return pixels

    @cached_property
    def digest(self) -> str:
        """Changes with the split and with any file, so that runs on other data never mix."""
        split = self.table[["frame", "source", "fold", "test"]].to_json()
        digest = hashlib.sha256(split.encode())
        for path in [*self.table["image"], *self.table["mask"].dropna(), *self.borrowed["image"]]:
            digest.update(path.read_bytes())
        return digest.hexdigest()[:10]


def read_pair(row: Any) -> tuple[np.ndarray, np.ndarray]:
    """The frame and the mask of a row from `itertuples`. A healthy frame's mask is empty."""
    image = read_image(row.image)
    if not row.bleeding:
        return image, np.zeros(image.shape[:2], bool)
    mask = read_mask(row.mask)
    if mask.shape != image.shape[:2]:
        raise CapsuleError(f"{row.mask} has the shape {mask.shape}, but its frame {image.shape}")
    return image, mask


def load(name: str, data_dir: Path, out_dir: Path, borrow: bool = True) -> Dataset:
    """`name` is "wcebleedgen", "kid2", "phantom", a folder of images with masks, or "auto".

    "auto" is WCEBleedGen where it is present, and else the phantom, rendered into `out_dir`.
    """
    if name == "auto":
        name = "wcebleedgen" if (data_dir / "wcebleedgen").is_dir() else "phantom"
    if name in READERS:
        table = READERS[name](data_dir / name)
    elif name == "phantom":
        table, borrow = folder.read(phantom.write(out_dir / name, 10, 5, size=SIDE)), False
    elif (root := Path(name).expanduser().resolve()).is_dir():
        name, table = root.name, folder.read(root)
    else:
        raise CapsuleError(f"dataset is auto, phantom, wcebleedgen, kid2 or a folder, not {name!r}")
    borrowed = healthy(data_dir) if borrow else pd.DataFrame(columns=["frame", "image", "source"])
    return Dataset(name, splits.assign_folds(table), borrowed)


def healthy(data_dir: Path) -> pd.DataFrame:
    """Normal frames of Kvasir-Capsule and SEE-AI, as far as they are present, evenly thinned."""
    parts = [pd.DataFrame(columns=["frame", "image", "source"])]
    if (root := data_dir / "kvasir-capsule").is_dir():
        rows = kvasir.read(root)
        benchmark = [path.name for path in find_images(data_dir / "depth-benchmark")]
        barred = rows["video"].isin(BLEEDING_VIDEOS) | rows["frame"].isin(benchmark)
        rows = rows[(rows["label"] == kvasir.NORMAL) & ~barred]
        parts.append(rows.assign(source="kvasir-capsule/" + rows["video"]))
    if (root := data_dir / "see-ai").is_dir():
        rows = seeai.read(root).query("label == 'normal'")
        parts.append(rows.assign(source="see-ai/" + rows["block"].astype(str)))
    rows = pd.concat(parts, join="inner", ignore_index=True)
    return thin(rows, BORROWED_PER_SOURCE).reset_index(drop=True)


def thin(rows: pd.DataFrame, most: int) -> pd.DataFrame:
    """At most `most` rows of each source, evenly spaced."""
    sources = rows.groupby("source")["frame"]
    return rows[sources.cumcount() * most % sources.transform("size") < most]
