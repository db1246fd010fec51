"""The frames of an experiment: a split data set, and auxiliary frames from other sets."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from tqdm import tqdm

from capsulelib.data import datasets, kid2, leaks, phantom, split_file, splits, view, wcebleedgen
from capsulelib.data.images import read_image
from capsulelib.data.masks import Label
from capsulelib.data.paths import has_files
from capsulelib.errors import CapsuleError
from capsulelib.tasks.bleeding import auxiliary

SIDE = 96  # frames are kept larger than a model's input, so that turning them blurs little
READERS = {"wcebleedgen": wcebleedgen.read, "kid2": kid2.read}
NAMES = (*READERS, "phantom", "auto")


@dataclass(frozen=True)
class Dataset:
    name: str
    table: pd.DataFrame  # frame, image, mask, bleeding, source, fold, test; and a user's part
    auxiliary: pd.DataFrame  # as `auxiliary.find` gives them

    @cached_property
    def pixels(self) -> np.ndarray:
        """uint8 (frames, SIDE, SIDE, RGB + mask + ignored): `table`, then `auxiliary`."""
        own, others = len(self.table), self.auxiliary.itertuples()
        pixels = np.zeros((own + len(self.auxiliary), SIDE, SIDE, 5), np.uint8)
        for i, row in enumerate(tqdm([*self.table.itertuples(), *others], "Reading", leave=False)):
            image = read_image(row.image)
            maps = datasets.truth(row) if i < own else (auxiliary.mask(row, image), None)
            pixels[i] = stacked(image, *maps, SIDE)
        return pixels

    @property
    def folds(self) -> int:
        """Five, unless there are fewer sources or the user's own test folder."""
        return int(self.table["fold"].max()) + 1

    @cached_property
    def frames(self) -> pd.DataFrame:
        """Every frame that a run reads, with the `part` that it plays."""
        own = self.table
        fold = "fold " + own["fold"].astype(str) + np.where(own["test"], ", test", "")
        others = self.auxiliary.assign(part="auxiliary", mask="")
        both = pd.concat([own.assign(part=own.get("part", fold)), others], ignore_index=True)
        columns = ["frame", "part", "source", "legend", "image", "mask"]
        return both.filter(columns).fillna({"mask": ""})


def stacked(
    image: np.ndarray, mask: np.ndarray, ignored: np.ndarray | None, side: int
) -> np.ndarray:
    """A frame, its mask and its ignored pixels, as uint8 (side, side, 5)."""
    pixels = np.zeros((side, side, 5), np.uint8)
    pixels[..., :3] = view.shrink(image, side)
    for channel, layer in ((3, mask), (4, ignored)):
        if layer is not None and layer.any():
            pixels[..., channel] = view.shrink(image, side, layer * np.uint8(255))
    return pixels


def load(
    name: str,
    data_dir: Path,
    out_dir: Path,
    borrow: bool = True,
    only: pd.DataFrame | None = None,
    label: Label = None,
    split: str | Path | None = None,
) -> Dataset:
    """`name` is "wcebleedgen", "kid2", "phantom", a user's images with masks, or "auto".

    "auto" is WCEBleedGen where it is present, and else the phantom, rendered into `out_dir`.
    `only` lists the frames to keep. `label` chooses the lesion in a user's masks.
    `split` is a CSV file that replaces our split.
    """
    own, (name, table) = name not in NAMES, read(name, data_dir, out_dir, label)
    table = splits.assign_folds(split_file.folds(table, split) if split else table)
    if own:
        by_source = splits.overlap(table, "fold", "source").empty
        sides = "fold " + table["fold"].astype(str)
        sides = sides if by_source else table["test"].map({True: "test", False: "training"})
        leaks.report(table, table.get("part", sides))
    if only is not None:
        table = table[table["frame"].isin(only["frame"])].reset_index(drop=True)
    borrow &= own or name != "phantom"
    return Dataset(name, table, auxiliary.find(data_dir, only) if borrow else auxiliary.NONE)


def read(name: str, data_dir: Path, out_dir: Path, label: Label = None) -> tuple[str, pd.DataFrame]:
    """A set's name and its frames, before they are split."""
    if name not in NAMES:
        return datasets.name(name), datasets.read(name, "masks", label)
    if name == "auto":
        name = "wcebleedgen" if has_files(data_dir / "wcebleedgen") else "phantom"
    if label not in (None, ""):
        raise CapsuleError(f"--label is for a folder of your own, and {name} has one class.")
    if name in READERS:
        return name, READERS[name](data_dir / name)
    return name, datasets.read(phantom.write(out_dir / name, 10, 5, size=SIDE), "masks", quiet=True)
