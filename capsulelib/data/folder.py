"""Any folder of images with masks."""

from pathlib import Path

import pandas as pd
from tqdm import tqdm

from capsulelib.data import sources
from capsulelib.data.frames import check_single
from capsulelib.data.images import image_shape
from capsulelib.data.masks import Census, Label, read_labels
from capsulelib.data.pairs import HOW, is_mask, pair
from capsulelib.data.paths import name_of
from capsulelib.errors import CapsuleError, note, some

__all__ = ["HOW", "is_mask", "read"]


def read(root: Path, label: Label = None, quiet: bool = False) -> pd.DataFrame:
    """One row an image: `frame`, `image`, `mask`, `bleeding`, `source`, `legend`, and any `given`.

    An image with no mask, or an empty one, is healthy. `label` chooses the lesion among the
    masks' labels, and `legend` reads a mask accordingly. Unless `quiet`, it says what it paired.
    """
    root, census = Path(root), Census()
    pairs, others = pair(root)
    check_single(pairs)
    found = []
    for image, mask in tqdm(pairs.items(), "Reading masks", delay=2, leave=False):
        labels, numbers = read_labels(mask) if mask else (None, {})
        if labels is not None and labels.shape != (shape := image_shape(image)):
            raise CapsuleError(f"{mask} has the shape {labels.shape}, but {image} has {shape}.")
        found.append(set() if labels is None else census.add(labels, numbers))
    legend = census.legend(label, f"the masks in {root}")
    if not census.pixels.keys() >= set(legend.marked):
        raise CapsuleError(f"--label {label} is not in the masks of {root}. They have {census}.")
    table = sources.describe(root, list(pairs))
    used = [not each.isdisjoint(legend.marked + legend.ignored) for each in found]
    masks = [mask if kept else None for mask, kept in zip(pairs.values(), used, strict=True)]
    table.insert(2, "mask", pd.Series(masks, dtype=object))
    table.insert(3, "bleeding", [not each.isdisjoint(legend.marked) for each in found])
    if not quiet:
        _report(root, pairs, others)
        note(f"In the masks, {legend}: {table['bleeding'].sum():,} frames have one.")
    return table.assign(legend=[legend] * len(table))


def _report(root: Path, pairs: dict[Path, Path | None], others: list[Path]) -> None:
    def name(path: Path) -> str:
        return name_of(path.relative_to(root))

    paired = [f"{name(image)} with {name(mask)}" for image, mask in pairs.items() if mask]
    note(f"Paired {len(paired):,} of {len(pairs):,} images with masks: {some(paired, 2)}.")
    if alone := [name(image) for image, mask in pairs.items() if not mask]:
        note(f"With no mask, and so taken as healthy: {some(alone)}.")
    if skipped := [name(path) for path in others if name(path).lower() != "groups.csv"]:
        note(f"Skipped what is no image or mask: {some(skipped)}.")
