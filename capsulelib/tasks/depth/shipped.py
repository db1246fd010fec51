"""Where the shipped depth models and their results are."""

from capsulelib.data.files import ASSETS

FOLDER = ASSETS / "depth"
DEFAULT = FOLDER / "capsule.safetensors"
