"""Load a detector of any kind behind one interface. Only the kinds that need torch import it."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from capsulelib import engine
from capsulelib.engine import policy
from capsulelib.errors import CapsuleError
from capsulelib.models import registry
from capsulelib.models.findings import OUTPUTS
from capsulelib.models.nca.weights import is_automaton


class Backend(NamedTuple):
    files: list[Path]
    side: int
    has_classes: bool
    run: Callable[[np.ndarray], Any]  # uint8 frames → logits and maps; with no classes, scores
    model: Callable[[], Any]

    def use_one_thread(self) -> None:
        """For the calling thread. An ONNX session always does."""
        if self.files[0].suffix != ".onnx" and "torch" in sys.modules:
            sys.modules["torch"].set_num_threads(1)


def load(weights: str | Path, device: str) -> Backend:
    path = registry.find(weights)
    if path.suffix.lower() == ".nca" or is_automaton(path):
        return _in_engine(path)
    if path.suffix.lower() != ".onnx":
        return _in_torch(path, device)
    return (
        _in_onnx(path) if device == "cpu" else _in_torch(path.with_suffix(".safetensors"), device)
    )


def _in_engine(path: Path) -> Backend:
    """A joint model scores as it does on the chip, where an alarm is a sum from 0 up."""
    model = engine.load(path)
    if not model.joint:
        raise CapsuleError(f"{path} does not hold a detector: of automata, only a joint one is.")

    def run(frames: np.ndarray) -> np.ndarray:
        cells = (policy.scores(model, frames) + 0.5) / policy.TOP_CELLS
        return 1 / (1 + np.exp(-engine.calls.logits(cells, model.logit_scale).astype(float)))

    return Backend([path], model.size, False, run, lambda: model)


def _in_onnx(path: Path) -> Backend:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    try:
        session = onnxruntime.InferenceSession(path.read_bytes(), options, ["CPUExecutionProvider"])
        side = session.get_inputs()[0].shape[1]
        logits, _ = session.run(["logits", "maps"], {"frames": np.zeros((1, side, side, 3), "u1")})
    except Exception as error:  # ONNX Runtime's errors share no other base class
        raise CapsuleError(f"cannot read a detector from {path}: {error}") from error
    if logits.shape != (1, len(OUTPUTS)) or not np.isfinite(logits).all():
        raise CapsuleError(f"{path} does not give a detector's {len(OUTPUTS)} finite logits")

    def run(frames: np.ndarray) -> list[np.ndarray]:
        each = (session.run(["logits", "maps"], {"frames": frame[None]}) for frame in frames)
        return list(map(np.concatenate, zip(*each, strict=True)))

    twin = path.with_suffix(".safetensors")
    return Backend([path], side, True, run, lambda: _in_torch(twin, "cpu").model())


def _in_torch(path: Path, device: str) -> Backend:
    from scipy.special import expit

    from capsulelib.experiment.settings import check_device
    from capsulelib.models import networks
    from capsulelib.models.detectors import DinoHead, MobileNet, Teacher
    from capsulelib.tasks.anomaly import base_models, ensemble
    from capsulelib.tasks.anomaly.patch_classifier import PatchClassifier

    check_device(device)
    if path.is_dir():
        whole = ensemble.load(path)
        return Backend(
            ensemble.files(path), base_models.SIDE, False, lambda x: whole(x, device), lambda: whole
        )
    model, record = networks.load(path, MobileNet, DinoHead, PatchClassifier)
    if isinstance(model, PatchClassifier):
        model.fused()
        return Backend(
            [path],
            model.side,
            False,
            lambda x: expit(model.predict(x, device).astype(float)),
            lambda: model,
        )
    files = [path]
    if isinstance(model, DinoHead):
        files.append(path.with_name("mobilenet.safetensors"))
        model = Teacher(model, networks.load(files[1], MobileNet)[0], device)
    return Backend(files, model.side, True, lambda x: model.predict(x, device), lambda: model)
