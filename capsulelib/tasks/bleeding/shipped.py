"""Where the shipped bleeding models and their results are."""

from pathlib import Path

from capsulelib import aliases
from capsulelib.data.files import ASSETS

FOLDER = ASSETS / "bleeding"
MULTISCALE = FOLDER / aliases.stored("multiscale") / "all.safetensors"
DISTILLED = ASSETS / "transfer" / "all" / "distilled" / "distilled.safetensors"
DEFAULT = DISTILLED
SEGMENTERS = aliases.Keyed({"distilled": DISTILLED, "multiscale": MULTISCALE})
WITH_WEIGHTS = ("multiscale", "encapsulate", "tiny-unet")  # the other rows are too large to ship


def folds(name: str) -> list[Path]:
    """The five models of a row. Model k saw nothing of fold k."""
    return sorted((FOLDER / aliases.stored(name)).glob("fold*.safetensors"))
