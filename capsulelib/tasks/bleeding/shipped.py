"""Where the shipped bleeding models and their results are."""

from pathlib import Path

from capsulelib.data.files import ASSETS

FOLDER = ASSETS / "bleeding"
DEFAULT = FOLDER / "capsule" / "all.safetensors"
WITH_WEIGHTS = ("capsule", "paper", "tiny-unet")  # the other rows are too large to ship


def folds(name: str) -> list[Path]:
    """The five models of a row. Model k saw nothing of fold k."""
    return sorted((FOLDER / name).glob("fold*.safetensors"))
