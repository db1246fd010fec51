"""The frames of an experiment: a split data set, and auxiliary frames from other sets."""

from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from capsulelib.data import folder, kid2, leaks, phantom, split_file, splits, view, wcebleedgen
from capsulelib.data.images import read_image, read_mask
from capsulelib.data.masks import Label
from capsulelib.data.paths import has_files, name_of
from capsulelib.errors import CapsuleError
from capsulelib.tasks.bleeding import auxiliary

SIDE = 96  # frames are kept larger than a model's input, so that turning them blurs little
READERS = {"wcebleedgen": wcebleedgen.read, "kid2": kid2.read}
NAMES = (*READERS, "phantom", "auto")


@dataclass(frozen=True)
class Dataset:
    name: str
    table: pd.DataFrame  # frame, image, mask, bleeding, source, fold, test
    auxiliary: pd.DataFrame  # as `auxiliary.find` gives them

    @cached_property
    def pixels(self) -> np.ndarray:
        """uint8 (frames, SIDE, SIDE, RGB + mask): the rows of `table`, then of `auxiliary`."""
        own = len(self.table)
        pixels = np.zeros((own + len(self.auxiliary), SIDE, SIDE, 4), np.uint8)
        rows = chain(self.table.itertuples(), self.auxiliary.itertuples())
        for i, row in enumerate(tqdm(rows, "Reading frames", len(pixels), leave=False)):
            image, mask = read_pair(row) if i < own else auxiliary.read_pair(row)
            pixels[i, ..., :3] = view.shrink(image, SIDE)
            if mask.any():
                pixels[i, ..., 3] = view.shrink(image, SIDE, mask.astype(np.uint8) * 255)
        return pixels

    @cached_property
    def ignored(self) -> dict[int, np.ndarray]:
        """By row of `pixels`, bool (SIDE, SIDE), for the frames whose masks leave a part out."""
        parts = (read_ignored(row, SIDE) for row in self.table.itertuples())
        return {i: part for i, part in enumerate(parts) if part is not None}

    @property
    def folds(self) -> int:
        """Five, unless there are fewer sources or the user's own test folder."""
        return int(self.table["fold"].max()) + 1

    @cached_property
    def frames(self) -> pd.DataFrame:
        own = self.table.assign(part="fold " + self.table["fold"].astype(str))
        own["part"] += np.where(own["test"], ", test", "")
        own["part"] = own.get("given", own["part"])
        own["mask"] = own["mask"].fillna("")
        both = pd.concat([own, self.auxiliary.assign(part="auxiliary")], ignore_index=True)
        return both.filter(["frame", "part", "source", "legend", "image"]).assign(
            mask=[*own["mask"], *[""] * len(self.auxiliary)]
        )


def read_pair(row: Any) -> tuple[np.ndarray, np.ndarray]:
    """The frame and the mask of a row from `itertuples`. A healthy frame's mask is empty."""
    image = read_image(row.image)
    if not row.bleeding:
        return image, np.zeros(image.shape[:2], bool)
    mask = row.runs.where(row.legend.marked) if hasattr(row, "runs") else read_mask(row.mask)
    if mask.shape != image.shape[:2]:
        raise CapsuleError(f"{row.mask} has the shape {mask.shape}, but its frame {image.shape}")
    return image, mask


def read_ignored(row: Any, side: int | None = None) -> np.ndarray | None:
    """The pixels that no loss or score counts, if the row's mask can have any; at `side`."""
    if not (hasattr(row, "legend") and row.legend.ignored and row.mask):
        return None
    part = row.runs.where(row.legend.ignored)
    return view.shrink(read_image(row.image), side, part * np.uint8(255)) > 127 if side else part


def load(
    name: str,
    data_dir: Path,
    out_dir: Path,
    borrow: bool = True,
    only: pd.DataFrame | None = None,
    label: Label = None,
    split: str | Path | None = None,
) -> Dataset:
    """`name` is "wcebleedgen", "kid2", "phantom", a folder of images with masks, or "auto".

    "auto" is WCEBleedGen where it is present, and else the phantom, rendered into `out_dir`.
    `only` lists the frames to keep. `label` chooses the lesion in a folder's masks.
    `split` is a CSV file that replaces our split.
    """
    own, (name, table) = name not in NAMES, read(name, data_dir, out_dir, label)
    table = splits.assign_folds(split_file.folds(table, split) if split else table)
    if own:
        by_source = splits.overlap(table, "fold", "source").empty
        sides = "fold " + table["fold"].astype(str)
        sides = sides if by_source else table["test"].map({True: "test", False: "training"})
        leaks.report(table, table.get("given", sides))
    if only is not None:
        table = table[table["frame"].isin(only["frame"])].reset_index(drop=True)
    borrow &= own or name != "phantom"
    return Dataset(name, table, auxiliary.find(data_dir, only) if borrow else auxiliary.NONE)


def read(name: str, data_dir: Path, out_dir: Path, label: Label = None) -> tuple[str, pd.DataFrame]:
    """A set's name and its frames, before they are split."""
    if name == "auto":
        name = "wcebleedgen" if has_files(data_dir / "wcebleedgen") else "phantom"
    if label not in (None, "") and name in NAMES:
        raise CapsuleError(f"--label is for a folder of your own, and {name} has one class.")
    if name in READERS:
        return name, READERS[name](data_dir / name)
    if name == "phantom":
        return name, folder.read(phantom.write(out_dir / name, 10, 5, size=SIDE), quiet=True)
    if folder.is_set(root := Path(name).expanduser().resolve()):
        return name_of(root.name), folder.read(root, label)
    raise CapsuleError(f"dataset is auto, phantom, wcebleedgen, kid2 or a folder, not {name!r}")
