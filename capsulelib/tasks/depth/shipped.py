"""Where the shipped depth models and their results are."""

from capsulelib import aliases
from capsulelib.data.files import ASSETS

FOLDER = ASSETS / "depth"
DEFAULT = FOLDER / f"{aliases.stored('multiscale')}.safetensors"
