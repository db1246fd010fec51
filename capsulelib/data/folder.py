"""A folder of images with masks, or with the labels of an annotation tool."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd
from tqdm import tqdm

from capsulelib.data import labels, names, pairs, sources
from capsulelib.data.images import image_shape
from capsulelib.data.masks import Census, Label, Legend, read_runs
from capsulelib.data.paths import below, find_files, name_of
from capsulelib.data.runs import Runs
from capsulelib.errors import CapsuleError, note, some

HOW = pairs.HOW


def read(root: Path, label: Label = None, quiet: bool = False) -> pd.DataFrame:
    """One row an image: `frame`, `image`, `source`, any `part`, and the columns of `with_runs`.

    `root` is the folder, or a COCO or CVAT file in it. An image with no mask, or an empty one, is
    healthy. `label` chooses the lesion among the labels. Unless `quiet`, it says what it paired.
    """
    only, root = [Path(root)] if Path(root).is_file() else [], root_of(Path(root))
    found = pairs.pictures(root, files := find_files(root))
    if only or not any(map(pairs.is_mask, found.values())):
        tool, annotations = labels.find(root, only or files)
        if tool and found:
            return _drawn(root, files, pairs.without_masks(found), tool, annotations, label, quiet)
        if only:
            raise CapsuleError(f"{only[0]} is no COCO or CVAT file beside images. {sources.TABLE}")
    paired = pairs.pair(root, files, found)
    rows = sources.describe(root, list(paired), files=files)
    rows["mask"] = pd.Series(paired.values(), dtype=object)
    if not quiet:
        both = [f"{found[image]} with {found[mask]}" for image, mask in paired.items() if mask]
        note(f"Paired {len(both):,} of {len(paired):,} images with masks: {some(both, 2)}.")
        if alone := [found[image] for image, mask in paired.items() if not mask]:
            note(f"With no mask, and so taken as healthy: {some(alone)}.")
        report_skipped(root, files, list(found))
    return with_masks(rows, label, root, quiet)


def root_of(path: Path) -> Path:
    """A folder, or the one that a label file is about."""
    if not path.is_file():
        return path
    path = path.absolute()
    return path.parents[1] if names.is_folder_of(names.MASKS, path.parent.name) else path.parent


def report_skipped(root: Path, files: Sequence[Path], used: Sequence[Path]) -> None:
    others = sorted(name_of(below(root, path)) for path in set(files) - set(used))
    if skipped := [name for name in others if name.lower() != "groups.csv"]:
        note(f"Skipped what is no frame: {some(skipped)}.")


def with_masks(rows: pd.DataFrame, label: Label, where: Path, quiet: bool) -> pd.DataFrame:
    """Read the files in the column `mask`, and judge together what marks the lesion."""
    found, census = read_masks(rows)
    legend = census.legend(label, f"the masks in {where}")
    if not census.pixels.keys() >= set(legend.marked):
        raise CapsuleError(f"--label {label} is not in the masks of {where}. They have {census}.")
    rows = with_runs(rows, found, legend)
    if not quiet:
        note(f"In the masks, {legend}: {rows['bleeding'].sum():,} frames have one.")
    return rows


def read_masks(rows: pd.DataFrame) -> tuple[list[Runs | None], Census]:
    census, found = Census(), list[Runs | None]()
    both = zip(rows["image"], rows["mask"], strict=True)
    for image, mask in tqdm(both, "Reading masks", len(rows), delay=2, leave=False):
        runs, shape = census.add(*read_runs(mask)) if mask else None, image_shape(image, True)
        if runs and runs.shape != shape:
            raise CapsuleError(f"{mask} has the shape {runs.shape}, but {image} has {shape}.")
        found.append(runs)
    return found, census


def with_runs(rows: pd.DataFrame, found: Sequence[Runs | None], legend: Legend) -> pd.DataFrame:
    """Add each mask's `runs`, their `legend`, and `bleeding`. An empty mask's file is dropped."""
    present = [set(runs.labels.tolist()) if runs else set() for runs in found]
    used = [not each.isdisjoint(legend.marked + legend.ignored) for each in present]
    masks = [mask if kept else None for mask, kept in zip(rows["mask"], used, strict=True)]
    return rows.assign(
        mask=pd.Series(masks, rows.index, object),
        bleeding=[not each.isdisjoint(legend.marked) for each in present],
        legend=legend,
        runs=found,
    )


def _drawn(
    root: Path,
    files: list[Path],
    images: list[Path],
    tool: str,
    annotations: list[labels.Annotation],
    label: Label,
    quiet: bool,
) -> pd.DataFrame:
    """COCO and CVAT list all frames of a set. YOLO and LabelMe may give a healthy one no file."""
    frames = [name_of(below(root, image)) for image in images]
    owners, listing = labels.match(annotations, frames, root), tool in ("COCO", "CVAT")
    unused = (annotations[i] for i in sorted(set(range(len(annotations))) - set(owners.values())))
    if lost := [each.names[-1] for each in unused if listing or each.shapes]:
        raise CapsuleError(
            f"The {tool} labels in {root} name {len(lost):,} frame(s) that match no image there, "
            f"or several: {some(lost)}. {sources.TABLE}"
        )
    chosen = labels.choose(annotations, label, root)
    own = {
        image: annotations[owners[i]] if i in owners else None
        for i, image in enumerate(images)
        if i in owners or not listing
    }
    found = []
    for image, each in tqdm(own.items(), "Drawing labels", delay=2, leave=False):
        size = image_shape(image, True)
        found.append(labels.draw(each, chosen, size) if each else None)
    rows = sources.describe(root, list(own), files=files)
    rows["mask"] = [each and each.file for each in own.values()]
    if tool == "COCO":
        rows["image_id"] = [each and each.id for each in own.values()]
    rows = with_runs(rows, found, labels.legend(tool, annotations, chosen))
    if not quiet:
        if alone := [frame for i, frame in enumerate(frames) if i not in owners]:
            fate = "left out" if listing else "taken as healthy"
            note(f"Not in the {tool} labels, and so {fate}: {some(alone)}.")
        labels.report(f"{tool} labels", annotations, chosen)
        note(f"{rows['bleeding'].sum():,} frames have a lesion.")
    return rows
