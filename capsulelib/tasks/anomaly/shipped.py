"""Where the shipped anomaly models and their results are: a folder a data set and model."""

from capsulelib.data.files import ASSETS

FOLDER = ASSETS / "anomaly"
BOTH = "kvasir-capsule+see-ai"
DEFAULT = FOLDER / BOTH / "spotter" / "spotter.safetensors"
ENSEMBLE = FOLDER / "kvasir-capsule" / "ensemble"
SCREEN = FOLDER / BOTH / "screen" / "screen.safetensors"
