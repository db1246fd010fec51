"""Where the shipped bleeding models and their results are."""

from pathlib import Path

FOLDER = Path(__file__).resolve().parents[1] / "assets" / "bleeding"
DEFAULT = FOLDER / "capsule" / "all.safetensors"
WITH_WEIGHTS = ("capsule", "paper", "tiny-unet")  # the other rows are too large to ship


def folds(name: str) -> list[Path]:
    """The five models of a row. Model k saw nothing of fold k."""
    return sorted((FOLDER / name).glob("fold*.safetensors"))
