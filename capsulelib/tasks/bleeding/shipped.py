"""The five folds that ship for some rows of Table 1."""

from pathlib import Path

from capsulelib.models.registry import MODELS

MULTISCALE = MODELS["multiscale"]
FOLDER = MULTISCALE.parents[1]


def folds(name: str) -> list[Path]:
    """The five models of a row. Model k saw nothing of fold k."""
    return sorted((FOLDER / name).glob("fold*.safetensors"))
