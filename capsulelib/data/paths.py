"""Where the data lives, and which files in a folder are frames."""

import os
import re
from pathlib import Path

import pooch

from capsulelib.errors import CapsuleError

IMAGE_SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp", ".gif", ".ppm", ".pgm"}


def data_dir(given: str | Path | None = None) -> Path:
    """The folder that holds one sub-folder a data set: `given`, CAPSULE_DATA, or the cache."""
    chosen = given or os.environ.get("CAPSULE_DATA") or pooch.os_cache("capsulelib")
    return Path(chosen).expanduser().resolve()


def natural_key(path: str | Path) -> list[str | int]:
    """A sort key that puts frame 2 before frame 10."""
    pieces = re.split(r"(\d+)", Path(path).as_posix().casefold())
    return [int(piece) if i % 2 else piece for i, piece in enumerate(pieces)]


def find_images(root: Path) -> list[Path]:
    """Every image below `root` in natural order, without hidden files and archive litter."""

    def refuse(error: OSError) -> None:
        raise CapsuleError(f"Cannot list {error.filename}: {error.strerror}.")

    def wanted(name: str) -> bool:
        return not name.startswith(".") and name != "__MACOSX"

    if not Path(root).is_dir():
        return []
    found = []
    for folder, folders, files in os.walk(root, onerror=refuse, followlinks=True):
        above = {path.resolve() for path in (Path(folder), *Path(folder).parents)}
        # Linked folders are followed, except those that lead back up.
        folders[:] = [f for f in folders if wanted(f) and Path(folder, f).resolve() not in above]
        found += [Path(folder, name) for name in files if wanted(name)]
    images = [path for path in found if path.suffix.lower() in IMAGE_SUFFIXES]
    return sorted(images, key=lambda path: (natural_key(path), path))


def has_files(folder: Path) -> bool:
    """Whether a data set's folder is there and holds more than hidden files."""
    return folder.is_dir() and any(not path.name.startswith(".") for path in folder.iterdir())
