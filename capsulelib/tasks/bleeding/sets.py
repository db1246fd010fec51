"""The frames of an experiment: a split data set, and frames borrowed from other sets."""

from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from capsulelib.data import folder, kid2, phantom, splits, view, wcebleedgen
from capsulelib.data.images import read_image, read_mask
from capsulelib.data.paths import has_files
from capsulelib.errors import CapsuleError
from capsulelib.experiment import results
from capsulelib.tasks.bleeding import auxiliary

SIDE = 96  # frames are kept larger than a model's input, so that turning them blurs little
READERS = {"wcebleedgen": wcebleedgen.read, "kid2": kid2.read}


@dataclass(frozen=True)
class Dataset:
    name: str
    table: pd.DataFrame  # frame, image, mask, bleeding, source, fold, test
    borrowed: pd.DataFrame  # as `auxiliary.find` gives them; only ever trained on

    @cached_property
    def pixels(self) -> np.ndarray:
        """uint8 (frames, SIDE, SIDE, RGB + mask): the rows of `table`, then those of `borrowed`."""
        own = len(self.table)
        pixels = np.zeros((own + len(self.borrowed), SIDE, SIDE, 4), np.uint8)
        rows = chain(self.table.itertuples(), self.borrowed.itertuples())
        for i, row in enumerate(tqdm(rows, "Reading frames", len(pixels), leave=False)):
            image, mask = read_pair(row) if i < own else auxiliary.read_pair(row)
            pixels[i, ..., :3] = view.shrink(image, SIDE)
            if mask.any():
                pixels[i, ..., 3] = view.shrink(image, SIDE, mask.astype(np.uint8) * 255)
        return pixels

    @cached_property
    def digest(self) -> str:
        """Changes with the split and with any file, so that runs on other data never mix."""
        split = self.table[["frame", "source", "fold", "test"]].to_json()
        files = [*self.table["image"], *self.table["mask"].dropna(), *self.borrowed["image"]]
        return results.digest(split, files)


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
        name = "wcebleedgen" if has_files(data_dir / "wcebleedgen") else "phantom"
    if name in READERS:
        table = READERS[name](data_dir / name)
    elif name == "phantom":
        table, borrow = folder.read(phantom.write(out_dir / name, 10, 5, size=SIDE)), False
    elif (root := Path(name).expanduser().resolve()).is_dir():
        name, table = root.name, folder.read(root)
    else:
        raise CapsuleError(f"dataset is auto, phantom, wcebleedgen, kid2 or a folder, not {name!r}")
    borrowed = auxiliary.find(data_dir) if borrow else auxiliary.NONE
    return Dataset(name, splits.assign_folds(table), borrowed)
