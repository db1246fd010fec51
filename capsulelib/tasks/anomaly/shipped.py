"""Where the shipped anomaly models and their results are: a folder a data set and model."""

from capsulelib import aliases
from capsulelib.data.files import ASSETS

FOLDER = ASSETS / "anomaly"
BOTH = "kvasir-capsule+see-ai"
ENSEMBLE = FOLDER / "kvasir-capsule" / "ensemble"
PATCH_CLASSIFIER, TRIAGE = (
    FOLDER / BOTH / name / f"{name}.safetensors"
    for name in map(aliases.stored, ("patch-classifier", "triage"))
)
DETECTORS = aliases.Keyed(
    {
        "mobilenet": ASSETS / "transfer" / "all" / "mobilenet" / "mobilenet.onnx",
        "teacher": ASSETS / "transfer" / "all" / "dino" / "head.safetensors",
        "patch-classifier": PATCH_CLASSIFIER,
        "ensemble": ENSEMBLE,
    }
)
DETECTOR = DETECTORS["mobilenet"]  # the default. The released name DEFAULT is PATCH_CLASSIFIER


__getattr__ = aliases.attributes(__name__)
