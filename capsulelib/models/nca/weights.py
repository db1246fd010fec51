"""The weights file: safetensors, with the configuration in its header. Free of torch."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from capsulelib.data.files import write_whole
from capsulelib.errors import CapsuleError
from capsulelib.models import records
from capsulelib.models.nca.config import Config

FORMAT = "capsulelib.nca"
VERSION = 2  # version 1 has no `probe`


def shapes(config: Config) -> dict[str, tuple[int, ...]]:
    """The tensors of a configuration. The MLP's input is the state, then each bank's output."""
    found: dict[str, tuple[int, ...]] = {}
    for index, level in enumerate(config.levels):
        c, h = level.channels, level.hidden
        found |= {
            f"rules.{index}.banks.0.weight": (c, 1, 3, 3),
            f"rules.{index}.banks.1.weight": (c, 1, 3, 3),
            f"rules.{index}.hidden.weight": (h, 3 * c),
            f"rules.{index}.hidden.bias": (h,),
            f"rules.{index}.update.weight": (c, h),
        }
    return found


@dataclass(frozen=True)
class Weights:
    config: Config
    tensors: dict[str, NDArray[np.float32]]
    record: dict[str, Any] = field(default_factory=dict)  # data, seed and budget of the training
    probe: NDArray[np.float32] | None = None  # PyTorch's answers, which the quantiser must repeat

    def save(self, path: Path) -> None:
        metadata = {
            "format": FORMAT,
            "format_version": str(VERSION),
            "config": json.dumps(asdict(self.config)),
            "record": json.dumps(self.record),
        }
        probe = {} if self.probe is None else {"probe": self.probe}
        write_whole(path, save(self.tensors | probe, metadata))


def is_automaton(path: Path) -> bool:
    """False too for what cannot be read."""
    try:
        with safe_open(path, "np") as file:
            return (file.metadata() or {}).get("format") == FORMAT
    except (OSError, SafetensorError):
        return False


def load(path: str | Path) -> Weights:
    try:
        with safe_open(path, "np") as file:
            metadata = file.metadata() or {}
            if metadata.get("format") != FORMAT:
                raise CapsuleError(f"{path} is a safetensors file, but not an automaton's")
            if int(metadata["format_version"]) > VERSION:
                raise CapsuleError(f"{path} has a newer format than {VERSION}: update capsulelib")
            tensors = {name: file.get_tensor(name) for name in file.keys()}
        config = Config.from_dict(json.loads(metadata["config"]))
        record = records.migrated(json.loads(metadata["record"]))
    except (OSError, SafetensorError, KeyError, TypeError, ValueError) as error:
        raise CapsuleError(f"cannot read weights from {path}: {error}") from error
    probe = tensors.pop("probe", None)
    if {name: tensor.shape for name, tensor in tensors.items()} != shapes(config):
        raise CapsuleError(f"the tensors in {path} do not fit its configuration")
    if not all(np.isfinite(tensor).all() for tensor in tensors.values()):
        raise CapsuleError(f"{path} holds weights that are not finite")
    return Weights(config, tensors, record, probe)
