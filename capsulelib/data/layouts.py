"""The layouts that declare themselves: nnU-Net's raw one, MVTec's, and the explicit table."""

import json
import os
from pathlib import Path

import pandas as pd

from capsulelib.data import folder, labels, names, pairs, sources, split_file
from capsulelib.data.masks import Label, Legend, class_of
from capsulelib.data.paths import IMAGE_SUFFIXES, find_files, folded, name_of
from capsulelib.data.tables import read_table, refuse
from capsulelib.errors import CapsuleError, note, some

GOOD = "good"  # MVTec's normal class


def is_nnunet(root: Path) -> bool:
    return (root / "dataset.json").is_file() and (root / "imagesTr").is_dir()


def is_mvtec(root: Path) -> bool:
    return (root / "test").is_dir() and any((root / x / GOOD).is_dir() for x in ("train", "test"))


def table(path: Path) -> pd.DataFrame:
    """`frame`, with any of `mask`, `label`, `source` and `part`. Paths start at the table."""
    listed = read_table(path, ["frame"], if_present=["mask", "label", "source", *split_file.PART])
    files = listed.filter(["frame", "mask"]).map(lambda cell: _file(path.parent, cell))
    for name, column in files.items():
        missing = column.map(lambda file: bool(file) and not os.path.isfile(file))
        refuse(missing, path, f"is no file, seen from {path.parent}", listed[name])
    refuse(files["frame"].duplicated(), path, "is listed twice", listed["frame"])
    refuse(files["frame"].isin(files.get("mask", [])), path, "is a mask too", listed["frame"])
    rows = pd.DataFrame({"frame": files["frame"], "image": files["frame"]})
    # A frame outside the table's folder is named from the folder that holds them all.
    top = os.path.commonpath([os.path.abspath(path.parent), *rows["image"]])
    rows["frame"] = [name_of(image.relative_to(top)) for image in rows["image"]]
    rows = rows.assign(**{"source": sources.UNKNOWN, **split_file.parsed(listed, path)})
    if "mask" in files and files["mask"].any():
        rows["mask"] = files["mask"].astype(object).where(listed["mask"] != "", None)
    if "label" in listed and listed["label"].any():
        refuse(listed["label"] == "", path, "'label' is empty")
        rows["label"] = listed["label"].map(folded)
    return rows.reset_index(drop=True)


def mvtec(root: Path) -> pd.DataFrame:
    """train/good, test/<class>, and ground_truth/<class>/<frame>_mask.png for each defect."""
    found = pairs.pictures(root, files := find_files(root))
    images = [path for path in pairs.without_masks(found) if found[path].count("/") > 1]
    if not images:
        raise CapsuleError(f"There are no images in {root}. {sources.TABLE}")
    rows = sources.describe(root, images, classes=True, files=files)
    truth = {names.bare(name): path for path, name in found.items() if pairs.is_mask(name)}
    masks = [truth.get(names.bare(frame.removeprefix("test/"))) for frame in rows["frame"]]
    return rows.assign(mask=pd.Series(masks, dtype=object)) if any(masks) else rows


def nnunet(root: Path, label: Label, quiet: bool) -> pd.DataFrame:
    """imagesTr with labelsTr, and imagesTs if it has labelsTs. dataset.json names the classes."""
    with labels.explained(file := root / "dataset.json"):
        content = json.loads(file.read_bytes())
        # A class may be a region: several numbers.
        regions = {k: v if isinstance(v, list) else [v] for k, v in content["labels"].items()}
        numbers = {name: set(map(int, values)) for name, values in regions.items()}
        if (ending := content["file_ending"]).lower() not in IMAGE_SUFFIXES:
            raise ValueError(f"its files end in {ending}. Save each frame and mask as PNG")
    masks = {}
    for part in ("Tr", "Ts") if (root / "labelsTs").is_dir() else ("Tr",):
        for image in (x for x in find_files(root / f"images{part}") if x.name.endswith(ending)):
            if not image.stem.endswith("_0000"):
                raise CapsuleError(f"{image} is not channel 0000. Save each frame as one RGB file.")
            masks[image] = root / f"labels{part}" / f"{image.stem[:-5]}{ending}"
    if not masks:
        raise CapsuleError(f"There are no {ending} files in {root / 'imagesTr'}.")
    rows = sources.describe(root, list(masks)).assign(mask=list(masks.values()))
    found, census = folder.read_masks(rows)
    if strays := sorted(census.pixels.keys() - {0}.union(*numbers.values())):
        raise CapsuleError(f"The masks of {root} have {some(strays)}, which {file.name} lacks.")
    ignored = numbers.pop("ignore", set())
    numbers = {name: values for name, values in numbers.items() if values != {0}}
    if label in (None, "") and len(numbers) > 1:
        ask = "Say which is the lesion with --label, or join several with commas."
        raise CapsuleError(f"The classes of {root} are {some(list(numbers), 12)}. {ask}")
    known = [(name, ",".join(map(str, values))) for name, values in numbers.items()]
    chosen = set(numbers) if label in (None, "") else labels.named(known, label, root)
    marked = set[int]().union(*(numbers[name] for name in chosen))
    classes = {class_of(n): n in marked for values in numbers.values() for n in values}
    classes |= {("name", folded(name)): values <= marked for name, values in numbers.items()}
    legend = Legend(tuple(sorted(marked)), tuple(ignored), classes, all(classes.values()))
    if not quiet:
        note(f"In nnU-Net's layout, {legend}: {some(sorted(chosen))}.")
        if (root / "imagesTs").is_dir() and "part" not in rows:
            note("imagesTs has no labelsTs, and so is left out.")
    return folder.with_runs(rows, found, legend)


def _file(folder: Path, cell: str) -> Path | str:
    return cell and Path(os.path.abspath(folder / os.path.expanduser(cell.replace("\\", "/"))))
