"""Each data set's protocol. Tables name frames by path, so that none has to fit in memory."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from capsulelib.data import (
    depth_benchmark,
    galar,
    kvasir,
    leaks,
    phantom,
    seeai,
    sources,
    split_file,
)
from capsulelib.data.frames import stills
from capsulelib.data.paths import folded, has_files, name_of
from capsulelib.data.splits import assign_parts, thin
from capsulelib.errors import CapsuleError, note, some

KVASIR_NORMAL = [kvasir.NORMAL, "pylorus", "ileocecal valve", "reduced mucosal view"]
KVASIR_ANOMALIES = [
    *("angiectasia", kvasir.BLOOD, "erosion", "foreign body", "lymphangiectasia", "ulcer")
]
KVASIR_HELD = kvasir.VALIDATION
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


def load(
    name: str,
    data_dir: Path,
    out_dir: Path,
    only: pd.DataFrame | None = None,
    normal: str = "",
    split: str | Path | None = None,
) -> Dataset:
    """A public set, the phantom, or class folders. `only` lists the frames to keep, by `part`.

    `normal` names the class folders that are normal, with commas. `split` is a CSV file that
    replaces our split.
    """
    public, own = name in PUBLIC, name not in (*PUBLIC, "phantom")
    name, table = read(name, data_dir, out_dir, normal)
    if split:
        table = _resplit(table, split)
    elif not public:
        table = with_parts(table)
    if own:
        leaks.report(table, table["part"])
    if only is not None:
        table = table.drop(columns="part").merge(only[["frame", "part"]])
    for part in ("training", "validation", "test"):
        if table.loc[table["part"] == part, "anomaly"].nunique() < 2:
            raise CapsuleError(f"The {part} part of {name} needs normal and abnormal frames.")
    if public and "kvasir-capsule" in name:
        return Dataset(name, table, kvasir.boxes(data_dir / "kvasir-capsule"))
    return Dataset(name, table)


def read(name: str, data_dir: Path, out_dir: Path, normal: str = "") -> tuple[str, pd.DataFrame]:
    """A set's name and its frames. Only a public set's have their `part` yet."""
    if normal and name in (*PUBLIC, "phantom"):
        raise CapsuleError(f"--normal is for class folders of your own, and not for {name}.")
    readers = {"kvasir-capsule": _kvasir, "see-ai": _seeai, "galar": _galar}
    if name in PUBLIC:
        tables = {part: readers[part](data_dir / part) for part in name.split("+")}
    elif name == "phantom":
        tables = {name: _folder(_write_phantom(out_dir / "phantom-classes"))}
    elif (root := Path(name).expanduser().resolve()).is_dir():
        name, rows = name_of(root.name), _folder(root, normal)
        tables, classes = {name: rows}, rows.groupby("anomaly")["label"].unique()
        note(f"Normal: {some(list(classes[False]))}. Anomalies: {some(list(classes[True]), 20)}.")
    else:
        raise CapsuleError(f"dataset is {NAMES}, not {name!r}")
    return name, pd.concat(map(_complete, tables.values(), tables), ignore_index=True)


def with_parts(rows: pd.DataFrame) -> pd.DataFrame:
    """Our split of class folders. Sources with anomalies are dealt first, so each part has some."""
    part = assign_parts(rows, ~rows["anomaly"], {1: "test", 2: "validation"})
    return rows.assign(part=part, held=part == "validation")


def _resplit(ours: pd.DataFrame, split: str | Path) -> pd.DataFrame:
    """The weights and the held sources belong to our split, and go with it."""
    rows = split_file.parts(ours, split, "anomaly")
    same = "part" in ours and list(rows["part"]) == list(ours["part"])
    return rows if same else rows.assign(held=rows["part"] == "validation", weight=1.0)


def _complete(rows: pd.DataFrame, name: str) -> pd.DataFrame:
    defaults = {
        "set": name,
        "anomaly": ~rows["label"].isin([*NORMAL, *KVASIR_NORMAL]),
        "held": rows.get("part") == "validation",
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


def _folder(root: Path, normal: str = "") -> pd.DataFrame:
    """<class>/<source>/<frame>, perhaps within train/ and test/."""
    paths = stills(root)
    if loose := {path for path in paths if not sources.place(path.relative_to(root))[1]}:
        note(f"Skipped what is in no class folder: {some(sorted(path.name for path in loose))}.")
    how = f"{root} needs a folder normal/, or those of --normal, beside a folder for each anomaly."
    if len(loose) == len(paths):
        raise CapsuleError(how)
    rows = sources.describe(root, [path for path in paths if path not in loose], classes=True)
    classes = sorted(set(rows["label"]))
    named = [folded(each) for each in normal.split(",") if each.strip()]
    rows["anomaly"] = ~rows["label"].isin(named or NORMAL)
    if rows["anomaly"].nunique() < 2 or set(named) - set(classes):
        raise CapsuleError(f"{how} Its classes are: {some(classes, 20)}.")
    return rows


def _write_phantom(root: Path) -> Path:
    for scene in range(5):
        for category in ("healthy", "blood", "lesion"):
            (folder := root / category / f"scene {scene}").mkdir(parents=True, exist_ok=True)
            for position in range(2):
                image = phantom.render(scene, 20 * position, 64, category).image
                Image.fromarray(image).save(folder / f"{position}.png")
    return root
