"""Whose frame a file is, and its side of the user's own split: from folders and groups.csv."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from capsulelib.data import names
from capsulelib.data.paths import below, folded, name_of
from capsulelib.data.tables import read_table
from capsulelib.errors import CapsuleError, note, some

UNKNOWN = "all"  # the source of frames that nothing tells apart
TABLE = "For any other layout, give a CSV file with frame, mask or label, source and part."
DIAGNOSIS = re.compile(
    r"(non?[-_ ]?)?(bleeding|blood|lesions?)|healthy|(ab)?normal|(posi|nega)tive"
)
GROUPS = re.compile(r"groups(\.csv)?\.(csv|tsv|txt|xls[xmb]?|ods|numbers)", re.I)


def place(name: str | Path) -> tuple[str | None, list[str]]:
    """A file's part, and its other folders without those that only say "images" or "masks"."""
    folders, either = name_of(name).split("/")[:-1], f"(?:{names.IMAGES}|{names.MASKS})"
    others = [f for f in folders if not (names.part_of(f) or names.is_folder_of(either, f))]
    return next(filter(None, map(names.part_of, folders)), None), others


def describe(
    root: Path, images: Sequence[Path], classes: bool = False, files: Sequence[Path] = ()
) -> pd.DataFrame:
    """`frame`, `image`, `source`, and `part` if folders split the frames.

    With `classes`, a frame's first folder is its `label`, and no part of its source.
    `files` are all that lie in `root`.
    """
    frames = [name_of(below(root, path)) for path in images]
    rows = pd.DataFrame({"frame": frames, "image": images})
    above = [frame.rpartition("/")[0] for frame in frames]
    places = {folder: place(Path(folder, "frame")) for folder in set(above)}
    parts, folders = zip(*map(places.__getitem__, above), strict=True)
    if classes:
        rows["label"] = [folded(each[0]) if each else "" for each in folders]
    if groups := _groups(root, files):
        rows["source"] = unified(_listed(groups, frames))
    else:
        kept = (
            [f for f in each[classes:] if not DIAGNOSIS.fullmatch(f.lower())] for each in folders
        )
        rows["source"] = unified(_outermost([tuple(each) or (UNKNOWN,) for each in kept]))
    if "training" not in parts or len(set(parts) - {None}) < 2:
        if "test" in parts and len(set(parts)) > 1:
            raise CapsuleError(f"{root} has a test folder. Put the others into train/. {TABLE}")
        return rows
    if None in parts:
        stray = frames[parts.index(None)]
        raise CapsuleError(f"{root} is split into folders, but {stray} is in none. {TABLE}")
    return rows.assign(part=with_test(pd.Series(parts)))


def with_test(parts: pd.Series) -> pd.Series:
    """With no test part, the validation part is what the user holds out."""
    return parts if "test" in set(parts) else parts.replace("validation", "test")


def unified(sources: list[str]) -> list[str]:
    """One spelling for "patient 1", "Patient_1" and "patient01". Joining two never leaks."""
    first: dict[tuple[str, ...], str] = {}
    spelling = {}
    for source in dict.fromkeys(sources):
        words = re.findall(r"\d+|[^\d\s_-]+", folded(source))
        spelling[source] = first.setdefault(tuple(w.lstrip("0") for w in words), source)
    if joined := [f"{other!r} as {one!r}" for other, one in spelling.items() if other != one]:
        note(f"Sources that differ only in spelling are one: read {some(joined)}.")
    return [spelling[source] for source in sources]


def _outermost(paths: list[tuple[str, ...]]) -> list[str]:
    """Paths up to the first folder in which they differ. Below it may be a patient's recordings."""
    depth = 1 + len(os.path.commonprefix(paths))
    if deeper := next((path for path in paths if len(path) > depth), None):
        outer = "/".join(deeper[:depth])
        note(f"All below a folder such as {outer} is one source. A groups.csv can part it.")
    return ["/".join(path[:depth]) for path in paths]


def _groups(root: Path, files: Sequence[Path]) -> Path | None:
    """The table of sources. To pass over one that is not read would mix the patients."""
    tables = [path for path in {*files, *root.iterdir()} if GROUPS.fullmatch(path.name)]
    for path in tables:
        if path.parent == root and path.name.lower() == "groups.csv":
            return path
    if tables:
        raise CapsuleError(
            f"{min(tables)} is not read. Save it as {root / 'groups.csv'}, in the format "
            "'CSV UTF-8' and with the columns frame and source."
        )
    return None


def _listed(path: Path, frames: list[str]) -> list[str]:
    table = read_table(path, ["frame", "source"])
    table = table[~table.map(folded).duplicated()]
    rows = names.match(list(table["frame"]), frames, path, list(table.index))
    if missing := [frame for i, frame in enumerate(frames) if i not in rows]:
        unused = table["frame"].drop(table.index[list(rows.values())])
        hint = [f" Line {n}, {name}, fits no frame, or several." for n, name in unused[:1].items()]
        raise CapsuleError(f"{path} has no row for {some(missing, 3)}.{''.join(hint)}")
    return list(table["source"].iloc[[rows[i] for i in range(len(frames))]])
