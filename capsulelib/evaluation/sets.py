"""A data set, public or the user's: its split, and the frames to score."""

from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from capsulelib.data import datasets, paths, split_file, splits
from capsulelib.data.legend import Label
from capsulelib.errors import CapsuleError, note
from capsulelib.tasks.anomaly import sets as anomaly
from capsulelib.tasks.bleeding import sets as bleeding

WITH_MASKS = ("wcebleedgen", "kid2", "phantom")


def read(
    dataset: str | Path, data_dir: Path, rendered: Path, label: Label = None, normal: str = ""
) -> tuple[str, pd.DataFrame]:
    """The name and all frames. Only a set with masks has the column `bleeding`."""
    public = (*WITH_MASKS, *anomaly.PUBLIC)
    if str(dataset) not in public:
        if not Path(dataset).expanduser().exists():
            raise CapsuleError(f"{dataset} is no file or folder, nor one of {', '.join(public)}.")
        return datasets.name(dataset), datasets.read(dataset, None, label, normal)
    if label not in (None, "") or normal:
        raise CapsuleError(f"--label and --normal are for a set of your own, not for {dataset}.")
    if str(dataset) not in WITH_MASKS:
        return anomaly.read(str(dataset), data_dir, rendered)
    name, rows = bleeding.read(str(dataset), data_dir, rendered)
    return name, rows.assign(anomaly=rows["bleeding"])


def tested(
    rows: pd.DataFrame, name: str, split: str | Path | None, part: str | None
) -> pd.DataFrame:
    """The frames of `part`: by default the test, where a file, folders or a publisher name one."""
    if split:
        ours, rows = rows, split_file.apply(rows, split)
        if list(ours.get("part", ())) != list(rows.get("part", ())):
            rows = rows.drop(columns="weight", errors="ignore")  # it restores the publisher's test
    if "bleeding" in rows:
        with suppress(CapsuleError):  # only models that were trained a fold each need folds
            rows = rows if "fold" in rows else splits.assign_folds(rows)
    if part != "all" and ("part" in rows or part):
        if (part := part or "test") not in set(rows.get("part", ())):
            raise CapsuleError(f"{name} has no {part} part. --split FILE.csv can give it one.")
        chosen = rows["part"] == part
        note(f"Scoring the {part} part: {chosen.sum():,} of {len(rows):,} frames.")
        rows = rows[chosen]
    weighted = "weight" in rows and part == "test"
    return rows.assign(weight=rows["weight"] if weighted else 1.0).reset_index(drop=True)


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
            rows = read(dataset, data, Path(rendered), label, normal)[1]
    if "bleeding" in rows and "part" not in rows:
        rows = splits.assign_folds(rows)
        rows = rows.assign(part=np.where(rows["test"], "test", "training"))
    elif "bleeding" not in rows and dataset not in ("all", *anomaly.PUBLIC):
        rows = anomaly.with_parts(rows)
    return rows.filter(["frame", *split_file.COLUMNS])
