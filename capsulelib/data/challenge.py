"""The folders of the Capsule Vision 2024 challenge (Handa et al.), which joins several sets."""

from pathlib import Path

from capsulelib.data.paths import find_images


def classes(root: Path, origin: str) -> dict[Path, str]:
    """Each frame of the set `origin`, with the name of its class's folder.

    The challenge files its frames as <class>/<origin>/. Plain class folders are read too.
    """
    paths = find_images(root)
    nested = [path for path in paths if path.parent.name.lower() == origin]
    nested = [path for path in nested if path.parent != Path(root)]
    if nested:
        return {path: path.parents[1].name for path in nested}
    return {path: path.parent.name for path in paths}
