"""The state of a training run in one file: its models, its optimisers and its scores so far."""

import json
from collections.abc import Sequence
from pathlib import Path

import safetensors.torch
import torch
from safetensors import safe_open
from torch import nn
from torch.optim import Optimizer

from capsulelib.data.files import checked, write_whole
from capsulelib.errors import reading

VERSION = 1


def save(path: Path, parts: nn.Module, optimisers: Sequence[Optimizer], scores: list) -> None:
    tensors = dict(parts.state_dict())
    for index, optimiser in enumerate(optimisers):
        for parameter, state in optimiser.state_dict()["state"].items():
            tensors |= {f"{index}/{parameter}/{name}": value for name, value in state.items()}
    metadata = {"format_version": str(VERSION), "scores": json.dumps(scores)}
    apart = {name: value.contiguous().clone() for name, value in tensors.items()}  # layers may tie
    write_whole(path, safetensors.torch.save(apart, metadata))


def resume(path: Path, parts: nn.Module, optimisers: Sequence[Optimizer]) -> list[float]:
    """Load `parts` and `optimisers` in place, and return the scores."""
    with reading(f"{path} (delete it to start again)"), safe_open(path, "pt") as file:
        metadata = checked(file.metadata(), VERSION)
        tensors = {name: file.get_tensor(name) for name in file.keys()}
    parts.load_state_dict({name: value for name, value in tensors.items() if "/" not in name})
    saved = [optimiser.state_dict() for optimiser in optimisers]
    for key in (key for key in tensors if "/" in key):
        index, parameter, name = key.split("/")
        saved[int(index)]["state"].setdefault(int(parameter), {})[name] = tensors[key]
    for optimiser, state in zip(optimisers, saved, strict=True):
        optimiser.load_state_dict(state)
        # The file's tensors are contiguous, but a fused step walks them in the parameter's order.
        for weight, kept in optimiser.state.items():
            for name, value in kept.items():
                if value.ndim and value.shape == weight.shape:
                    kept[name] = torch.empty_like(weight).copy_(value)
    return json.loads(metadata["scores"])
