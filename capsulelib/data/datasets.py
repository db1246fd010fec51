"""A user's data set, in any layout, as the one table that splits, training and evaluation know.

| for       | columns                                                           |
| all       | `frame`, `image`, `source`; `part` if the user split the frames   |
| "classes" | also `label` and `anomaly`                                        |
| "masks"   | also those two, and `mask`, `bleeding`, `runs` and `legend`       |
"""

from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from capsulelib.data import folder, layouts, pairs, sources
from capsulelib.data.images import image_shape
from capsulelib.data.masks import Label, read_mask
from capsulelib.data.paths import find_files, folded, name_of
from capsulelib.errors import CapsuleError, note, some

Need = Literal["masks", "classes", "frames"] | None
NORMAL = ("normal", "healthy")
TABLES, LABEL_FILES = (".csv", ".tsv"), (".json", ".xml")


def read(
    path: str | Path, need: Need = None, label: Label = None, normal: str = "", quiet: bool = False
) -> pd.DataFrame:
    """One row a frame. With no `need`, it has masks if the set has them, and else classes.

    `label` chooses the lesion among the masks' labels, and `normal` names the normal classes,
    with commas. Unless `quiet`, it says how it read the set.
    """
    path = Path(path).expanduser().absolute()
    if not (path.is_dir() or path.is_file() and path.suffix.lower() in TABLES + LABEL_FILES):
        kinds = "no public set's name, folder, COCO or CVAT file, or CSV file"
        raise CapsuleError(f"{path.name if path.parent == Path.cwd() else path} is {kinds}.")
    if label not in (None, "") and normal:
        raise CapsuleError("--label is for masks, and --normal for classes. Give one of them.")
    need = need or ("classes" if normal else None if label in (None, "") else "masks")
    if path.suffix.lower() in TABLES and path.is_file():
        rows = layouts.table(path)
    elif layouts.is_mvtec(path):
        rows, normal = layouts.mvtec(path), normal or layouts.GOOD
    elif layouts.is_nnunet(path) and need != "frames":
        rows = layouts.nnunet(path, label, quiet)
    else:
        rows = _folder(path, need, label, normal, quiet)
    if need == "frames":
        return _single(rows.filter(["frame", "image", "source", "part"]))
    if "label" in rows and (need == "classes" or need is None and "mask" not in rows):
        return _single(
            _with_classes(rows.drop(columns="mask", errors="ignore"), normal, path, quiet)
        )
    if "mask" not in rows:
        raise CapsuleError(f"{path} has no {need or 'masks or classes'}. {sources.TABLE}")
    if "label" in rows:
        unmasked = rows["mask"].isna() & ~rows["label"].isin(_normal(normal))
        for row in rows[unmasked].itertuples():
            raise CapsuleError(f"{row.frame} of {path} is of the class {row.label}, with no mask.")
    elif normal:
        raise CapsuleError(f"--normal names classes, and {path} has only masks.")
    rows = rows if "runs" in rows else folder.with_masks(rows, label, path, quiet)
    classes = rows.get("label", np.where(rows["bleeding"], "lesion", "normal"))
    return rows.assign(label=classes, anomaly=rows["bleeding"])


def name(path: str | Path) -> str:
    """What results call the set."""
    path = Path(path).expanduser().resolve()
    return name_of(path.stem if path.is_file() else path.name)


def truth(row: Any) -> tuple[np.ndarray, np.ndarray | None]:
    """The mask of a row from `itertuples`, and any pixels that do not count: bool (H, W)."""
    if runs := getattr(row, "runs", None):
        ignored = runs.where(row.legend.ignored) if row.legend.ignored else None
        return runs.where(row.legend.marked), ignored
    shape = image_shape(row.image)
    mask = read_mask(row.mask) if row.bleeding else np.zeros(shape, bool)
    if mask.shape != shape:
        raise CapsuleError(f"{row.mask} has the shape {mask.shape}, but its frame has {shape}.")
    return mask, None


def _folder(path: Path, need: Need, label: Label, normal: str, quiet: bool) -> pd.DataFrame:
    """Images with masks or label files; <class>/<source>/<frame>; or images alone."""
    if need in ("masks", None):
        try:
            return folder.read(path, label, quiet)
        except pairs.NoMasks:
            if need:
                raise
    root = folder.root_of(path)
    found = pairs.pictures(root, files := find_files(root))
    tops = {image: sources.place(found[image])[1][:1] for image in pairs.without_masks(found)}
    if not tops:
        raise CapsuleError(f"There are no images in {root}. {sources.TABLE}")
    classes = {folded(name) for top in tops.values() for name in top}
    classed = len(classes) > 1 and not classes.isdisjoint(_normal(normal))
    if need != "frames" and not classed:
        try:
            return folder.read(path, label, quiet)
        except pairs.NoMasks:
            raise CapsuleError(
                f"{root} needs masks, or a folder normal/ (or those of --normal) beside a folder "
                f"for each anomaly. Its classes are: {some(sorted(classes), 20) or 'none'}. "
                f"{pairs.HOW}"
            ) from None
    images = [image for image, top in tops.items() if top or need == "frames"]
    if not quiet:
        folder.report_skipped(root, files, images)
    return sources.describe(root, images, classed, files)


def _normal(normal: str) -> list[str]:
    return [folded(each) for each in normal.split(",") if each.strip()] or list(NORMAL)


def _with_classes(rows: pd.DataFrame, normal: str, where: Path, quiet: bool) -> pd.DataFrame:
    classes, named = set(rows["label"]), set(_normal(normal))
    if not classes & named or not classes - named or normal and named - classes:
        raise CapsuleError(
            f"{where} needs a class normal, or those of --normal, and an anomaly. "
            f"Its classes are: {some(sorted(classes), 20)}."
        )
    if not quiet:
        well, sick = sorted(classes & named), sorted(classes - named)
        note(f"Normal: {some(well)}. Anomalies: {some(sick, 20)}.")
    return rows.assign(anomaly=~rows["label"].isin(named))


def _single(rows: pd.DataFrame) -> pd.DataFrame:
    """Refuse a file of several frames. A JPEG file is always one, and need not be opened."""
    for image in rows["image"]:
        if image.suffix.lower() not in (".jpg", ".jpeg"):
            image_shape(image, True)
    return rows
