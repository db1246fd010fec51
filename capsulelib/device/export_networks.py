"""The networks that `capsule export` takes, each with what our commands do to a frame first."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from capsulelib.data import view
from capsulelib.models import graph, networks
from capsulelib.models.detectors import MobileNet
from capsulelib.tasks.anomaly.patch_classifier import PatchClassifier
from capsulelib.tasks.bleeding.batches import SIZE
from capsulelib.tasks.bleeding.nnunet import NnUNet
from capsulelib.tasks.bleeding.unets import TinyUNet, UNet


class Float(nn.Module):
    def forward(self, frames: Tensor) -> Tensor:
        return frames.float()


class Unrounded(Float):
    """`view.unrounded`, in operations that ONNX has."""

    def __init__(self, side: int) -> None:
        super().__init__()
        line = np.linspace(-1, 1, side)
        self.corners = torch.from_numpy(np.hypot(line, line[:, None]) > 1.08)[..., None].float()

    def forward(self, frames: Tensor) -> Tensor:
        def total(x: Tensor) -> Tensor:
            return x.sum((1, 2), keepdim=True)

        def between(axis: int) -> Tensor:
            so_far = lit.cumsum(axis)
            return (so_far > 0) & (so_far - lit < lit.sum(axis, keepdim=True))

        frames = frames.float()
        lit = (frames.amax(3, keepdim=True) > view.BLACK).float()
        within = between(1) | between(2)
        area = total(within.float())
        is_round = (total(lit * self.corners) < 0.02 * self.corners.sum()) & (area > 0)
        mean = (total(frames * within.float()) / area.clamp(min=1)).floor()
        return torch.where(is_round & ~within, mean, frames)


def to_onnx(path: Path) -> bytes:
    """The graph of the network in a .safetensors file."""
    model = networks.load(path, MobileNet, PatchClassifier, UNet, TinyUNet, NnUNet)[0]
    if isinstance(model, MobileNet):
        return graph.to_onnx(model, model.side, ("logits", "maps"))
    if isinstance(model, PatchClassifier):
        return graph.to_onnx(nn.Sequential(Unrounded(model.side), model), model.side)
    return graph.to_onnx(nn.Sequential(Float(), model), SIZE)
