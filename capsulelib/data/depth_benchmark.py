"""The 25 Kvasir-Capsule frames on which eNCApsulate shows depth. No model here trains on them."""

import json
from pathlib import Path

import pandas as pd

from capsulelib.data.files import ASSETS
from capsulelib.data.paths import find_images


def listed() -> pd.DataFrame:
    """`frame`, `video` and `category`."""
    names = json.loads((ASSETS / "splits" / "depth-benchmark.json").read_bytes())
    rows = [(frame, frame.split("_")[0], kind) for kind in names for frame in names[kind]]
    return pd.DataFrame(rows, columns=["frame", "video", "category"])


def read(data_dir: Path) -> pd.DataFrame:
    """The listed frames that are present, with `image`: in a folder of their own, or in the set."""
    found = find_images(data_dir / "kvasir-capsule") + find_images(data_dir / "depth-benchmark")
    paths, table = {path.stem.lower(): path for path in found}, listed()
    return table.assign(image=[paths.get(Path(name).stem) for name in table["frame"]]).dropna()
