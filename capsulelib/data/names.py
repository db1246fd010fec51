"""What the words in a path mean, and which frame another tool means by a name."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from itertools import product
from pathlib import Path

from capsulelib.data.paths import IMAGE_SUFFIXES, below, find_files, folded, is_image, name_of
from capsulelib.errors import CapsuleError

Files = dict[Path, str]  # each with its name below the set's folder
Name = str | tuple[str, str]  # of a frame; or one, and another to try if that fits none
Key = tuple[str, ...]
PARTS = {
    "training": r"train(?:ing)?|tr",
    "validation": r"val(?:id(?:ation)?)?|dev",
    "test": r"test(?:ing)?|ts|h[eo]ld[-_ ]?out|eval(?:uation)?",
}
IMAGES = r"(?:(?:jpeg)?image|img|frame)s?"
MASKS = r"(?:mask|ann(?:otation)?|label|gt|ground[-_ ]?truth|seg(?:mentation(?:class)?)?)s?"
EITHER = f"(?:{IMAGES}|{MASKS})"
MASK_WORD = re.compile(rf"(?:(?:[-_. ]+|(?<=\d)){MASKS})+$|^{MASKS}(?:[-_. ]+|(?=\d))")
# nnU-Net ends an image's name in the number of its channel, and a mask's in none.
OTHER_WORD = re.compile(rf"[-_. ](?:image|img|pred(?:iction)?|0000)$|^{IMAGES}(?:[-_. ]+|(?=\d))")
SUFFIX = re.compile(rf"(?:{'|'.join(map(re.escape, IMAGE_SUFFIXES))}|\.(?:dcm|json|npy|txt))+$")


def listing(root: Path) -> Files:
    return {path: name_of(below(root, path)) for path in find_files(root)}


def pictures(files: Files) -> Files:
    return {path: x for path, x in files.items() if is_image(path) or path.suffix.lower() == ".npy"}


def is_apart(name: str) -> bool:
    """Whether a picture is an array, or in a folder of masks. KID2's are <class>-annotations."""
    return name.lower().endswith(".npy") or in_folder_of(f"(?:{MASKS}|.+-annotations)", name)


def says_mask(name: str) -> bool:
    return bool(MASK_WORD.search(stem(name)[-1]))


def in_folder_of(kind: str, name: str) -> bool:
    return any(is_folder_of(kind, folder) for folder in name.split("/")[:-1])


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
    extras = rf"{EITHER}|((data)?set|data|split|cases|patients|20\d\d)$|^\d\d?[-_. ]"
    bare = re.sub(extras, "", folder.lower()).strip("-_ ")
    return next((part for part, words in PARTS.items() if re.fullmatch(words, bare)), None)


def folders(name: str) -> list[str]:
    """A file's folders, without those that name a part or only say "images" or "masks"."""
    return [x for x in name.split("/")[:-1] if not (part_of(x) or is_folder_of(EITHER, x))]


def exact(name: str) -> Key:
    """The parts of a path, in one case and Unicode form."""
    parts = folded(name).replace("\\", "/").split("/")
    return tuple(part for part in parts if part not in ("", ".", "..")) or ("",)


def stem(name: str) -> Key:
    *above, file = exact(name)
    return (*above, SUFFIX.sub("", file))


def place(name: str) -> Key:
    """Equal for train/images/a.jpg and masks/Training/A.png."""
    *above, file = stem(name)
    return (*(part_of(x) or x for x in above if part_of(x) or not is_folder_of(EITHER, x)), file)


def bare(name: str) -> Key:
    """Equal also for img_1.jpg and 1_mask.png."""
    *above, file = place(name)
    return (*above, OTHER_WORD.sub("", MASK_WORD.sub("", file)))


def match(
    names: Sequence[Name], frames: Sequence[str], where: object, lines: Sequence[int] = ()
) -> dict[int, int]:
    """From the number of a frame to that of its name. `lines` are the names' lines in a table.

    A name is a frame's path, any tail of it that fits no other frame, or the path below more
    folders. Of two names for one frame, the more exact wins.
    """
    found: dict[int, int] = {}
    turns = zip(*((name,) if isinstance(name, str) else name for name in names), strict=True)
    for texts, key in product(turns, (exact, stem, bare)):
        used, taken = set(found.values()), set(found)
        if len(found) in (len(names), len(frames)):
            break
        whole, tails = defaultdict(list), defaultdict(list)
        for number, frame in enumerate(map(key, frames)):
            whole[frame].append(number)
            for start in range(1, len(frame)):
                tails[frame[start:]].append(number)
        for i, name in ((i, key(text)) for i, text in enumerate(texts) if i not in used):
            longer = (whole.get(name[start:]) for start in range(1, len(name)))
            fits = whole.get(name) or tails.get(name) or next(filter(None, longer), [])
            if len(fits) == 1 and fits[0] not in taken and found.setdefault(fits[0], i) != i:
                a, b = (f"line {lines[n]}" if lines else texts[n] for n in (found[fits[0]], i))
                raise CapsuleError(f"{where}: {a} and {b} both mean {frames[fits[0]]}.")
    return found


def unused(names: Sequence[Name], found: dict[int, int]) -> dict[int, str]:
    """The names that `match` gave to no frame, by their numbers."""
    used = set(found.values())
    return {i: x if isinstance(x, str) else x[-1] for i, x in enumerate(names) if i not in used}
