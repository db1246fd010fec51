"""Which file is the mask of which image."""

import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from capsulelib.data import names, sources
from capsulelib.data.images import read_image
from capsulelib.data.paths import below, is_image, name_of
from capsulelib.errors import CapsuleError, some

UNREAD = ".gz .h5 .json .mat .mha .nii .npz .nrrd .pt .txt .xml".split()  # formats of annotations
HOW = f"The mask of images/a.jpg is masks/a.png, or a_mask.png beside it. {sources.TABLE}"


class NoMasks(CapsuleError):
    """A folder has images alone. It may be one of class folders."""


def pictures(root: Path, files: Sequence[Path]) -> dict[Path, str]:
    """The images and arrays among `files`, with their names below `root`."""
    kept = (path for path in files if is_image(path) or _is_array(path.name))
    return {path: name_of(below(root, path)) for path in kept}


def in_folder_of(kind: str, name: str) -> bool:
    return any(names.is_folder_of(kind, folder) for folder in name.split("/")[:-1])


def is_mask(name: str) -> bool:
    """Judged by a picture's name below the set's folder."""
    worded = names.MASK_WORD.search(names.stem(name.rpartition("/")[2])[-1])
    return bool(worded) or in_folder_of(names.MASKS, name) or _is_array(name)


def without_masks(found: dict[Path, str]) -> list[Path]:
    """The frames among `pictures`. One named as seg_1.png is, is a frame if it has no image."""
    images, masks = _parted(found)
    owner = _owners(images)
    # KID2 keeps its masks in <class>-annotations.
    apart = f"(?:{names.MASKS}|.+-annotations)"
    return [
        path
        for path, name in found.items()
        if not (in_folder_of(apart, name) or _is_array(name) or path in masks and owner(name))
    ]


def pair(root: Path, files: Sequence[Path], found: dict[Path, str]) -> dict[Path, Path | None]:
    """Each image among the pictures `found` with its mask.

    A mask that went unnoticed would turn a bleeding frame into a healthy one, so it raises.
    """
    images, masks = _parted(found)
    owner, pairs = _owners(images), dict[Path, Path | None].fromkeys(images)
    owned = {mask: image for mask, name in masks.items() if (image := owner(name))}
    if images and (orphans := [name for mask, name in masks.items() if mask not in owned]):
        fault = f"{len(orphans):,} mask(s) in {root} match no image, or several"
        raise CapsuleError(f"{fault}: {some(orphans)}. {HOW}")
    for mask, image in owned.items():
        if pairs[image]:
            raise CapsuleError(f"{pairs[image]} and {mask} have the same name. Keep one. {HOW}")
        pairs[image] = mask
    for path in (path for path in files if path.suffix.lower() in UNREAD):
        name = os.path.splitext(name_of(below(root, path)).removesuffix(".gz"))[0]
        notes = path.suffix.lower() == ".txt" and not is_mask(name)
        if not notes and (image := owner(name)) and not pairs[image]:
            raise CapsuleError(f"{path} may annotate {image.name}. Save it as a PNG mask. {HOW}")
    if not owned:
        raise NoMasks(f"There are no {'masks' if images else 'images'} in {root}. {HOW}")
    frame = read_image(next(iter(owned.values())))
    signs = [sign for sign in (_is_black_and_plain, _has_few_colours) if not sign(frame)]
    for image in (image for image, mask in pairs.items() if signs and not mask):
        pixels = read_image(image)
        if any(sign(pixels) for sign in signs):
            raise CapsuleError(f"{image} looks like a mask, but is not named as one. {HOW}")
    return pairs


def _parted(found: dict[Path, str]) -> tuple[dict[Path, str], dict[Path, str]]:
    """The images and the masks. Both images/seg_1.png and masks/seg_1.png may be so named."""
    apart = {names.place(name) for name in found.values() if in_folder_of(names.MASKS, name)}

    def has_twin(name: str) -> bool:
        framed = in_folder_of(names.IMAGES, name) and not in_folder_of(names.MASKS, name)
        return framed and names.place(name) in apart and not _is_array(name)

    masks = {path: name for path, name in found.items() if is_mask(name) and not has_twin(name)}
    return {path: name for path, name in found.items() if path not in masks}, masks


def _owners(images: dict[Path, str]) -> Callable[[str], Path | None]:
    """From the name of a mask to its one image."""
    placed, bare = defaultdict(list), defaultdict(list)
    for path, name in images.items():
        placed[names.place(name)].append(path)
        bare[names.bare(name)].append(path)

    def owner(name: str) -> Path | None:
        *folders, file = key = names.place(name)
        unworded = (*folders, names.MASK_WORD.sub("", file))
        fits = placed.get(key) or placed.get(unworded) or bare.get(names.bare(name), [])
        return fits[0] if len(fits) == 1 else None

    return owner


def _is_array(name: str) -> bool:
    return name.lower().endswith(".npy")


def _has_few_colours(image: np.ndarray) -> bool:
    """As a mask in a colour map has, and no photograph but a dark one."""
    colours = Image.fromarray(image).getcolors(8)
    return bool(colours and len(colours) > 1 and np.ptp(image, axis=(0, 1)).max() > 32)


def _is_black_and_plain(image: np.ndarray) -> bool:
    """Whether it is nearly all black and one or two greys or pure colours, as no photograph is."""
    for step in (16, 2):  # a first glance settles a photograph
        pixels = image[::step, ::step].reshape(-1, 3).astype(int)
        if not ((np.ptp(pixels, axis=1) == 0) | (pixels.min(axis=1) == 0)).all():
            return False
    colours, counts = np.unique(pixels @ [2**16, 2**8, 1], return_counts=True)
    drawn = len(colours) <= 8 or pixels.max(axis=0).min() > 224  # and not just a dark frame
    return bool(len(colours) > 1 and drawn and np.sort(counts)[-3:].sum() > 0.8 * len(pixels))
