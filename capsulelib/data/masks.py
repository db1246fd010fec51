"""Mask files as labels, and which of the labels mark the lesion.

A label is a grey level as it is, or a colour as COLOUR + 0xRRGGBB. A set's masks are judged
together: 255 can be the lesion in one set, and the border to ignore in another.
"""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageColor, ImageOps

from capsulelib.data.pixels import check_size
from capsulelib.data.runs import Runs
from capsulelib.errors import CapsuleError, note, some

COLOUR, CLEAR = 2**32, -(2**32)  # the second is a transparent pixel
VOID = 255  # beside class numbers it means "ignore", as in Pascal VOC and Cityscapes
NUMBERS = 32  # class numbers lie below this, and visible greys above
LOSSY = (".jfif", ".jpeg", ".jpg")
Label = str | int | None  # as a user gives it: "2", "1,3", "#ff0000", "255,0,0" or "red"
Class = tuple[str, str | int]  # ("name", "blood"), ("number", 2), ("YOLO", 0) or ("level", 255)


@dataclass(frozen=True)
class Legend:
    """The labels of the lesion, and those that count for nothing. Any other is healthy.

    `classes` has every way in which the set calls a class, and whether that is the lesion.
    A `binary` set has no other class but the background. Predictions are read by these two.
    """

    marked: tuple[int, ...]
    ignored: tuple[int, ...] = ()
    classes: Mapping[Class, bool] = field(default_factory=dict, compare=False, repr=False)
    binary: bool = field(default=True, compare=False, repr=False)

    def __str__(self) -> str:
        marked, ignored = (some(list(map(spelt, part))) for part in (self.marked, self.ignored))
        return f"{marked or 'nothing'} marks the lesion" + f", {ignored} is ignored" * bool(ignored)


def class_of(label: int) -> Class:
    return "number" if 0 < label < NUMBERS else "level", label


def spelt(label: int) -> str:
    if label == CLEAR:
        return "transparent"
    return f"#{label - COLOUR:06x}" if label >= COLOUR else str(label)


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
        elif (marked := self.chosen(str(label))) <= numbered:
            ignored |= void
        shown = self.pixels.keys() - ignored - {CLEAR}
        classes = {class_of(each): each in marked for each in shown}
        indices = {i: each for i, each in self.numbers.items() if i and COLOUR <= each}
        classes |= {("number", i): each in marked for i, each in indices.items() if each in shown}
        binary = shown - marked <= {0} or len(shown - marked) == 1 and CLEAR not in self.pixels
        return Legend(tuple(sorted(marked)), tuple(sorted(ignored)), classes, binary)

    def __str__(self) -> str:
        indices = {label: f"{i} = " for i, label in self.numbers.items() if i != label}
        return some(
            [
                f"{indices.get(label, '')}{spelt(label)} ({count / self.pixels.total():.1%})"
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
                raise CapsuleError(f"{ask}: {spelt(edge)} runs around them, as a background would.")
            return opaque - {0}
        if len(opaque) > 1 and around in opaque:
            return opaque - {edge}
        if CLEAR not in labels and (len(opaque) > 1 or max(opaque, default=0) >= COLOUR):
            raise CapsuleError(f"{ask}: none of them is plainly the background.")
        return opaque

    def chosen(self, text: str) -> set[int]:
        """The labels that a user's numbers, palette indices or colours stand for."""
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
    """A true mask's labels, with soft edges made hard, and the label of each palette index."""
    runs, numbers = read_as_saved(path, faded=True)
    labels = runs.labels
    if labels.dtype.kind == "f" and (labels % 1).any():
        if not 0 <= labels.min() <= labels.max() <= 1:
            raise CapsuleError(f"{path} holds neither whole numbers nor shares from 0 to 1.")
        return Runs.of((runs.pixels() > 0.5).astype(np.int64)), {}
    runs = replace(runs, labels=labels.astype(np.int64))
    if Path(path).suffix.lower() in LOSSY or _is_soft(runs):
        labels = runs.pixels()
        return Runs.of(np.where(labels == CLEAR, CLEAR, _sharpened(labels, path))), {}
    return runs, numbers


def read_as_saved(path: str | Path, faded: bool = False) -> tuple[Runs, dict[int, int]]:
    """A file's labels, in its own type of number. With `faded`, paint may be half transparent."""
    image = _open(Path(path))
    if isinstance(image, np.ndarray):
        return Runs.of(image), {}
    if image.mode[0] in "IF" or image.mode in ("1", "L") and not image.has_transparency_data:
        return Runs.of(np.asarray(image.convert("L") if image.mode == "1" else image)), {}
    runs = Runs.of(np.asarray(image.convert("RGBA")).view("<u4")[..., 0])
    red, green, blue, alpha = runs.labels.view(np.uint8).reshape(-1, 4).T.astype(np.int64)
    grey = (red == green) & (green == blue)
    labels = np.where(grey, red, COLOUR + (red << 16) + (green << 8) + blue)
    if (soft := len(np.unique(alpha)) > 2) and not faded:
        raise CapsuleError(f"{path} is partly transparent. Save it as grey levels.")
    if alpha.any() or len(labels) == 1:  # else a renderer left it at zero
        labels[alpha <= soft * alpha.max() / 2] = CLEAR
    runs = replace(runs, labels=labels)
    if image.mode != "P":
        return runs, {}
    indices = Runs.of(np.asarray(image))
    if len(indices.labels) > 1 and not labels.any():  # saved with no palette
        return indices, {}
    shown = labels[runs.at(indices.lengths.cumsum() - 1)]
    return runs, dict(zip(indices.labels.tolist(), shown.tolist(), strict=True))


def _open(path: Path) -> Image.Image | np.ndarray:
    """An upright picture, or numbers (H, W)."""
    try:
        if path.suffix.lower() == ".npy":
            return _array(np.load(path, mmap_mode="r", allow_pickle=False), path)
        with open(path, "rb") as file:
            image = Image.open(file)
            check_size(*image.size, path)
            if image.format != "MPO" and getattr(image, "n_frames", 1) > 1:
                raise CapsuleError(f"The mask {path} has several pages. Save one a file.")
            if image.mode.startswith("RGB") and re.search(r"(RGB[AX]?|LA);16", str(image.tile)):
                raise CapsuleError(f"The mask {path} has 16-bit colours. Save it in 8, or as grey.")
            ImageOps.exif_transpose(image, in_place=True)  # this loads it
            return image
    except (OSError, EOFError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise CapsuleError(f"Cannot read the mask {path}: {error}. Save it as PNG.") from error


def _array(array: np.ndarray, path: Path) -> Image.Image | np.ndarray:
    if array.ndim == 3 and 1 in array.shape[::2]:
        array = array[0] if len(array) == 1 else array[..., 0]
    coloured = array.shape[2:] == (3,) and array.dtype == np.uint8
    if not (array.ndim == 2 or coloured) or array.dtype.kind not in "biuf" or not array.size:
        raise CapsuleError(f"{path} is {array.dtype} {array.shape}; a mask is numbers (H, W).")
    check_size(array.shape[1], array.shape[0], path)
    if not np.isfinite(array).all():
        raise CapsuleError(f"{path} holds values that are no finite numbers.")
    return Image.fromarray(array) if coloured or array.dtype == bool else np.array(array)


@lru_cache(16)
def _edge(height: int, width: int) -> np.ndarray:
    """The flat places of the outermost pixels."""
    row, column = np.arange(width), width * np.arange(height)
    return np.sort(np.r_[row, row + column[-1], column, column + width - 1])


def _is_soft(runs: Runs) -> bool:
    """Whether the further labels are blends along an edge. A class would cover an area."""
    found = set(runs.labels.tolist()) - {CLEAR}
    if len(found) <= 2 or sum(label >= NUMBERS for label in found) <= 1:
        return False
    labels, counts = runs.pixels(), runs.counts()
    corner = labels[:-1, :-1]
    steady = (corner == labels[1:, :-1]) & (corner == labels[:-1, 1:]) & (corner == labels[1:, 1:])
    further = ~np.isin(corner, [CLEAR, *sorted(found, key=counts.__getitem__)[-2:]])
    return bool(further.any() and steady[further].mean() < 0.2)


def _sharpened(labels: np.ndarray, path: object) -> np.ndarray:
    """Two labels from a mask with soft edges or JPEG noise, parted half way."""
    from scipy import ndimage

    labels = labels.clip(0)[..., None]
    greys = labels >> 8 if 255 < labels.max() < COLOUR else labels
    pixels = np.where(labels < COLOUR, greys, labels >> [16, 8, 0] & 255)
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
