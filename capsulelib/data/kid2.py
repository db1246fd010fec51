"""KID Dataset 2 (Koulaouzidis et al.): the vascular lesions that eNCApsulate segments."""

import re
from pathlib import Path

import pandas as pd

from capsulelib.data.paths import find_images
from capsulelib.errors import CapsuleError

HOW = "It needs registration: apply at mdss.uth.gr/datasets/endoscopy/kid and unpack it there."


def read(root: Path) -> pd.DataFrame:
    """Every vascularN with its mask vascularNm, and as healthy frames any normal* folder.

    There are no patient ids, so `source` is only "vascular" or "normal".
    """
    paths = find_images(root)
    masks = {path.stem.lower(): path for path in paths}
    rows: list[tuple[str, Path, Path | None, bool, str]] = []
    for path in paths:
        frame, stem = path.relative_to(root).as_posix(), path.stem.lower()
        if re.fullmatch(r"vascular\d+", stem):
            if stem + "m" not in masks:
                raise CapsuleError(f"{path} has no mask {stem}m.png in vascular-annotations.")
            rows.append((frame, path, masks[stem + "m"], True, "vascular"))
        elif path.parent.name.lower().startswith("normal"):
            rows.append((frame, path, None, False, "normal"))
    table = pd.DataFrame(rows, columns=["frame", "image", "mask", "bleeding", "source"])
    if not table["bleeding"].any():
        raise CapsuleError(f"KID2 is not in {root}. {HOW}")
    return table
