"""A data set of either kind, with masks or with classes: its split, and the frames to score."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from capsulelib.data import folder, paths, split_file, splits
from capsulelib.data.masks import Label
from capsulelib.errors import CapsuleError, note
from capsulelib.tasks.anomaly import sets as anomaly
from capsulelib.tasks.bleeding import sets as bleeding

PUBLIC = (*bleeding.READERS, *anomaly.PUBLIC, "phantom")


def read(
    dataset: str, data_dir: Path, rendered: Path, label: Label, normal: str
) -> tuple[str, pd.DataFrame]:
    """The name and all frames. Only a set with masks has the column `bleeding`."""
    if dataset not in PUBLIC and not folder.is_set(Path(dataset).expanduser()):
        names = ", ".join(PUBLIC)
        raise CapsuleError(f"{dataset} is no folder, COCO or CVAT file, and none of {names}.")
    if dataset in anomaly.PUBLIC or normal:
        if label:
            raise CapsuleError(
                "--label is for masks. With classes, --normal names the normal ones."
            )
        return anomaly.read(dataset, data_dir, rendered, normal)
    try:
        return bleeding.read(dataset, data_dir, rendered, label)
    except folder.NoMasks as first:
        if label:
            raise
        try:
            return anomaly.read(dataset, data_dir, rendered)
        except CapsuleError as second:
            raise CapsuleError(f"{first} As class folders: {second}") from second


def our_split(
    dataset: str | Path, data_dir: str | Path | None = None, label: Label = None, normal: str = ""
) -> pd.DataFrame:
    """The `frame`, `source` and `part`, and with masks the `fold`, that training would take."""
    with TemporaryDirectory() as rendered:
        data = paths.data_dir(data_dir)
        if dataset == "all":
            from capsulelib.data import combined

            rows = combined.load("all", data, Path(rendered)).frames
        else:
            rows = read(str(dataset), data, Path(rendered), label, normal)[1]
    if "bleeding" in rows and "given" in rows:
        rows = rows.assign(part=rows["given"])
    elif "bleeding" in rows:
        rows = splits.assign_folds(rows)
        rows = rows.assign(part=np.where(rows["test"], "test", "training"))
    elif "part" not in rows:
        rows = anomaly.with_parts(rows)
    return rows.filter(["frame", *split_file.COLUMNS])


def tested(
    dataset: str,
    data_dir: Path,
    rendered: Path,
    label: Label,
    normal: str,
    split: str | Path | None,
    part: str | None,
) -> tuple[str, pd.DataFrame]:
    """The frames of `part`: by default the test, where a file, folders or a publisher name one."""
    name, rows = read(dataset, data_dir, rendered, label, normal)
    if split:
        ours, rows = rows, split_file.apply(rows, split)
        if "part" in ours and list(ours["part"]) != list(rows.get("given", ())):
            rows = rows.drop(columns=["part", "weight"])  # they restore the publisher's test
    if "bleeding" in rows:
        rows = rows.assign(anomaly=rows["bleeding"])
        if "fold" not in rows and ("given" in rows or len(rows) >= 2 * splits.FOLDS):
            rows = splits.assign_folds(rows)  # for models that were trained a fold each
    parts = rows.get("given", rows.get("part"))
    if part != "all" and (parts is not None or part):
        if parts is None or not (parts == (part := part or "test")).any():
            raise CapsuleError(f"{name} has no {part} part. --split FILE.csv can give it one.")
        note(f"Scoring the {part} part: {(parts == part).sum():,} of {len(rows):,} frames.")
        rows = rows[parts == part]
    weighted = "weight" in rows and part == "test"
    return name, rows.assign(weight=rows["weight"] if weighted else 1.0).reset_index(drop=True)
