"""Any folder of images with masks, or with the labels of an annotation tool."""

from pathlib import Path

import pandas as pd
from tqdm import tqdm

from capsulelib.data import labels, names, sources
from capsulelib.data.frames import check_single
from capsulelib.data.images import image_shape
from capsulelib.data.masks import Census, Label, Legend, read_runs
from capsulelib.data.pairs import HOW, NoMasks, is_mask, pair
from capsulelib.data.paths import below, find_files, is_image, name_of
from capsulelib.data.runs import Runs
from capsulelib.errors import CapsuleError, note, some

__all__ = ["HOW", "NoMasks", "is_mask", "is_set", "read"]


def is_set(path: Path) -> bool:
    """Whether `read` takes it: a folder, or a COCO or CVAT file in one."""
    return path.is_dir() or (path.is_file() and path.suffix.lower() in (".json", ".xml"))


def read(root: Path, label: Label = None, quiet: bool = False) -> pd.DataFrame:
    """One row an image: `frame`, `image`, `mask`, `bleeding`, `source`, and any `given`.

    An image with no mask, or an empty one, is healthy. `label` chooses the lesion among the
    masks' labels. `runs` holds a mask's labels, and `legend` says which of them mark the lesion.
    Unless `quiet`, it says what it paired.
    """
    root, only = Path(root), []
    if root.is_file():
        above = sources.is_folder_of(sources.MASKS, root.parent.name)
        root, only = root.parents[1] if above else root.parent, [root]
    files = find_files(root)
    tool, annotations = "", list[labels.Annotation]()
    pictures = (path for path in files if is_image(path) or path.suffix.lower() == ".npy")
    if only or not any(is_mask(below(root, p)) or not is_image(p) for p in pictures):
        tool, annotations = labels.find(root, only or files)
    if only and not tool:
        raise CapsuleError(f"{only[0]} holds neither COCO nor CVAT labels.")
    pairs, found, legend = (
        _drawn(root, files, tool, annotations, label, quiet)
        if tool
        else _painted(root, files, label, quiet)
    )
    table = sources.describe(root, list(pairs))
    present = [set(runs.labels.tolist()) if runs else set() for runs in found]
    used = [not each.isdisjoint(legend.marked + legend.ignored) for each in present]
    masks = [mask if kept else None for mask, kept in zip(pairs.values(), used, strict=True)]
    table.insert(2, "mask", pd.Series(masks, dtype=object))
    table.insert(3, "bleeding", [not each.isdisjoint(legend.marked) for each in present])
    if not quiet:
        count = f"{table['bleeding'].sum():,} frames have"
        note(f"{count} a lesion." if tool else f"In the masks, {legend}: {count} one.")
    return table.assign(legend=[legend] * len(table), runs=found)


Found = tuple[dict[Path, Path | None], list[Runs | None], Legend]


def _painted(root: Path, files: list[Path], label: Label, quiet: bool) -> Found:
    census, (pairs, others) = Census(), pair(root, files)
    found: list[Runs | None] = []
    check_single(image for image, mask in pairs.items() if not mask)
    for image, mask in tqdm(pairs.items(), "Reading masks", delay=2, leave=False):
        runs = census.add(*read_runs(mask)) if mask else None
        if runs and runs.shape != (shape := image_shape(image, single=True)):
            raise CapsuleError(f"{mask} has the shape {runs.shape}, but {image} has {shape}.")
        found.append(runs)
    legend = census.legend(label, f"the masks in {root}")
    if not census.pixels.keys() >= set(legend.marked):
        raise CapsuleError(f"--label {label} is not in the masks of {root}. They have {census}.")
    if not quiet:
        _report(root, pairs, others)
    return pairs, found, legend


def _drawn(
    root: Path,
    files: list[Path],
    tool: str,
    annotations: list[labels.Annotation],
    label: Label,
    quiet: bool,
) -> Found:
    """COCO and CVAT list all frames of a set. YOLO and LabelMe may give a healthy one no file."""
    images = list(filter(is_image, files))
    frames = [name_of(below(root, image)) for image in images]
    owners = names.match([each.names for each in annotations], frames, root)
    listing, matched = tool in ("COCO", "CVAT"), set(owners.values())
    if lost := [a for i, a in enumerate(annotations) if i not in matched and (listing or a.shapes)]:
        raise CapsuleError(
            f"The {tool} labels in {root} name {len(lost):,} frame(s) that match no image there, "
            f"or several: {some([each.names[-1] for each in lost])}."
        )
    chosen = labels.choose(annotations, label, root)
    pairs: dict[Path, Path | None] = {}
    found: list[Runs | None] = []
    for i, image in enumerate(tqdm(images, "Drawing labels", delay=2, leave=False)):
        if i in owners or not listing:
            own, size = annotations[owners[i]] if i in owners else None, image_shape(image, True)
            pairs[image] = own.file if own else None
            found.append(labels.draw(own, chosen, size) if own else None)
    if not quiet:
        if alone := [frame for i, frame in enumerate(frames) if i not in owners]:
            fate = "left out" if listing else "taken as healthy"
            note(f"Not in the {tool} labels, and so {fate}: {some(alone)}.")
        labels.report(f"{tool} labels", annotations, chosen)
    ignores = any(runs and runs.labels.min() < 0 for runs in found)
    return pairs, found, labels.LEGEND if ignores else Legend(labels.LEGEND.marked)


def _report(root: Path, pairs: dict[Path, Path | None], others: list[Path]) -> None:
    def name(path: Path) -> str:
        return name_of(below(root, path))

    paired = [f"{name(image)} with {name(mask)}" for image, mask in pairs.items() if mask]
    note(f"Paired {len(paired):,} of {len(pairs):,} images with masks: {some(paired, 2)}.")
    if alone := [name(image) for image, mask in pairs.items() if not mask]:
        note(f"With no mask, and so taken as healthy: {some(alone)}.")
    if skipped := [name(path) for path in others if name(path).lower() != "groups.csv"]:
        note(f"Skipped what is no image or mask: {some(skipped)}.")
