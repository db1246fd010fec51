"""Trained segmenters of every kind: their size and their answers."""

from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from capsulelib.models import networks
from capsulelib.models.nca import model as nca
from capsulelib.models.nca.model import NCA
from capsulelib.tasks.bleeding.batches import SIZE
from capsulelib.tasks.bleeding.nnunet import NnUNet
from capsulelib.tasks.bleeding.unets import TinyUNet, UNet

CHUNK = 32


def load(path: Path) -> tuple[nn.Module, dict[str, Any]]:
    """A model, ready to run, and the record of its training."""
    return networks.load(path, NCA, UNet, TinyUNet, NnUNet)


def side(model: nn.Module) -> int:
    """The side of the frames that a model takes."""
    return getattr(model, "side", SIZE)


@torch.no_grad()
def predict(model: nn.Module, frames: np.ndarray, device: str = "cpu") -> np.ndarray:
    """uint8 frames (n, side, side, 3) → logits (n, side, side)."""
    if isinstance(model, NCA):
        return model.predict(frames, device)
    model.to(device)
    chunks = torch.from_numpy(frames).split(CHUNK)
    return np.concatenate([model(chunk.to(device).float()).cpu().numpy() for chunk in chunks])


@torch.no_grad()
def shift_logits(model: nn.Module, by: float) -> None:
    """Add `by` to every logit, in the weights, so that the threshold stays at zero."""
    if isinstance(model, NCA):
        nca.shift_logits(model, by)
    else:
        *_, last = (layer for layer in model.modules() if isinstance(layer, nn.Conv2d))
        cast(torch.Tensor, last.bias).add_(by)


def size(model: nn.Module) -> dict[str, int]:
    """The number of weights, and the multiply-adds of one frame."""
    if isinstance(model, NCA):
        macs = model.config.macs
    else:
        with FlopCounterMode(display=False) as counter:
            predict(model, np.zeros((1, side(model), side(model), 3), np.uint8))
        macs = counter.get_total_flops() // 2
    return {"weights": networks.parameters(model), "macs": macs}
