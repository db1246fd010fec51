"""The three public sets as one table, split by source. `mobilenet` and `joint` learn from it.

| set            | training              | validation        | test                   |
| SEE-AI         | the other blocks      | block % 4 == 2    | block % 4 == 1         |
| Kvasir-Capsule | the other videos      | kvasir.VALIDATION | videos only in split_1 |
| WCEBleedGen    | the rest of folds 3-4 | WCE_VALIDATION    | folds 0 to 2           |
"""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from tqdm import tqdm

from capsulelib.data import (
    datasets,
    depth_benchmark,
    folder,
    kvasir,
    phantom,
    protocols,
    seeai,
    split_file,
    view,
    wcebleedgen,
)
from capsulelib.data.classes import CLASSES
from capsulelib.data.files import sha256
from capsulelib.data.images import read_image
from capsulelib.data.masks import read_mask
from capsulelib.data.paths import has_files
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

    def for_refit(self) -> "Dataset":
        """Every source trains, except the RESERVED ones, which are the test."""
        reserved = self.frames["source"].isin(RESERVED)
        if not reserved.any():  # other data keep their test, and only validation joins training
            reserved = self.frames["part"] == "test"
        rows = self.frames.assign(part=np.where(reserved, "test", "training"))
        return replace(self, frames=rows[reserved | _few(rows)])


def load(
    name: str,
    data_dir: Path,
    out_dir: Path,
    only: pd.DataFrame | None = None,
    split: str | Path | None = None,
    normal: str = "",
) -> Dataset:
    """`name` is "all", or the one hospital to learn from, "phantom", or class folders.

    With public data, the test is always that of all three sets. `split` is a CSV file that
    replaces our split.
    """
    if name == "auto":
        name = "all" if all(has_files(data_dir / each) for each in SETS) else "phantom"
    if normal and name in ("all", "phantom", *SETS):
        raise CapsuleError(f"--normal is for your own class folders, and not for {name}.")
    if name not in ("all", *SETS[:2]):
        root = Path(name).expanduser().resolve()
        rows = _phantom(out_dir) if name == "phantom" else _own(root, normal)
        rows = _resplit(rows, split) if split else rows
        if (rows["label"] == "normal").groupby(rows["part"]).nunique().sum() < 6:
            raise CapsuleError(
                f"Training, validation and test of {root} each need normal/ and a lesion."
            )
        return Dataset(
            rows["set"].iloc[0], _complete(rows), pd.DataFrame(columns=["frame", *SIDES])
        )
    readers = zip(SETS, (_seeai, _kvasir, _wcebleedgen), strict=True)
    rows = pd.concat([read(data_dir / each).assign(set=each) for each, read in readers])
    if only is not None:
        rows = rows[rows["frame"].isin(only["frame"])]
    rows = _resplit(rows, split) if split else rows.reset_index(drop=True)
    tested, learned = rows["part"] == "test", (rows["set"] == name) | (name == "all")
    rows = rows[tested | learned & _few(rows)]
    return Dataset(name, _complete(rows), kvasir.boxes(data_dir / "kvasir-capsule"))


def pixels(rows: pd.DataFrame, side: int) -> np.ndarray:
    """uint8 (rows, side, side, 3)."""
    paths = tqdm(rows["image"], "Reading frames", delay=5, leave=False)
    return np.stack([view.shrink(read_image(path), side) for path in paths])


def masks(rows: pd.DataFrame, side: int) -> np.ndarray:
    """uint8 (rows, side, side), 255 on blood. All 0 for a frame with no mask."""
    found = np.zeros((len(rows), side, side), np.uint8)
    for i in np.flatnonzero(rows["mask"] != ""):
        image, mask = read_image(rows["image"].iloc[i]), read_mask(rows["mask"].iloc[i])
        found[i] = view.shrink(image, side, mask * np.uint8(255))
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


def _few(rows: pd.DataFrame) -> pd.Series:
    """True for all stills, and for PER_LESION frames of each video's class."""
    few = thin(rows.assign(source=rows["source"] + rows["label"]), PER_LESION).index
    return rows.index.isin(few) | ~rows["set"].isin(SETS[1:])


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


def _own(path: Path, normal: str) -> pd.DataFrame:
    """A user's classes. One that is not among CLASSES is only an anomaly."""
    rows = datasets.read(path, "classes", normal=normal)
    rows["label"] = rows["label"].where(rows["anomaly"], "normal")
    return protocols.divide(rows, "classes").assign(set=datasets.name(path))
