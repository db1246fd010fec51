"""The int8 engine: quantise an automaton, keep it as a blob, and run it. Free of torch."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from capsulelib.engine import blob
from capsulelib.engine.blob import Model
from capsulelib.engine.calls import Result
from capsulelib.engine.native import KERNELS, run
from capsulelib.engine.quantiser import quantise
from capsulelib.engine.sources import firmware_dir
from capsulelib.errors import CapsuleError
from capsulelib.models.nca import weights

__all__ = ["KERNELS", "Model", "Result", "firmware_dir", "load", "predictor", "quantise", "run"]


def load(path: str | Path) -> Model:
    """Read a blob, or read a .safetensors file and quantise it."""
    if Path(path).suffix.lower() == ".safetensors":
        return quantise(weights.load(path))
    try:
        with open(path, "rb") as file:
            return blob.parse(file.read(blob.MAX_BYTES + 1))
    except (OSError, CapsuleError) as error:
        raise CapsuleError(f"Cannot read a model from {path}: {error}") from error


def predictor(model: Model) -> Callable[[np.ndarray], np.ndarray]:
    """From uint8 frames to maps, as a float automaton's `predict`."""
    return lambda frames: run(model, frames).logits
