"""SEE-AI (Yokote et al.), in class folders as the Capsule Vision 2024 challenge labelled it."""

import re
from pathlib import Path

import pandas as pd

from capsulelib.data.paths import find_images
from capsulelib.errors import CapsuleError

HOW = "Run `capsule data fetch see-ai`."


def read(root: Path) -> pd.DataFrame:
    """One row a file: `frame`, `image`, `label`, `block`, `source` and `part`.

    There are no patient ids. Near numbers probably share a patient, so a source is a block of a
    thousand numbers.
    """
    paths = find_images(root)
    # The challenge files its frames as <class>/<origin>/, with other data sets beside SEE-AI.
    nested = [p for p in paths if p.parent.name.lower() == "see-ai" and p.parent != Path(root)]
    rows = []
    for path in nested or paths:
        if number := re.fullmatch(r"image(\d+)", path.stem.lower()):
            label = path.parents[1 if nested else 0].name
            rows.append((f"{label}/{path.name}", path, label.lower(), int(number[1]) // 1000))
    if not rows:
        raise CapsuleError(f"SEE-AI is not in {root}. {HOW}")
    table = pd.DataFrame(rows, columns=["frame", "image", "label", "block"])
    table["source"] = "block " + table["block"].astype(str)
    table["part"] = (table["block"] % 4).map({1: "test", 2: "validation"}).fillna("training")
    return table.drop_duplicates("frame", ignore_index=True)
