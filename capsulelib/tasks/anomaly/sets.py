"""Each data set's protocol. Tables name frames by path, so that none has to fit in memory."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from capsulelib.data import (
    datasets,
    depth_benchmark,
    galar,
    kvasir,
    leaks,
    phantom,
    seeai,
    split_file,
)
from capsulelib.data.splits import assign_parts
from capsulelib.errors import CapsuleError

KVASIR_NORMAL = [kvasir.NORMAL, "pylorus", "ileocecal valve", "reduced mucosal view"]
KVASIR_ANOMALIES = [
    *("angiectasia", kvasir.BLOOD, "erosion", "foreign body", "lymphangiectasia", "ulcer")
]
PUBLIC = ("kvasir-capsule", "see-ai", "galar")


@dataclass(frozen=True)
class Dataset:
    """`table` has `frame`, `image`, `source`, `label`, `anomaly`, `part` and `weight`.

    A row stands for `weight` of the publisher's test frames.
    """

    name: str
    table: pd.DataFrame

    @property
    def frames(self) -> pd.DataFrame:
        return self.table[["frame", "part", "source", "label", "anomaly", "image"]]

    def part(self, *names: str) -> pd.DataFrame:
        return self.table[self.table["part"].isin(names)]

    @property
    def test(self) -> pd.DataFrame:
        """The test rows, with whether their source is `unseen` in training."""
        rows = self.part("test")
        known = self.part("training", "validation")["source"].unique()
        return rows.assign(unseen=~rows["source"].isin(known))


def load(
    name: str,
    data_dir: Path,
    out_dir: Path,
    only: pd.DataFrame | None = None,
    normal: str = "",
    split: str | Path | None = None,
) -> Dataset:
    """A public set, the phantom, or a user's set. `only` lists the frames to keep, by `part`.

    `normal` names the normal classes, with commas. `split` is a CSV file that replaces our split.
    """
    title, table = read(name, data_dir, out_dir, normal)
    if split:
        ours, table = list(table.get("part", ())), split_file.parts(table, split, "anomaly")
        if list(table["part"]) != ours:  # the weights belong to our split
            table["weight"] = 1.0
    elif name not in PUBLIC:
        table = with_parts(table)
    if name not in (*PUBLIC, "phantom"):
        leaks.report(table, table["part"])
    if only is not None:
        table = table.drop(columns="part").merge(only[["frame", "part"]])
    for part in ("training", "validation", "test"):
        if table.loc[table["part"] == part, "anomaly"].nunique() < 2:
            raise CapsuleError(f"The {part} part of {title} needs normal and abnormal frames.")
    return Dataset(title, table)


def read(name: str, data_dir: Path, out_dir: Path, normal: str = "") -> tuple[str, pd.DataFrame]:
    """A set's name and its frames. Only a public set's are sure to have their `part` yet."""
    if normal and name in (*PUBLIC, "phantom"):
        raise CapsuleError(f"--normal is for class folders of your own, and not for {name}.")
    if name == "kvasir-capsule":
        return name, _kvasir(data_dir / name)
    if name in PUBLIC:
        rows = (_galar if name == "galar" else seeai.read)(data_dir / name)
        rows["anomaly"] = rows["label"] != "normal"
    elif name == "phantom":
        rows = datasets.read(_write_phantom(out_dir / "phantom-classes"), "classes", quiet=True)
    else:
        name, rows = datasets.name(name), datasets.read(name, "classes", normal=normal)
    return name, rows.assign(weight=1.0)


def with_parts(rows: pd.DataFrame) -> pd.DataFrame:
    """Our split of class folders. Sources with anomalies are dealt first, so each part has some."""
    return rows.assign(part=assign_parts(rows, ~rows["anomaly"], {1: "test", 2: "validation"}))


def _kvasir(root: Path) -> pd.DataFrame:
    """split_0 trains, a random quarter of it validates, and split_1 tests."""
    rows = kvasir.read(root).rename(columns={"video": "source"})
    rows = rows[rows["label"].isin(KVASIR_NORMAL + KVASIR_ANOMALIES) & (rows["split"] >= 0)]
    rows = rows[(rows["split"] == 1) | ~rows["frame"].isin(depth_benchmark.listed()["frame"])]
    test, quarter = rows["split"] == 1, np.random.default_rng(0).random(len(rows)) < 0.25
    published = kvasir.labels(root).query("split == 1")["label"].value_counts()
    weights = (published / rows.loc[test, "label"].value_counts()).dropna()
    return rows.assign(
        anomaly=rows["label"].isin(KVASIR_ANOMALIES),
        part=np.select([test, quarter], ["test", "validation"], "training"),
        weight=rows["label"].map(weights).where(test, 1.0),
    ).reset_index(drop=True)


def _galar(root: Path) -> pd.DataFrame:
    """Patients 61 to 80 test. The paper does not list its 80:20 split: every fifth validates."""
    rows = galar.read(root)
    choices = [rows["patient"] > 60, rows["patient"] % 5 == 0]
    part = np.select(choices, ["test", "validation"], "training")
    return rows.assign(source="patient " + rows["patient"].astype(str), part=part)


def _write_phantom(root: Path) -> Path:
    for scene in range(5):
        for category in ("healthy", "blood", "lesion"):
            (folder := root / category / f"scene {scene}").mkdir(parents=True, exist_ok=True)
            for position in range(2):
                image = phantom.render(scene, 20 * position, 64, category).image
                Image.fromarray(image).save(folder / f"{position}.png")
    return root
