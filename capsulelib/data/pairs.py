"""Which file is the mask of which image."""

import os
import re
from collections import defaultdict
from functools import lru_cache
from pathlib import Path

import numpy as np
from PIL import Image

from capsulelib.data import sources
from capsulelib.data.images import read_image
from capsulelib.data.paths import below, folded, is_image
from capsulelib.errors import CapsuleError, some

WORDS = r"(?:mask|gt|ground[-_ ]?truth|seg(?:m|mentation)?|label|ann(?:o|otation)?)s?"
MASK_AFFIX = re.compile(rf"(?:(?:[-_. ]+|(?<=\d)){WORDS})+$|^{WORDS}(?:[-_. ]+|(?=\d))", re.I)
IMAGE_AFFIX = re.compile(r"[-_. ]+(?:image|img)$|^(?:image|img|frame)(?:[-_. ]+|(?=\d))")
UNREAD = ".gz .h5 .json .mat .mha .nii .npz .nrrd .pt .txt .xml".split()  # formats of annotations
HOW = "The mask of images/a.jpg is masks/a.png, or a_mask.png beside the image."


class NoMasks(CapsuleError):
    """A folder has images alone. It may be one of class folders."""


def is_mask(name: Path) -> bool:
    """Judged by a file's path below the set's folder."""
    return bool(MASK_AFFIX.search(name.stem)) or _within(sources.MASKS, name)


def pair(root: Path, files: list[Path]) -> tuple[dict[Path, Path | None], list[Path]]:
    """Each image among `files` with its mask, and the files that are neither.

    A mask that went unnoticed would turn a bleeding frame into a healthy one, so it raises.
    """
    names = {path: below(root, path) for path in files}
    keys = {path: _key(name) for path, name in names.items()}
    read = [path for path in names if is_image(path) or path.suffix.lower() == ".npy"]
    beside = {keys[path] for path in read if _within(sources.MASKS, names[path])}
    images: dict[tuple[str, str], Path] = {}
    masks = []
    for path in read:
        # Both images/seg_1.png and masks/seg_1.png may be so named.
        framed = _within(sources.IMAGES, names[path]) and not _within(sources.MASKS, names[path])
        if (is_mask(names[path]) and not (framed and keys[path] in beside)) or not is_image(path):
            masks.append(path)
        elif (first := images.setdefault(keys[path], path)) != path:
            raise CapsuleError(f"{first} and {path} have the same name. Rename one. {HOW}")
    bare = defaultdict(list)
    for (place, stem), path in images.items():
        bare[place, IMAGE_AFFIX.sub("", stem)].append(path)

    def owner(mask: Path) -> Path | None:
        place, stem = keys[mask]
        stripped = place, MASK_AFFIX.sub("", stem)
        alike = bare.get(stripped, [])
        return (
            images.get(keys[mask])
            or images.get(stripped)
            or (alike[0] if len(alike) == 1 else None)
        )

    pairs: dict[Path, Path | None] = dict.fromkeys(images.values())
    if orphans := [names[mask] for mask in masks if images and not owner(mask)]:
        raise CapsuleError(
            f"{len(orphans)} mask(s) in {root} match no image: {some(orphans)}. {HOW}"
        )
    for mask in masks:
        if (image := owner(mask)) and pairs[image]:
            raise CapsuleError(f"{pairs[image]} and {mask} have the same name. Keep one. {HOW}")
        if image:
            pairs[image] = mask
    others = sorted(names.keys() - set(read))
    for path in others:
        if path.suffix.lower() in UNREAD and (image := owner(path)) and not pairs[image]:
            if path.suffix.lower() != ".txt" or is_mask(names[path]):
                raise CapsuleError(
                    f"{path} may annotate {image.name}. Save it as a PNG mask. {HOW}"
                )
    if not images or not masks:
        raise NoMasks(f"There are no {'masks' if images else 'images'} in {root}. {HOW}")
    frame = read_image(next(image for image, mask in pairs.items() if mask))
    signs = [sign for sign in (_looks_like_a_mask, _has_few_colours) if not sign(frame)]
    for image in (image for image, mask in pairs.items() if signs and not mask):
        pixels = read_image(image)
        if any(sign(pixels) for sign in signs):
            raise CapsuleError(f"{image} looks like a mask, but is not named as one. {HOW}")
    return pairs, others


def _within(kind: str, name: Path) -> bool:
    return _is_among(kind, name.parts[:-1])


@lru_cache(4096)
def _is_among(kind: str, folders: tuple[str, ...]) -> bool:
    return any(sources.is_folder_of(kind, folder) for folder in folders)


def _key(name: Path) -> tuple[str, str]:
    """Equal for images/a.jpg and masks/A.png."""
    return _place(name.parts[:-1]), folded(os.path.splitext(name.name.removesuffix(".gz"))[0])


@lru_cache(4096)
def _place(folders: tuple[str, ...]) -> str:
    part, others = sources.place(Path(*folders, "frame"))
    return folded("/".join([part or "", *others]))


def _has_few_colours(image: np.ndarray) -> bool:
    """As a mask in a colour map has, and no photograph but a dark one."""
    colours = Image.fromarray(image).getcolors(8)
    return bool(colours and len(colours) > 1 and np.ptp(image, axis=(0, 1)).max() > 32)


def _looks_like_a_mask(image: np.ndarray) -> bool:
    """Whether it is nearly all black and one or two greys or pure colours, as no photograph is."""
    for step in (16, 2):  # a first glance settles a photograph
        pixels = image[::step, ::step].reshape(-1, 3).astype(int)
        if not ((np.ptp(pixels, axis=1) == 0) | (pixels.min(axis=1) == 0)).all():
            return False
    colours, counts = np.unique(pixels @ [2**16, 2**8, 1], return_counts=True)
    drawn = len(colours) <= 8 or pixels.max(axis=0).min() > 224  # and not just a dark frame
    return bool(len(colours) > 1 and drawn and np.sort(counts)[-3:].sum() > 0.8 * len(pixels))
