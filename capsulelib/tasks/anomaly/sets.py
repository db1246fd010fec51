"""Each data set's protocol. Tables name frames by path, so that none has to fit in memory."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from capsulelib.data import depth_benchmark, galar, kvasir, phantom, seeai
from capsulelib.data.paths import find_images, has_files
from capsulelib.data.splits import thin
from capsulelib.errors import CapsuleError

KVASIR_NORMAL = [kvasir.NORMAL, "pylorus", "ileocecal valve", "reduced mucosal view"]
KVASIR_ANOMALIES = [
    *("angiectasia", kvasir.BLOOD, "erosion", "foreign body", "lymphangiectasia", "ulcer")
]
# Videos of split_0 on which our own models are tuned. Between them they have every anomaly.
KVASIR_HELD = [
    *("04a78ef00c5245e0", "0728084c8da942d9", "2fc3db471f9d44c0", "48579eec79784294"),
    *("3c8d5f0b90d7475d", "4560e83f9afc4685", "6cb700585c4f4070"),
]
NORMAL = ("normal", "healthy")
NO_BOXES = pd.DataFrame(columns=["frame", "left", "top", "right", "bottom"])
KEPT = ["set", "frame", "source", "label", "anomaly", "weight", "unseen"]  # of a scored row
PUBLIC = ("kvasir-capsule", "see-ai", "kvasir-capsule+see-ai", "galar")
NAMES = "kvasir-capsule, see-ai, kvasir-capsule+see-ai, galar, phantom or a folder"


@dataclass(frozen=True)
class Dataset:
    """`table` has `set`, `frame`, `image`, `source`, `label`, `anomaly`, and:

    `part`: "training", "validation" or "test", as the paper splits.
    `held`: among the rows that are not test, whole sources that validate our own models.
    `weight`: how many of the publisher's test frames a row stands for.
    """

    name: str
    table: pd.DataFrame
    boxes: pd.DataFrame = field(default_factory=NO_BOXES.copy)

    @property
    def frames(self) -> pd.DataFrame:
        return self.table[["frame", "part", "source", "label", "anomaly", "image"]]

    def part(self, *names: str) -> pd.DataFrame:
        return self.table[self.table["part"].isin(names)]

    @property
    def held_sample(self) -> pd.DataFrame:
        """The held rows, where no lesion and no video has many."""
        held = self.table[self.table["held"]]
        return thin(held.assign(source=held["source"] + held["label"]), 40)

    @property
    def test(self) -> pd.DataFrame:
        """The test rows, with whether their source is `unseen` in training."""
        rows = self.part("test")
        known = self.part("training", "validation")["source"].unique()
        return rows.assign(unseen=~rows["source"].isin(known))


def present(name: str, data_dir: Path) -> bool:
    return all(has_files(data_dir / part) for part in name.split("+"))


def load(name: str, data_dir: Path, out_dir: Path, only: pd.DataFrame | None = None) -> Dataset:
    """A public set, the phantom, or class folders. `only` lists the frames to keep, by `part`."""
    readers = {"kvasir-capsule": _kvasir, "see-ai": _seeai, "galar": _galar}
    if name in PUBLIC:
        tables = {part: readers[part](data_dir / part) for part in name.split("+")}
    elif name == "phantom":
        tables = {name: _folder(_write_phantom(out_dir / "phantom-classes"))}
    elif (root := Path(name).expanduser().resolve()).is_dir():
        name, tables = root.name, {root.name: _folder(root)}
    else:
        raise CapsuleError(f"dataset is {NAMES}, not {name!r}")
    table = pd.concat(map(_complete, tables.values(), tables), ignore_index=True)
    if only is not None:
        table = table.drop(columns="part").merge(only[["frame", "part"]])
    for part in ("training", "validation", "test"):
        if table.loc[table["part"] == part, "anomaly"].nunique() < 2:
            raise CapsuleError(f"The {part} part of {name} needs normal and abnormal frames.")
    if "kvasir-capsule" in tables and "split" in table:
        return Dataset(name, table, kvasir.boxes(data_dir / "kvasir-capsule"))
    return Dataset(name, table)


def _complete(rows: pd.DataFrame, name: str) -> pd.DataFrame:
    defaults = {
        "set": name,
        "anomaly": ~rows["label"].isin([*NORMAL, *KVASIR_NORMAL]),
        "held": rows["part"] == "validation",
        "weight": 1.0,
    }
    return rows.assign(**{key: value for key, value in defaults.items() if key not in rows})


def _kvasir(root: Path) -> pd.DataFrame:
    """split_0 trains, a random quarter of it validates, and split_1 tests."""
    rows = kvasir.read(root).rename(columns={"video": "source"})
    rows = rows[rows["label"].isin(KVASIR_NORMAL + KVASIR_ANOMALIES) & (rows["split"] >= 0)]
    rows = rows[(rows["split"] == 1) | ~rows["frame"].isin(depth_benchmark.listed()["frame"])]
    test, quarter = rows["split"] == 1, np.random.default_rng(0).random(len(rows)) < 0.25
    published = kvasir.labels(root).query("split == 1")["label"].value_counts()
    weights = (published / rows.loc[test, "label"].value_counts()).dropna()
    return rows.assign(
        part=np.select([test, quarter], ["test", "validation"], "training"),
        held=~test & rows["source"].isin(KVASIR_HELD),
        weight=rows["label"].map(weights).where(test, 1.0),
    )


def _seeai(root: Path) -> pd.DataFrame:
    rows = seeai.read(root)
    part = (rows["block"] % 4).map({1: "test", 2: "validation"}).fillna("training")
    return rows.assign(source="block " + rows["block"].astype(str), part=part)


def _galar(root: Path) -> pd.DataFrame:
    """Patients 61 to 80 test. The paper does not list its 80:20 split: every fifth validates."""
    rows = galar.read(root)
    choices = [rows["patient"] > 60, rows["patient"] % 5 == 0]
    part = np.select(choices, ["test", "validation"], "training")
    return rows.assign(source="patient " + rows["patient"].astype(str), part=part)


def _folder(root: Path) -> pd.DataFrame:
    """<class>/<source>/<frame>. With fewer than five sources, runs of neighbours stand in."""
    paths = [path for path in find_images(root) if path.parent != root]
    names = [path.relative_to(root) for path in paths]
    rows = pd.DataFrame({"frame": [name.as_posix() for name in names], "image": paths})
    rows["label"] = [name.parts[0].lower() for name in names]
    if not rows["label"].isin(NORMAL).any():
        raise CapsuleError(f"{root} needs a folder normal/, beside a folder for each anomaly.")
    rows["source"] = ["/".join(name.parts[1:-1]) for name in names]
    if rows["source"].nunique() < 5:
        classes = rows.groupby("label")["frame"]
        runs = classes.cumcount() * 5 // classes.transform("size")
        rows["source"] = rows["label"] + " " + runs.astype(str)
    # Dealt like cards, the sources with anomalies first, so that each part gets some.
    healthy = rows["label"].isin(NORMAL).groupby(rows["source"]).all().sort_values(kind="stable")
    turn = pd.Series(np.arange(len(healthy)) % 5, healthy.index)
    part = rows["source"].map(turn).map({1: "test", 2: "validation"}).fillna("training")
    return rows.assign(part=part)


def _write_phantom(root: Path) -> Path:
    for scene in range(5):
        for category in ("healthy", "blood", "lesion"):
            (folder := root / category / f"scene {scene}").mkdir(parents=True, exist_ok=True)
            for position in range(2):
                image = phantom.render(scene, 20 * position, 64, category).image
                Image.fromarray(image).save(folder / f"{position}.png")
    return root
