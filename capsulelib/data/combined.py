"""The split of all three public sets by source. No model is trained or chosen on a test source.

| set            | training             | validation          | test                     |
| SEE-AI         | the other blocks     | block % 4 == 2      | block % 4 == 1           |
| Kvasir-Capsule | the other videos     | kvasir.VALIDATION   | videos only in split_1   |
| WCEBleedGen    | the rest of folds 3-4| WCE_VALIDATION      | folds 0 to 2             |
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from capsulelib.data import (
    depth_benchmark,
    folder,
    kvasir,
    phantom,
    seeai,
    sources,
    split_file,
    wcebleedgen,
)
from capsulelib.data.files import sha256
from capsulelib.data.paths import find_images, has_files
from capsulelib.data.splits import assign_parts, thin
from capsulelib.errors import CapsuleError

CLASSES = (
    *("blood", "angiectasia", "erosion", "erythema"),
    *("ulcer", "polyp", "lymphangiectasia", "foreign_body"),
)
SETS = ("see-ai", "kvasir-capsule", "wcebleedgen")
WCE_VALIDATION = ("b3", "b6", "n3")  # b3 is one of Kvasir-Capsule's validation videos
PER_LESION = 60  # frames of one video and class; more would be near-duplicates
SIDES = ["left", "top", "right", "bottom"]
SPELLINGS = {
    "angioectasia": "angiectasia",
    "bleeding": "blood",
    kvasir.BLOOD: "blood",
    "foreign body": "foreign_body",
    kvasir.NORMAL: "normal",
    "non-bleeding": "normal",
}


@dataclass(frozen=True)
class Dataset:
    """`frames` has `set`, `frame`, `image`, `mask`, `source`, `label`, `part` and `anomaly`.

    It also has a column for each of CLASSES: 1, 0, or NaN where the set does not say.
    """

    name: str
    frames: pd.DataFrame
    boxes: pd.DataFrame  # `frame` and SIDES, in 0..1

    def part(self, name: str) -> pd.DataFrame:
        return self.frames[self.frames["part"] == name].reset_index(drop=True)


def load(
    name: str,
    data_dir: Path,
    out_dir: Path,
    only: pd.DataFrame | None = None,
    split: str | Path | None = None,
) -> Dataset:
    """`name` is "all", or the one hospital to learn from, "phantom", or class folders.

    With public data, the test is always that of all three sets. `split` is a CSV file that
    replaces our split.
    """
    if name not in ("all", *SETS[:2]):
        root = Path(name).expanduser().resolve()
        rows = _phantom(out_dir) if name == "phantom" else _folder(root)
        rows = _resplit(rows, split) if split else rows
        if (rows["label"] == "normal").groupby(rows["part"]).nunique().sum() < 6:
            raise CapsuleError(
                f"Training, validation and test of {root} each need normal/ and a lesion."
            )
        return Dataset(root.name, _complete(rows), pd.DataFrame(columns=["frame", *SIDES]))
    readers = zip(SETS, (_seeai, _kvasir, _wcebleedgen), strict=True)
    rows = pd.concat([read(data_dir / each).assign(set=each) for each, read in readers])
    if only is not None:
        rows = rows[rows["frame"].isin(only["frame"])]
    rows = _resplit(rows, split) if split else rows.reset_index(drop=True)
    tested, learned = rows["part"] == "test", (rows["set"] == name) | (name == "all")
    few = thin(rows.assign(source=rows["source"] + rows["label"]), PER_LESION).index
    rows = rows[tested | learned & (rows.index.isin(few) | (rows["set"] == "see-ai"))]
    return Dataset(name, _complete(rows), kvasir.boxes(data_dir / "kvasir-capsule"))


def present(data_dir: Path) -> bool:
    return all(has_files(data_dir / name) for name in SETS)


def _resplit(rows: pd.DataFrame, split: str | Path) -> pd.DataFrame:
    normal = rows["label"].replace(SPELLINGS) == "normal"
    return split_file.parts(rows.assign(anomaly=~normal), split, "anomaly")


def _complete(rows: pd.DataFrame) -> pd.DataFrame:
    rows = rows.reindex(columns=["set", "frame", "image", "mask", "source", "label", "part"])
    labels = rows["label"].str.split("+").map(lambda names: [SPELLINGS.get(n, n) for n in names])
    rows = rows.assign(label=labels.str.join("+"), mask=rows["mask"].astype(object).fillna(""))
    rows["anomaly"] = rows["label"] != "normal"
    for name in CLASSES:
        rows[name] = [float(name in each) for each in labels]
    # SEE-AI counts ulcers among its erosions, and a set of masks names no class but blood.
    rows.loc[(rows["set"] == "see-ai") & (rows["erosion"] > 0), "ulcer"] = np.nan
    rows.loc[rows["ulcer"] > 0, "erosion"] = np.nan
    rows.loc[rows["mask"] != "", list(CLASSES[1:])] = np.nan
    return rows.reset_index(drop=True)


def _seeai(root: Path) -> pd.DataFrame:
    """One row a picture. A copy under another number is kept only in the latest part."""
    rows = seeai.read(root)
    part = (rows["block"] % 4).map({1: "test", 2: "validation"}).fillna("training")
    rows = rows.assign(source="block " + rows["block"].astype(str), part=part)
    rows = rows.iloc[part.map({"test": 0, "validation": 1, "training": 2}).argsort(kind="stable")]
    copies = rows.groupby(np.array(sha256(rows["image"])), sort=False)
    labels = copies["label"].agg(
        lambda names: "+".join(sorted(set(names) - {"normal"})) or "normal"
    )
    return copies.first().assign(label=labels)


def _kvasir(root: Path) -> pd.DataFrame:
    """A video that is in both official folds trains, on its frames of split_0."""
    rows = kvasir.read(root).rename(columns={"video": "source"})
    tested = ~rows["source"].isin(kvasir.split_0_videos(root))
    learned = (rows["split"] < 1) & ~rows["frame"].isin(depth_benchmark.listed()["frame"])
    part = np.select(
        [tested, rows["source"].isin(kvasir.VALIDATION)], ["test", "validation"], "training"
    )
    label = rows["label"].mask(rows["label"].isin(kvasir.NO_FINDING), "normal")
    return rows.assign(part=part, label=label)[tested | learned]


def _wcebleedgen(root: Path) -> pd.DataFrame:
    rows = wcebleedgen.read(root)
    choices = [rows["fold"] < 3, rows["source"].isin(WCE_VALIDATION)]
    label = np.where(rows["bleeding"], "blood", "normal")
    return rows.assign(label=label, part=np.select(choices, ["test", "validation"], "training"))


def _phantom(out_dir: Path) -> pd.DataFrame:
    """Six scenes, of which every other bleeds: two for each part."""
    rows = folder.read(phantom.write(out_dir / "phantom-scenes", 6, 2, size=64))
    part = np.array(["training", "validation", "test"])[rows.groupby("source").ngroup() // 2]
    return rows.assign(
        set="phantom", label=np.where(rows["bleeding"], "blood", "normal"), part=part
    )


def _folder(root: Path) -> pd.DataFrame:
    """<class>/<source>/<frame>. A class that is not among CLASSES is only an anomaly."""
    paths = [path for path in find_images(root) if sources.place(path.relative_to(root))[1]]
    if not paths:
        raise CapsuleError(
            f"dataset is all, see-ai, kvasir-capsule, phantom or class folders, not {root}"
        )
    rows = sources.describe(root, paths, classes=True).replace({"label": {"healthy": "normal"}})
    rows["part"] = assign_parts(rows, rows["label"] == "normal", {1: "test", 2: "validation"})
    return rows.assign(set=root.name)
