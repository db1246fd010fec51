"""Where the shipped anomaly models and their results are: a folder a data set and model."""

from pathlib import Path

FOLDER = Path(__file__).resolve().parents[1] / "assets" / "anomaly"
BOTH = "kvasir-capsule+see-ai"
DEFAULT = FOLDER / BOTH / "spotter" / "spotter.safetensors"
ENSEMBLE = FOLDER / "kvasir-capsule" / "ensemble"
SCREEN = FOLDER / BOTH / "screen" / "screen.safetensors"
