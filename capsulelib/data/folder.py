"""Any folder of images with masks."""

import re
from pathlib import Path, PurePosixPath

import pandas as pd
from tqdm import tqdm

from capsulelib.data.images import image_shape, read_mask
from capsulelib.data.paths import find_images
from capsulelib.data.tables import read_table
from capsulelib.errors import CapsuleError

IMAGE_FOLDER = re.compile(r"(image|img|frame)s?", re.IGNORECASE)
MASK_FOLDER = re.compile(r"(mask|annotation|label|gt|ground[-_ ]?truth)s?", re.IGNORECASE)
MASK_ENDING = re.compile(r"[-_. ](mask|gt|seg|label)$", re.IGNORECASE)
HOW = "The mask of images/a.jpg is masks/a.png, or a_mask.png beside the image."


def read(root: Path) -> pd.DataFrame:
    """One row an image. An image with no mask, or an empty one, is healthy.

    `source` comes from groups.csv (`frame`, `source`) if there is one, else from the sub-folder.
    """
    root = Path(root)
    images, masks = _pair(root)
    rows = []
    for key, image in tqdm(images.items(), "Reading masks", delay=2, leave=False):
        mask = masks.get(key)
        if mask and not _marks_anything(mask, image):
            mask = None
        name = image.relative_to(root)
        rows.append((name.as_posix(), image, mask, mask is not None, _place(name) or "all"))
    table = pd.DataFrame(rows, columns=["frame", "image", "mask", "bleeding", "source"])
    for groups in root.iterdir():
        if groups.name.lower() == "groups.csv":
            table["source"] = _sources(groups, list(table["frame"]))
    return table


def is_mask(name: Path) -> bool:
    """Judged by a file's path below the set's folder."""
    return bool(MASK_ENDING.search(name.stem)) or any(map(MASK_FOLDER.fullmatch, name.parent.parts))


def _pair(root: Path) -> tuple[dict[str, Path], dict[str, Path]]:
    """Images and masks, under keys that are equal for an image and its mask."""
    images: dict[str, Path] = {}
    masks: dict[str, Path] = {}
    for path in find_images(root):
        name = path.relative_to(root)
        stem, kind = MASK_ENDING.sub("", name.stem), masks if is_mask(name) else images
        first = kind.setdefault(f"{_place(name)}/{stem}".casefold(), path)
        if first != path:
            raise CapsuleError(f"{first} and {path} have the same name. Rename one. {HOW}")
    if not images or not masks:
        raise CapsuleError(f"There are no {'masks' if images else 'images'} in {root}. {HOW}")
    # A misnamed mask would silently turn a bleeding frame into a healthy one.
    if orphans := [path for key, path in masks.items() if key not in images]:
        raise CapsuleError(f"{len(orphans)} mask(s) match no image, such as {orphans[0]}. {HOW}")
    return images, masks


def _place(name: Path) -> str:
    """The sub-folder, without the folders that only say "images" or "masks"."""
    parts = name.parent.parts
    return "/".join(p for p in parts if not (IMAGE_FOLDER.fullmatch(p) or MASK_FOLDER.fullmatch(p)))


def _marks_anything(mask: Path, image: Path) -> bool:
    marked = read_mask(mask)
    if marked.shape != (shape := image_shape(image)):
        raise CapsuleError(f"{mask} has the shape {marked.shape}, but {image} has {shape}.")
    return bool(marked.any())


def _sources(path: Path, frames: list[str]) -> list[str]:
    """A row may name its frame by any tail of its path, with or without the extension."""
    listed: dict[str, str] = {}
    for line, frame, source in read_table(path, ["frame", "source"]).itertuples():
        if listed.setdefault(frame.replace("\\", "/").casefold(), source) != source:
            raise CapsuleError(f"{path}, line {line}: {frame} already has another source.")
    sources = []
    for frame in frames:
        parts = PurePosixPath(frame.casefold()).parts
        tails = ["/".join(parts[i:]) for i in range(len(parts))]
        names = [name for tail in tails for name in (tail, tail.rpartition(".")[0])]
        if not (known := [listed[name] for name in names if name in listed]):
            raise CapsuleError(f"{path} has no row for {frame}.")
        sources.append(known[0])
    return sources
