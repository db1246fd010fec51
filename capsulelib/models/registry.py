"""The shipped models, by the names that `--weights` takes. Free of torch."""

from pathlib import Path

from safetensors import safe_open

from capsulelib.data.files import ASSETS
from capsulelib.errors import CapsuleError, reading

AUTOMATON, DETECTOR, TRACKER = "joint", "mobilenet", "multiscale-depth"  # the commands' defaults
MODELS = {
    "joint": ASSETS / "joint/joint/joint.safetensors",
    "mobilenet": ASSETS / "anomaly/all/mobilenet/mobilenet.onnx",
    # The models of the papers' tables and figures.
    "encapsulate": ASSETS / "bleeding/encapsulate/fold0.safetensors",
    "multiscale": ASSETS / "bleeding/multiscale/all.safetensors",
    "tiny-unet": ASSETS / "bleeding/tiny-unet/fold0.safetensors",
    "encapsulate-depth": ASSETS / "depth/encapsulate.safetensors",
    "multiscale-depth": ASSETS / "depth/multiscale.safetensors",
    "ensemble": ASSETS / "anomaly/kvasir-capsule/ensemble",
}


def of_task(task: str) -> list[str]:
    """The models of "bleeding", "depth" or "anomaly". The joint one does all three."""
    return [x for x in MODELS if MODELS[x].relative_to(ASSETS).parts[0] in (task, "joint")]


def find(weights: str | Path) -> Path:
    """The file or folder of a shipped model's name, or of a user's path."""
    if isinstance(weights, str) and weights in MODELS:
        return MODELS[weights]
    if not (path := Path(weights).expanduser()).exists():
        raise CapsuleError(f"{weights} is no file, and none of the models {', '.join(MODELS)}.")
    return path


def kind(path: Path) -> str:
    """What weights hold: "NCA" for an automaton, a network's class, "onnx", or "folder"."""
    if path.is_dir():
        return "folder"
    if (suffix := path.suffix.lower()) != ".safetensors":
        return "onnx" if suffix == ".onnx" else "NCA"  # a blob
    with reading(f"weights from {path}"), safe_open(path, "np") as file:
        metadata = file.metadata() or {}
        if not metadata.get("format", "").startswith("capsulelib."):
            raise ValueError("another program wrote them")
    return metadata.get("kind", "NCA").replace("Spotter", "PatchClassifier")  # as in version 1
