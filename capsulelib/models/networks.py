"""A trained network's file: safetensors, with its class's name and arguments in the header."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.torch import save as to_bytes
from torch import nn

from capsulelib.data.files import write_whole
from capsulelib.errors import CapsuleError
from capsulelib.models import records
from capsulelib.models.nca import probe, weights
from capsulelib.models.nca.model import NCA

FORMAT, VERSION = "capsulelib.network", 1


def save(model: nn.Module, path: Path, record: dict[str, Any], half: bool = False) -> None:
    """Write trained weights, and delete their checkpoint. `half` stores float16.

    Any model but an automaton keeps its constructor's keywords in `arguments`.
    """
    if isinstance(model, NCA):
        model.weights(**record).save(path)
    else:
        metadata = {
            "format": FORMAT,
            "format_version": str(VERSION),
            "kind": type(model).__name__,
            "arguments": json.dumps(model.arguments),
            "record": json.dumps(record),
        }
        # Cloned, because nnU-Net holds each layer under several names.
        tensors = {name: value.contiguous().clone() for name, value in model.state_dict().items()}
        if half:
            tensors |= {name: value.half() for name, value in tensors.items() if value.ndim > 1}
        write_whole(path, to_bytes(tensors, metadata))
    path.with_suffix(".checkpoint").unlink(missing_ok=True)


def load(path: str | Path, *kinds: type[nn.Module]) -> tuple[Any, dict[str, Any]]:
    """A model of one of `kinds`, ready to run, and the record of its training."""
    known = {kind.__name__: kind for kind in kinds}
    names = " or ".join(known)
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            if metadata.get("format") == weights.FORMAT and NCA in kinds:
                return _automaton(path)
            kind = metadata.get("kind", "").replace("Spotter", "PatchClassifier")  # in old files
            if metadata.get("format") != FORMAT or kind not in known:
                raise CapsuleError(f"{path} does not hold a model of the kind {names}")
            if int(metadata["format_version"]) > VERSION:
                raise CapsuleError(f"{path} has a newer format than {VERSION}: update capsulelib")
            model = known[kind](**json.loads(metadata["arguments"]))
            model.load_state_dict({name: file.get_tensor(name) for name in file.keys()})
        if not all(value.isfinite().all() for value in model.state_dict().values()):
            raise CapsuleError(f"{path} holds weights that are not finite")
        return model.eval(), records.migrated(json.loads(metadata["record"]))
    except (OSError, SafetensorError, KeyError, TypeError, ValueError, RuntimeError) as error:
        raise CapsuleError(f"cannot read weights from {path}: {error}") from error


def _automaton(path: str | Path) -> tuple[NCA, dict[str, Any]]:
    """A file holds no code, so one that a changed `Rule` wrote would run as another model."""
    stored = weights.load(path)
    model = NCA.from_weights(stored)
    if stored.probe is not None:
        error = np.abs(probe.answers(model.side, model.predict) - stored.probe).mean()
        if error > 0.01 * (1 + np.abs(stored.probe).mean()):
            raise CapsuleError(f"{path} was trained with another rule than its Config describes.")
    return model, stored.record


def parameters(*models: nn.Module) -> int:
    return sum(p.numel() for model in models for p in model.parameters())
