"""Where the shipped depth models and their results are."""

from pathlib import Path

FOLDER = Path(__file__).resolve().parents[1] / "assets" / "depth"
DEFAULT = FOLDER / "capsule.safetensors"
