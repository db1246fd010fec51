"""Mask files as labels, and which of the labels mark the lesion.

A label is a grey level as it is, or a colour as COLOUR + 0xRRGGBB. A set's masks are judged
together: 255 can be the lesion in one set, and the border to ignore in another.
"""

import os
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import ImageColor, ImageOps

from capsulelib.data import pages
from capsulelib.data.pixels import ORIENTATION, Page, check_size
from capsulelib.data.runs import Runs
from capsulelib.errors import CapsuleError, note, some

COLOUR, CLEAR = 2**32, -(2**32)  # the second is a transparent pixel
VOID = 255  # beside class numbers it means "ignore", as in Pascal VOC and Cityscapes
NUMBERS = 32  # class numbers lie below this, and visible greys above
PLAIN = ("1", "L", "P", "P;1", "P;2", "P;4", "RGB")  # the PNG layouts that `_plain` reads
Label = str | int | None  # as a user gives it: "2", "1,3", "#ff0000", "255,0,0" or "red"


class Legend(NamedTuple):
    """The labels of the lesion, and those that count for nothing. Any other is healthy."""

    marked: tuple[int, ...]
    ignored: tuple[int, ...] = ()

    def __str__(self) -> str:
        marked, ignored = (some([_name(label) for label in part]) for part in self)
        return f"{marked or 'nothing'} marks the lesion" + f", {ignored} is ignored" * bool(ignored)

    def read(self, path: str | Path) -> tuple[np.ndarray, np.ndarray]:
        """A file's marked pixels and its ignored ones, as bool (H, W)."""
        runs, _ = read_runs(path)
        return runs.where(self.marked), runs.where(self.ignored)


@dataclass
class Census:
    """The labels of one mask or of a whole set."""

    pixels: Counter[int] = field(default_factory=Counter)
    edge: Counter[int] = field(default_factory=Counter)  # the outermost pixels show the background
    numbers: dict[int, int] = field(default_factory=dict)  # the label of each palette index

    def add(self, runs: Runs, numbers: dict[int, int]) -> Runs:
        """Count what `read_runs` gave."""
        self.edge.update(runs.counts(_edge(*runs.shape)))
        self.pixels.update(runs.counts())
        self.numbers |= numbers
        return runs

    def legend(self, label: Label, where: object, join: bool = False) -> Legend:
        """What `label` chooses; else the one label beside the background, or with `join` all."""
        ignored = {each for each in self.pixels if CLEAR < each < 0}  # as PyTorch's losses take it
        void = {VOID, self.numbers.get(VOID, VOID)} & self.pixels.keys()
        numbered = {*range(1, NUMBERS), *(self.numbers.get(i) for i in range(1, NUMBERS))} - void
        ask = f"The labels of {where} are {self}. Say which is the lesion with --label"
        if label is None or label == "":
            if void and numbered & self.pixels.keys() and self.pixels[0]:
                raise CapsuleError(f"{ask}. Unless you choose it too, 255 is then ignored.")
            marked = self._foreground(self.pixels.keys() - ignored, ask)
            if len(marked) > 1 and not join:
                raise CapsuleError(f"{ask}, or join several with commas.")
        elif (marked := self._chosen(str(label))) <= numbered:
            ignored |= void
        return Legend(tuple(sorted(marked)), tuple(sorted(ignored)))

    def __str__(self) -> str:
        indices = {label: f"{i} = " for i, label in self.numbers.items() if i != label}
        return some(
            [
                f"{indices.get(label, '')}{_name(label)} ({count / self.pixels.total():.1%})"
                for label, count in self.pixels.most_common()
            ],
            most=12,
        )

    def _foreground(self, labels: set[int], ask: str) -> set[int]:
        opaque, (edge, count) = labels - {CLEAR}, self.edge.most_common(1)[0]
        around = edge if count > 2 / 3 * self.edge.total() else None
        if opaque == {0} and self.pixels[CLEAR] > self.pixels[0]:
            return opaque  # black paint on a transparent layer
        if 0 in opaque:
            if around in opaque - {0}:
                raise CapsuleError(f"{ask}: {_name(edge)} runs around them, as a background would.")
            return opaque - {0}
        if len(opaque) > 1 and around in opaque:
            return opaque - {edge}
        if CLEAR not in labels and (len(opaque) > 1 or max(opaque, default=0) >= COLOUR):
            raise CapsuleError(f"{ask}: none of them is plainly the background.")
        return opaque

    def _chosen(self, text: str) -> set[int]:
        words = re.findall(r"[^\s,()\[\]]+", text)
        if len(words) == 3 and all(word.isdecimal() for word in words):
            if (colour := _label(map(int, words))) in self.pixels and colour not in (0, 1):
                return {colour}
        chosen = set()
        for word in words or [text]:
            if word.isdecimal():
                known = int(word) in self.pixels or int(word) not in self.numbers
                chosen.add(int(word) if known else self.numbers[int(word)])
                continue
            try:
                chosen.add(_label(ImageColor.getrgb(word)[:3]))
            except ValueError as error:
                how = "a number or a colour such as '#ff0000', or several with commas"
                raise CapsuleError(f"--label is {how}, not {text!r}.") from error
        return chosen


def read_mask(path: str | Path, label: Label = None) -> np.ndarray:
    """The lesion in one file, as bool (H, W). It raises if only a `label` can tell it."""
    runs = (census := Census()).add(*read_runs(path))
    legend = census.legend(label, path, join=True)
    if not label and len(legend.marked) > 1:
        note(f"The classes of {path} are joined: {legend}. `label` chooses among them.")
    return runs.where(legend.marked)


def read_runs(path: str | Path) -> tuple[Runs, dict[int, int]]:
    """What `read_labels` gives, as runs."""
    if os.fspath(path).lower().endswith(".png"):
        with pages.first(path) as page:
            if found := _plain(page):
                return found
    labels, numbers = read_labels(path)
    return Runs.of(labels), numbers


def read_labels(path: str | Path) -> tuple[np.ndarray, dict[int, int]]:
    """A file's labels, int64 (H, W), and for a palette the label of each index that it uses."""
    if Path(path).suffix.lower() == ".npy":
        return _labels(_array(path), path, False), {}
    with pages.first(path) as page:
        if page.total > 1:
            raise CapsuleError(f"The mask {path} has {page.total} pages. Save one a file.")
        pixels, image = page.decode(), page.image
        lossy = image is not None and image.format in ("JPEG", "MPO")
        labels = _labels(pixels, path, lossy)
        if image is None or image.mode != "P":
            return labels, {}
        indices = np.asarray(ImageOps.exif_transpose(image))
    used, places = np.unique(indices, return_index=True)
    if len(used) > 1 and not pixels.any():  # saved with no palette
        return indices.astype(np.int64), {}
    return labels, dict(zip(used.tolist(), labels.flat[places].tolist(), strict=True))


def _plain(page: Page) -> tuple[Runs, dict[int, int]] | None:
    """The usual mask, an opaque PNG of flat classes, is judged by its runs and not its pixels."""
    image: Any = page.image
    if image is None or image.format != "PNG" or image.tile[0][3] not in PLAIN:
        return None
    if image.has_transparency_data or image.getexif().get(ORIENTATION, 1) != 1:
        return None
    if image.mode == "RGB":
        runs = Runs.of(np.frombuffer(image.tobytes("raw", "RGBX"), "<u4").reshape(page.shape))
    else:
        runs = Runs.of(np.asarray(image.convert("L") if image.mode == "1" else image))
    if len(used := sorted(set(runs.labels.tolist()))) > NUMBERS:
        return None
    if image.mode == "P":
        palette = image.getpalette() or []
        colours = [palette[3 * index : 3 * index + 3] for index in used]
    else:
        colours = [[*v.to_bytes(4, "little")[:3]] if image.mode == "RGB" else [v] * 3 for v in used]
    found = [_label(colour) for colour in colours if colour]
    if len(set(found)) < len(used) or (len(used) > 2 and sorted(found)[-2] >= NUMBERS):
        return None  # it has no palette, or may have soft edges
    labels = np.array(found)[np.searchsorted(used, runs.labels)]
    numbers = dict(zip(used, found, strict=True)) if image.mode == "P" else {}
    return Runs(labels, runs.lengths, runs.shape), numbers


@lru_cache(16)
def _edge(height: int, width: int) -> np.ndarray:
    """The flat places of the outermost pixels."""
    row, column = np.arange(width), width * np.arange(height)
    return np.sort(np.r_[row, row + column[-1], column, column + width - 1])


def _array(path: str | Path) -> np.ndarray:
    try:
        array = np.load(path, mmap_mode="r", allow_pickle=False)
    except (OSError, ValueError, EOFError) as error:
        raise CapsuleError(f"{path} is damaged, or no array of numbers.") from error
    array = array[0] if array.ndim == 3 and len(array) == 1 else array
    pictured = array.ndim == 3 and array.shape[2] in (1, 3)
    if not (array.ndim == 2 or pictured) or array.dtype.kind not in "biuf" or not array.size:
        raise CapsuleError(f"{path} is {array.dtype} {array.shape}; a mask is numbers (H, W).")
    check_size(array.shape[1], array.shape[0], path)
    return np.array(array)


def _labels(pixels: np.ndarray, path: object, lossy: bool) -> np.ndarray:
    pixels, clear = np.atleast_3d(pixels), None
    if pixels.shape[2] in (2, 4):
        pixels, alpha = pixels[..., :-1], pixels[..., -1]
        if alpha.any() or (pixels == pixels[0, 0]).all():  # else a renderer left it at zero
            clear = alpha <= (alpha.max() / 2 if len(np.unique(alpha)) > 2 else 0)
    if pixels.dtype.kind == "f" and (pixels % 1).any():
        if not 0 <= pixels.min() <= pixels.max() <= 1:
            raise CapsuleError(f"{path} holds neither whole numbers nor shares from 0 to 1.")
        pixels = pixels > 0.5
    pixels = pixels.astype(np.int64)
    labels = pixels[..., 0]
    if (coloured := (pixels[..., 1:] != pixels[..., :1]).any(axis=2)).any():
        pixels = pixels >> 8 if pixels.max() > 255 else pixels
        labels = np.where(coloured, COLOUR + pixels @ [2**16, 2**8, 1], pixels[..., 0])
    if clear is not None and clear.any():
        pixels[clear], labels = 0, np.where(clear, CLEAR, labels)
    if lossy or _is_soft(labels):
        labels = np.where(labels == CLEAR, CLEAR, _sharpened(pixels, path))
    return labels


def _is_soft(labels: np.ndarray) -> bool:
    """Whether the further labels are blends along an edge. A class would cover an area."""
    counts = _counts(labels[labels != CLEAR])
    if len(counts) <= 2 or sum(label >= NUMBERS for label in counts) <= 1:
        return False
    corner = labels[:-1, :-1]
    steady = (corner == labels[1:, :-1]) & (corner == labels[:-1, 1:]) & (corner == labels[1:, 1:])
    further = ~np.isin(corner, [CLEAR, *sorted(counts, key=counts.__getitem__)[-2:]])
    return bool(further.any() and steady[further].mean() < 0.2)


def _sharpened(pixels: np.ndarray, path: object) -> np.ndarray:
    """Two labels from a mask with soft edges or JPEG noise, parted half way."""
    from scipy import ndimage

    top = 255 if pixels.max() <= 255 else 65535
    pixels = np.broadcast_to(pixels * 255 // top, (*pixels.shape[:2], 3))
    spread = ndimage.morphological_gradient(pixels, (5, 5, 1)).max(axis=2)
    flat = pixels[spread <= 12] if (spread <= 12).any() else pixels.reshape(-1, 3)
    common = np.quantile(flat, 0.5, axis=0, method="lower")
    distance = np.abs(pixels - common).max(axis=2)
    if distance.max() < NUMBERS:
        if distance.any() and not common.any():
            raise CapsuleError(f"{path} has lost its class numbers to JPEG. Save masks as PNG.")
        return np.full(distance.shape, _rounded(common))
    other = np.median(pixels[distance >= 0.75 * distance.max()], axis=0)
    if (np.minimum(*(np.abs(flat - end).max(axis=1) for end in (common, other))) > 64).any():
        raise CapsuleError(f"{path} has several classes, blurred. Save it as PNG, unsmoothed.")
    ends = [_rounded(end) for end in (common, other)]
    if not (distance[spread <= 12] >= NUMBERS).any() and ends[0] == 0 and ends[1] < COLOUR:
        ends[1] = 255  # too small to have kept its brightness
    nearer = (pixels - common) @ (other - common) > (other - common) @ (other - common) / 2
    return np.where(nearer, ends[1], ends[0])


def _rounded(colour: np.ndarray) -> int:
    """The same label for a colour in every file, whatever the noise."""
    return _label(np.minimum(255, np.rint(colour / 64).astype(int) * 64).tolist())


def _label(colour: Iterable[int]) -> int:
    red, green, blue = colour
    return red if red == green == blue else COLOUR + (red << 16) + (green << 8) + blue


def _name(label: int) -> str:
    if label == CLEAR:
        return "transparent"
    return f"#{label - COLOUR:06x}" if label >= COLOUR else str(label)


def _counts(labels: np.ndarray) -> dict[int, int]:
    found, counts = np.unique(labels, return_counts=True)
    return dict(zip(found.tolist(), counts.tolist(), strict=True))
