"""The three public sets as one table, split by source. `mobilenet` and `joint` learn from it.

| set            | training              | validation        | test                   |
| SEE-AI         | the other blocks      | block % 4 == 2    | block % 4 == 1         |
| Kvasir-Capsule | the other videos      | kvasir.VALIDATION | videos only in split_1 |
| WCEBleedGen    | the rest of folds 3-4 | WCE_VALIDATION    | folds 0 to 2           |
"""

from pathlib import Path

import numpy as np
import pandas as pd

from capsulelib.data import (
    catalogue,
    datasets,
    kvasir,
    protocols,
    seeai,
    split_file,
    view,
    wcebleedgen,
)
from capsulelib.data.classes import CLASSES
from capsulelib.data.files import sha256
from capsulelib.data.images import read_image
from capsulelib.data.paths import has_files
from capsulelib.data.protocols import Dataset
from capsulelib.data.splits import thin
from capsulelib.errors import CapsuleError

SETS = ("see-ai", "kvasir-capsule", "wcebleedgen")
WCE_VALIDATION = ("b3", "b6", "n3")  # b3 is one of Kvasir-Capsule's validation videos
PER_LESION = 40  # frames of one video and class; more would be near-duplicates
# No refit learns from these videos, so whole reviews can be tested. b4 is the first one's blood.
RESERVED = (
    *("d369e4f163df4aba", "b4", "eb0203196e284797", "fe5d372e43f94f68"),
    *("b2134f4a6f864613", "bc84479c66fe4da6"),
)
LEFT_OUT = "wcebleedgen"  # no first fit learns its healthy frames: they stand for a new camera
SHARES = {"see-ai": 0.72, "kvasir-capsule": 0.18, "wcebleedgen": 0.1}  # SEE-AI has most patients
DESCRIPTION = ["set", "frame", "source", "label", "anomaly"]  # of a frame, in a result
COLUMNS = ["set", "frame", "image", "mask", "boxes", "source", "label", "part"]
SPELLINGS = {
    "angioectasia": "angiectasia",
    "bleeding": "blood",
    kvasir.BLOOD: "blood",
    "foreign body": "foreign_body",
    kvasir.NORMAL: "normal",
    "non-bleeding": "normal",
}


def load(
    name: str,
    data_dir: Path,
    out_dir: Path,
    only: pd.DataFrame | None = None,
    split: protocols.Split = None,
    normal: str = "",
) -> Dataset:
    """As `protocols.load` of classes, with `set`, `boxes`, and a column for each of CLASSES.

    `name` may be "all", or the one hospital to learn from. The test is then that of all three sets.
    """
    if name == "auto":
        name = "all" if all(has_files(data_dir / each) for each in SETS) else "phantom"
    if not catalogue.is_named(name, ("all", *SETS[:2], "phantom")) or name == "phantom":
        return _own(protocols.load(name, "classes", data_dir, out_dir, only, split, normal=normal))
    if normal:
        raise CapsuleError(f"--normal is for your own class folders, and not for {name}.")
    readers = zip(SETS, (_seeai, _kvasir, _wcebleedgen), strict=True)
    rows = _complete(pd.concat([read(data_dir / each).assign(set=each) for each, read in readers]))
    if only is not None:
        rows = rows[rows["frame"].isin(only["frame"])]
    rows = split_file.parts(rows, split, "anomaly") if split else rows
    tested, learned = rows["part"] == "test", (rows["set"] == name) | (name == "all")
    return Dataset(name, rows[tested | learned & _few(rows)].reset_index(drop=True))


def for_refit(data: Dataset) -> Dataset:
    """Every source trains, except the RESERVED ones, which are the test."""
    reserved = data.table["source"].isin(RESERVED) & data.table["set"].isin(SETS)
    if not reserved.any():  # other data keep their test, and only validation joins training
        reserved = data.table["part"] == "test"
    rows = data.table.assign(part=np.where(reserved, "test", "training"))
    return Dataset(data.name, rows[reserved | _few(rows)])


def masks(rows: pd.DataFrame, side: int) -> np.ndarray:
    """uint8 (rows, side, side), 255 on blood. All 0 for a frame with no mask."""
    found = np.zeros((len(rows), side, side), np.uint8)
    for i, row in enumerate(rows.itertuples()):
        if row.mask:
            mask = datasets.truth(row)[0] * np.uint8(255)
            found[i] = view.shrink(read_image(row.image), side, mask)
    return found


def sampling_weights(rows: pd.DataFrame) -> np.ndarray:
    """Each set has its share, half of it lesions. Rare classes and short sources are drawn oftener.

    Most of SEE-AI's normal frames are in a few long blocks, and a model would learn those patients.
    """
    of_class = rows.groupby(["set", "label"])["frame"].transform("size")
    of_source = rows.groupby(["source", "label"])["frame"].transform("size")
    weights = of_class.clip(lower=60).pow(-0.4).where(rows["anomaly"], 1 / of_source.clip(lower=40))
    weights /= weights.groupby([rows["set"], rows["anomaly"]]).transform("sum")
    return (weights * rows["set"].map(SHARES).fillna(1)).to_numpy()


def _own(data: Dataset) -> Dataset:
    """A user's frames, or the phantom's. A class that is not among CLASSES is only an anomaly."""
    rows = data.table.assign(set=data.name)
    if "legend" in rows and rows["legend"].iloc[0].ignored:
        raise CapsuleError(f"{data.name} has ignored pixels, which these models cannot leave out.")
    label = rows["label"].replace("lesion", "blood") if data.name == "phantom" else rows["label"]
    return Dataset(data.name, _complete(rows.assign(label=label.where(rows["anomaly"], "normal"))))


def _few(rows: pd.DataFrame) -> pd.Series:
    """True for all stills, and for PER_LESION frames of each video's class."""
    few = thin(rows.assign(source=rows["source"] + rows["label"]), PER_LESION).index
    return rows.index.isin(few) | ~rows["set"].isin(SETS[1:])


def _complete(rows: pd.DataFrame) -> pd.DataFrame:
    """A class's column is 1, 0, or NaN where the set does not say."""
    rows = rows.reindex(columns=COLUMNS + list(rows.filter(["runs", "legend"])))
    rows["boxes"] = [each if isinstance(each, list) else [] for each in rows["boxes"]]
    labels = rows["label"].str.split("+").map(lambda names: [SPELLINGS.get(n, n) for n in names])
    rows = rows.assign(label=labels.str.join("+"), mask=rows["mask"].astype(object).fillna(""))
    rows["anomaly"] = rows["label"] != "normal"
    for name in CLASSES:
        rows[name] = [float(name in each) for each in labels]
    # SEE-AI counts ulcers among its erosions, and a mask says nothing of other classes.
    rows.loc[(rows["set"] == "see-ai") & (rows["erosion"] > 0), "ulcer"] = np.nan
    rows.loc[rows["ulcer"] > 0, "erosion"] = np.nan
    masked = (rows["mask"] != "") & rows["anomaly"]
    rows.loc[masked, list(CLASSES)] = rows.loc[masked, list(CLASSES)].replace(0, np.nan)
    return rows.reset_index(drop=True)


def _seeai(root: Path) -> pd.DataFrame:
    """One row a picture. A copy under another number is kept only in the latest part."""
    rows = seeai.read(root)
    rows = rows.iloc[
        rows["part"].map({"test": 0, "validation": 1, "training": 2}).argsort(kind="stable")
    ]
    copies = rows.groupby(np.array(sha256(rows["image"])), sort=False)
    labels = copies["label"].agg(
        lambda names: "+".join(sorted(set(names) - {"normal"})) or "normal"
    )
    return copies.first().assign(label=labels)


def _kvasir(root: Path) -> pd.DataFrame:
    """A video that is in both official folds trains, on its frames of split_0."""
    rows = kvasir.read(root).rename(columns={"video": "source"})
    tested = ~rows["source"].isin(kvasir.split_0_videos(root))
    learned = (rows["split"] < 1) & ~rows["frame"].isin(kvasir.depth_benchmark()["frame"])
    part = np.select(
        [tested, rows["source"].isin(kvasir.VALIDATION)], ["test", "validation"], "training"
    )
    label = rows["label"].mask(rows["label"].isin(kvasir.NO_FINDING), "normal")
    drawn = kvasir.boxes(root).groupby("frame")[["left", "top", "right", "bottom"]]
    boxes = rows["frame"].map({frame: each.to_numpy().tolist() for frame, each in drawn})
    return rows.assign(part=part, label=label, boxes=boxes)[tested | learned]


def _wcebleedgen(root: Path) -> pd.DataFrame:
    rows = wcebleedgen.read(root)
    choices = [rows["fold"] < 3, rows["source"].isin(WCE_VALIDATION)]
    label = np.where(rows["bleeding"], "blood", "normal")
    return rows.assign(label=label, part=np.select(choices, ["test", "validation"], "training"))
