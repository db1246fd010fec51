"""The shipped models, by the names that `--weights` takes. Free of torch."""

from pathlib import Path

from capsulelib.data.files import ASSETS
from capsulelib.errors import CapsuleError

MODELS = {
    # The defaults: masks, depth and the firmware; then scores and findings.
    "joint": ASSETS / "joint/joint-refit/joint.safetensors",
    "mobilenet": ASSETS / "anomaly/all/mobilenet-refit/mobilenet.onnx",
    # The models of the papers' tables and figures.
    "encapsulate": ASSETS / "bleeding/encapsulate/fold0.safetensors",
    "multiscale": ASSETS / "bleeding/multiscale/all.safetensors",
    "tiny-unet": ASSETS / "bleeding/tiny-unet/fold0.safetensors",
    "encapsulate-depth": ASSETS / "depth/encapsulate.safetensors",
    "multiscale-depth": ASSETS / "depth/multiscale.safetensors",
    "ensemble": ASSETS / "anomaly/kvasir-capsule/ensemble",
}


def find(weights: str | Path) -> Path:
    """The file or folder of a shipped model's name, or of a user's path."""
    if isinstance(weights, str) and weights in MODELS:
        return MODELS[weights]
    if not (path := Path(weights).expanduser()).exists():
        raise CapsuleError(f"{weights} is no file, and none of the models {', '.join(MODELS)}.")
    return path
