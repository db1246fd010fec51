"""What the words in a path mean, and which frame another tool means by a name."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache

from capsulelib.data.paths import IMAGE_SUFFIXES, folded
from capsulelib.errors import CapsuleError

Key = tuple[str, ...]
PARTS = {
    "training": r"train(?:ing)?|tr",
    "validation": r"val(?:id(?:ation)?)?|dev",
    "test": r"test(?:ing)?|ts|h[eo]ld[-_ ]?out|eval(?:uation)?",
}
IMAGES = r"(?:(?:jpeg)?image|img|frame)s?"
MASKS = r"(?:mask|ann(?:otation)?|label|gt|ground[-_ ]?truth|seg(?:mentation(?:class)?)?)s?"
MASK_WORD = re.compile(rf"(?:(?:[-_. ]+|(?<=\d)){MASKS})+$|^{MASKS}(?:[-_. ]+|(?=\d))")
# nnU-Net ends an image's name in the number of its channel, and a mask's in none.
OTHER_WORD = re.compile(rf"[-_. ](?:image|img|pred(?:iction)?|0000)$|^{IMAGES}(?:[-_. ]+|(?=\d))")
SUFFIXES = {*IMAGE_SUFFIXES, ".dcm", ".json", ".npy", ".txt"}
SUFFIX = re.compile(rf"(?:{'|'.join(map(re.escape, SUFFIXES))})+$")


@lru_cache(4096)
def is_folder_of(kind: str, folder: str) -> bool:
    """Whether a name says IMAGES or MASKS: alone, or as in train_masks and labelsTr."""
    part = "|".join(PARTS.values())
    return bool(re.fullmatch(rf"(?:(?:{part})[-_ ]?)?{kind}(?:[-_ ]?(?:{part}))?", folder, re.I))


@lru_cache(4096)
def part_of(folder: str) -> str | None:
    """The key in PARTS of a folder such as train, Test set, imagesTs, 1_train or val2017."""
    if folder.lower() in ("tr", "ts"):  # a patient's initials
        return None
    extras = rf"{IMAGES}|{MASKS}|((data)?set|data|split|cases|patients|20\d\d)$|^\d\d?[-_. ]"
    bare = re.sub(extras, "", folder.lower()).strip("-_ ")
    return next((part for part, words in PARTS.items() if re.fullmatch(words, bare)), None)


def exact(name: str) -> Key:
    """The parts of a path, in one case and Unicode form."""
    parts = folded(name).replace("\\", "/").split("/")
    return tuple(part for part in parts if part not in ("", ".", "..")) or ("",)


def stem(name: str) -> Key:
    *folders, file = exact(name)
    return (*folders, SUFFIX.sub("", file))


def place(name: str) -> Key:
    """Equal for train/images/a.jpg and masks/Training/A.png."""
    *folders, file = stem(name)
    kept = (f for f in folders if part_of(f) or not is_folder_of(f"(?:{IMAGES}|{MASKS})", f))
    return (*(part_of(folder) or folder for folder in kept), file)


def bare(name: str) -> Key:
    """Equal also for img_1.jpg and 1_mask.png."""
    *folders, file = place(name)
    return (*folders, OTHER_WORD.sub("", MASK_WORD.sub("", file)))


def match(
    names: Sequence[str], frames: Sequence[str], where: object, lines: Sequence[int] | None = None
) -> dict[int, int]:
    """From the number of a frame to that of its name. `lines` are the names' lines in a table.

    A name is a frame's path, any tail of it that fits no other frame, or the path below more
    folders. Of two names for one frame, the more exact wins.
    """
    found: dict[int, int] = {}
    for key in (exact, stem, bare):
        used, taken = set(found.values()), set(found)
        if len(found) in (len(names), len(frames)):
            break
        whole, tails = defaultdict(list), defaultdict(list)
        for number, frame in enumerate(map(key, frames)):
            whole[frame].append(number)
            for start in range(1, len(frame)):
                tails[frame[start:]].append(number)
        for i, name in ((i, key(name)) for i, name in enumerate(names) if i not in used):
            longer = (whole.get(name[start:]) for start in range(1, len(name)))
            fits = whole.get(name) or tails.get(name) or next(filter(None, longer), [])
            if len(fits) == 1 and fits[0] not in taken:
                if (other := found.setdefault(fits[0], i)) != i:
                    both = (f"line {lines[n]}" if lines else names[n] for n in (other, i))
                    raise CapsuleError(
                        f"{where}: {' and '.join(both)} both mean {frames[fits[0]]}."
                    )
    return found
