"""Which frame another tool means by a name: in a table, a label file or a folder of masks."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import product

from capsulelib.data import sources
from capsulelib.data.pairs import IMAGE_AFFIX, MASK_AFFIX
from capsulelib.data.paths import IMAGE_SUFFIXES, folded
from capsulelib.errors import CapsuleError

Key = tuple[str, ...]
SUFFIXES = "|".join(map(re.escape, sorted({*IMAGE_SUFFIXES, ".dcm", ".json", ".npy", ".txt"})))
SUFFIX = re.compile(rf"(?:{SUFFIXES})+$")
PREDICTED = re.compile(r"[-_. ]pred(?:iction)?$|^pred(?:iction)?[-_. ]")


def match(names: Sequence[Sequence[str]], frames: Sequence[str], where: object) -> dict[int, int]:
    """From the number of a frame to that of its name. Each name is a few spellings, best first.

    A name is a frame's path, or any tail of it that fits no other frame, or the path below more
    folders. Case, extensions, and words such as "images" and "_mask" do not count.
    """
    found: dict[int, int] = {}
    left = set(range(len(names)))
    turns = product(range(max(map(len, names), default=0)), (_whole, _tails))
    for key, (turn, finder) in product((_exact, _plain, _loose), turns):
        if not left or len(found) == len(frames):
            break
        find, taken = finder(list(map(key, frames))), set(found)
        for name in sorted(each for each in left if turn < len(names[each])):
            fitting = find(key(names[name][turn]))
            if len(fitting) == 1 and fitting[0] not in taken:
                if (other := found.setdefault(fitting[0], name)) != name:
                    both = {each: names[each][turn] for each in (other, name)}
                    found[fitting[0]] = _nearer(both, frames[fitting[0]], where)
                left.remove(name)
    return found


def _nearer(both: dict[int, str], frame: str, where: object) -> int:
    """A tool that ran on a whole set has answers for images/a.jpg and also for masks/a.png."""
    tail = SUFFIX.sub("", folded(f"/{frame}"))
    ending = [i for i, name in both.items() if SUFFIX.sub("", folded(f"/{name}")).endswith(tail)]
    if len(ending) != 1:
        raise CapsuleError(f"{where}: {' and '.join(both.values())} both mean {frame}.")
    return ending[0]


def _whole(frames: list[Key]) -> Callable[[Key], list[int]]:
    index = defaultdict(list)
    for number, frame in enumerate(frames):
        index[frame].append(number)
    return lambda name: index.get(name, [])


def _tails(frames: list[Key]) -> Callable[[Key], list[int]]:
    whole, index = _whole(frames), defaultdict(list)
    for number, frame in enumerate(frames):
        for start in range(len(frame)):
            index[frame[start:]].append(number)

    def find(name: Key) -> list[int]:
        shorter = (whole(name[start:]) for start in range(1, len(name)))
        return index.get(name) or next(filter(None, shorter), [])

    return find


def _exact(name: str) -> Key:
    folder, _, file = name.replace("\\", "/").rpartition("/")
    return (*_folders(folder), folded(file))


def _plain(name: str) -> Key:
    *folders, file = _exact(name)
    return (*folders, SUFFIX.sub("", file))


def _loose(name: str) -> Key:
    *folders, stem = _plain(name)
    return (*folders, IMAGE_AFFIX.sub("", MASK_AFFIX.sub("", PREDICTED.sub("", stem))))


@lru_cache(4096)
def _folders(path: str) -> Key:
    names = (name for name in path.split("/") if name not in ("", ".", ".."))
    either = f"(?:{sources.IMAGES}|{sources.MASKS})"
    kept = (sources.part_of(n) or not sources.is_folder_of(either, n) and folded(n) for n in names)
    return tuple(name for name in kept if name)
