"""Trained segmenters of every kind: their files, their size and their answers."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save as to_bytes
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from capsulelib.bleeding.batches import SIZE
from capsulelib.bleeding.nnunet import NnUNet
from capsulelib.bleeding.unets import TinyUNet, UNet
from capsulelib.errors import CapsuleError
from capsulelib.files import write_whole
from capsulelib.nca import weights
from capsulelib.nca.model import NCA

FORMAT, VERSION = "capsulelib.unet", 1
KINDS = {kind.__name__: kind for kind in (UNet, TinyUNet, NnUNet)}
CHUNK = 8  # frames at a time: more would leave the CPU's cache


def save(model: nn.Module, path: Path, record: dict[str, Any]) -> None:
    if isinstance(model, NCA):
        return model.weights(**record).save(path)
    metadata = {
        "format": FORMAT,
        "format_version": str(VERSION),
        "kind": type(model).__name__,
        "arguments": json.dumps(model.arguments),
        "record": json.dumps(record),
    }
    # Cloned, because nnU-Net holds each layer under several names.
    tensors = {name: value.contiguous().clone() for name, value in model.state_dict().items()}
    write_whole(path, to_bytes(tensors, metadata))


def load(path: Path) -> tuple[nn.Module, dict[str, Any]]:
    """A model, ready to run, and the record of its training."""
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            tensors = {name: file.get_tensor(name) for name in file.keys()}
    except (OSError, SafetensorError) as error:
        raise CapsuleError(f"cannot read weights from {path}: {error}") from error
    if metadata.get("format") != FORMAT:
        automaton = weights.load(path)
        return NCA.from_weights(automaton), automaton.record
    if int(metadata["format_version"]) > VERSION:
        raise CapsuleError(f"{path} has a newer format than {VERSION}: update capsulelib")
    model = KINDS[metadata["kind"]](**json.loads(metadata["arguments"]))
    model.load_state_dict(tensors)
    return model.eval(), json.loads(metadata["record"])


def load_automaton(path: Path) -> NCA:
    return NCA.from_weights(weights.load(path))


@torch.no_grad()
def predict(model: nn.Module, frames: np.ndarray, device: str = "cpu") -> np.ndarray:
    """uint8 frames (n, 64, 64, 3) → logits (n, 64, 64)."""
    model.to(device)
    chunks = torch.from_numpy(frames).split(CHUNK if isinstance(model, NCA) else 4 * CHUNK)
    return np.concatenate([model(chunk.to(device).float()).cpu().numpy() for chunk in chunks])


def size(model: nn.Module) -> dict[str, int]:
    """The number of weights, and the multiply-adds of one frame."""
    if isinstance(model, NCA):
        macs = model.config.macs
    else:
        with FlopCounterMode(display=False) as counter:
            predict(model, np.zeros((1, SIZE, SIZE, 3), np.uint8))
        macs = counter.get_total_flops() // 2
    return {"weights": sum(p.numel() for p in model.parameters()), "macs": macs}
