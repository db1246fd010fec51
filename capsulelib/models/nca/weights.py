"""The weights file: safetensors, with the configuration in its header. Free of torch."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from capsulelib.errors import reading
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
        tensors = self.tensors | ({} if self.probe is None else {"probe": self.probe})
        config = json.dumps(asdict(self.config))
        records.write(path, VERSION, tensors, self.record, format=FORMAT, config=config)


def load(path: str | Path) -> Weights:
    with reading(f"an automaton from {path}"):
        metadata, tensors, record = records.read(path, VERSION, FORMAT)
        config, probe = Config.from_dict(json.loads(metadata["config"])), tensors.pop("probe", None)
        if {name: tensor.shape for name, tensor in tensors.items()} != shapes(config):
            raise ValueError("its tensors do not fit its configuration")
    return Weights(config, tensors, record, probe)
