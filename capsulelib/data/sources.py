"""Whose frame a file is, and its side of the user's own split: from folders and groups.csv."""

import os
import re
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

import pandas as pd

from capsulelib.data.paths import below, folded, name_of
from capsulelib.data.tables import read_table
from capsulelib.errors import CapsuleError, note, some

UNKNOWN = "all"  # the source of frames that nothing tells apart
PARTS = {
    "training": r"train(?:ing)?|tr",
    "validation": r"val(?:id(?:ation)?)?|dev",
    "test": r"test(?:ing)?|ts|h[eo]ld[-_ ]?out|eval(?:uation)?",
}
IMAGES = r"(?:(?:jpeg)?image|img|frame)s?"
MASKS = r"(?:mask|annotation|label|gt|ground[-_ ]?truth|seg|segmentation(?:class)?)s?"
DIAGNOSIS = re.compile(
    r"(non?[-_ ]?)?(bleeding|blood|lesions?)|healthy|(ab)?normal|(posi|nega)tive"
)


def is_folder_of(kind: str, folder: str) -> bool:
    """Whether a name says IMAGES or MASKS: alone, or as in train_masks and labelsTr."""
    part = "|".join(PARTS.values())
    return bool(re.fullmatch(rf"(?:(?:{part})[-_ ]?)?{kind}(?:[-_ ]?(?:{part}))?", folder, re.I))


def part_of(folder: str) -> str | None:
    """The key in PARTS of a folder such as train, Test set, imagesTs, 1_train or val2017."""
    extras = rf"{IMAGES}|{MASKS}|((data)?set|data|split|cases|patients|20\d\d)$|^\d\d?[-_. ]"
    bare = re.sub(extras, "", folder.lower()).strip("-_ ")
    if folder.lower() in ("tr", "ts"):  # a patient's initials
        return None
    return next((part for part, words in PARTS.items() if re.fullmatch(words, bare)), None)


def place(name: Path) -> tuple[str | None, list[str]]:
    """A file's part, and its other folders without those that only say "images" or "masks"."""
    folders = PurePosixPath(name_of(name)).parent.parts
    others = [f for f in folders if not (part_of(f) or is_folder_of(f"(?:{IMAGES}|{MASKS})", f))]
    return next(filter(None, map(part_of, folders)), None), others


def describe(root: Path, paths: Sequence[Path], classes: bool = False) -> pd.DataFrame:
    """`frame`, `image`, `source`, and `given` if folders split the frames.

    With `classes`, a frame's first folder is its `label`, and no part of its source.
    """
    names = [below(root, path) for path in paths]
    rows = pd.DataFrame({"frame": list(map(name_of, names)), "image": paths})
    places = {parent: place(name) for parent, name in {n.parts[:-1]: n for n in names}.items()}
    given, folders = zip(*(places[name.parts[:-1]] for name in names), strict=True)
    if classes:
        rows["label"] = [folded(each[0]) if each else "" for each in folders]
    sources = [
        "/".join(f for f in each[classes:] if not DIAGNOSIS.fullmatch(f.lower())) or UNKNOWN
        for each in folders
    ]
    if groups := [path for path in root.iterdir() if path.name.lower() == "groups.csv"]:
        sources = _listed(groups[0], list(rows["frame"]))
    else:
        sources = _outermost(sources)
    rows["source"] = unified(sources)
    if "training" not in given or len(set(given) - {None}) < 2:
        if len(found := set(given)) > 1 and "test" in found:
            raise CapsuleError(f"{root} has a test folder. Put the other frames into train/.")
        return rows
    if None in given:
        stray = rows["frame"][given.index(None)]
        raise CapsuleError(f"{root} is split into folders, but {stray} is in none of them.")
    # With no test folder, the validation folder is what the user holds out.
    return rows.assign(given=given).replace(
        {"given": {} if "test" in given else {"validation": "test"}}
    )


def _outermost(sources: list[str]) -> list[str]:
    """Paths up to the first folder in which they differ. Below it may be a patient's recordings."""
    paths = {source: source.split("/") for source in sources}
    depth = 1 + len(os.path.commonprefix(list(paths.values())))
    if deeper := [source for source, path in paths.items() if len(path) > depth]:
        outer = "/".join(paths[deeper[0]][:depth])
        note(f"All below a folder such as {outer} is one source. A groups.csv can part it.")
    return ["/".join(paths[source][:depth]) for source in sources]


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


def _listed(path: Path, frames: list[str]) -> list[str]:
    """A row may name its frame by any tail of its path, with or without the extension."""
    listed: dict[str, str] = {}
    for line, frame, source in read_table(path, ["frame", "source"]).itertuples():
        name = folded(frame.replace("\\", "/")).removeprefix("./")
        if folded(listed.setdefault(name, source)) != folded(source):
            raise CapsuleError(f"{path}, line {line}: {frame} already has another source.")
    sources = []
    for frame in frames:
        parts = PurePosixPath(folded(frame)).parts
        tails = ["/".join(parts[i:]) for i in range(len(parts))]
        names = [name for tail in tails for name in (tail, tail.rpartition(".")[0])]
        if not (known := [listed[name] for name in names if name in listed]):
            raise CapsuleError(f"{path} has no row for {frame}.")
        sources.append(known[0])
    return sources
