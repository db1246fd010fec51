"""The frames that a teacher labels: `frame`, `image`, `source`, and `part`.

The parts are "training", "validation" and "unseen". Test frames of a source that is also in
another part are "seen".
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from capsulelib.data import (
    datasets,
    depth_benchmark,
    kid2,
    kvasir,
    leaks,
    phantom,
    seeai,
    split_file,
)
from capsulelib.data.paths import has_files
from capsulelib.data.splits import assign_parts, thin
from capsulelib.errors import CapsuleError

PER_SOURCE = {"training": 45, "validation": 15, "unseen": 15}
MOST = 20_000  # of a user's frames, evenly spaced: they are held in memory


class Dataset(NamedTuple):
    name: str
    frames: pd.DataFrame


def load(
    name: str,
    data_dir: Path,
    out_dir: Path,
    only: pd.DataFrame | None = None,
    split: str | Path | None = None,
) -> Dataset:
    """`name` is "kvasir-capsule" (and any SEE-AI), "kid2", "phantom", a folder or "auto"."""
    if name == "auto":
        name = "kvasir-capsule" if has_files(data_dir / "kvasir-capsule") else "phantom"
    if name in ("kvasir-capsule", "kvasir-capsule+see-ai"):
        return Dataset(*_public(data_dir, only, split))
    if name == "phantom":
        root = phantom.write(out_dir / name, 10, 5, size=96)
        return Dataset(name, _with_parts(datasets.read(root, "frames", quiet=True), split))
    path = data_dir / name if name == "kid2" else name
    if name == "kid2" and not has_files(data_dir / name):
        raise CapsuleError(f"KID2 is not in {path}. {kid2.HOW}")
    rows = _with_parts(datasets.read(path, "frames"), split)
    leaks.report(rows, rows["part"].replace({"seen": "test", "unseen": "test"}))
    return Dataset(datasets.name(path), rows)


def _public(
    data_dir: Path, only: pd.DataFrame | None, split: str | Path | None
) -> tuple[str, pd.DataFrame]:
    """Every video with a frame in the paper's benchmark is unseen."""
    name, rows = "kvasir-capsule", kvasir.read(data_dir / "kvasir-capsule")
    rows["source"] = rows["video"]
    if has_files(data_dir / "see-ai"):
        more = seeai.read(data_dir / "see-ai")
        # These sort after the videos, and their order deals out the parts below.
        more["source"] = "see-ai/" + more["block"].astype(str)
        name, rows = f"{name}+see-ai", pd.concat([rows, more], ignore_index=True)
    if split:
        return name, _by_sources(split_file.parts(rows, split))
    rows["part"] = np.where(rows.groupby("source").ngroup() % 8 == 4, "validation", "training")
    rows.loc[rows["source"].isin(depth_benchmark.listed()["video"]), "part"] = "unseen"
    if only is not None:
        rows = rows.drop(columns="part").merge(only[["frame", "part"]])
    parts = [thin(rows[rows["part"] == part], most) for part, most in PER_SOURCE.items()]
    return name, pd.concat(parts, ignore_index=True)[["frame", "image", "source", "part"]]


def _with_parts(rows: pd.DataFrame, split: str | Path | None) -> pd.DataFrame:
    if len(rows) < 10:
        raise CapsuleError(f"Training needs 10 frames, and there are {len(rows)}.")
    if split:
        return _by_sources(split_file.parts(rows, split))
    rows = rows[:: 1 + len(rows) // MOST]
    part = assign_parts(rows, pd.Series(0, rows.index), {3: "validation", 4: "test"})
    return _by_sources(rows.assign(part=part))


def _by_sources(rows: pd.DataFrame) -> pd.DataFrame:
    """At most MOST rows, and each test row as "seen" or "unseen"."""
    rows = rows[:: 1 + len(rows) // MOST].reset_index(drop=True)
    part = rows["part"]
    seen = rows["source"].isin(rows["source"][part != "test"])
    part = part.where(part != "test", seen.map({True: "seen", False: "unseen"}))
    return rows[["frame", "image", "source"]].assign(part=part)
