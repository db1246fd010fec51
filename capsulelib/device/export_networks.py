"""The networks that `capsule export` takes, as ONNX graphs."""

from pathlib import Path

from torch import Tensor, nn

from capsulelib.models import graph, networks
from capsulelib.models.detectors import MobileNet
from capsulelib.tasks.bleeding.nnunet import NnUNet
from capsulelib.tasks.bleeding.unets import TinyUNet, UNet


class Float(nn.Module):
    def forward(self, frames: Tensor) -> Tensor:
        return frames.float()


def to_onnx(path: Path) -> bytes:
    """The graph of the network in a .safetensors file, at the size that it was trained on."""
    model = networks.load(path, MobileNet, UNet, TinyUNet, NnUNet)[0]
    if isinstance(model, MobileNet):
        return graph.to_onnx(model, model.side, ("logits", "maps"))
    return graph.to_onnx(nn.Sequential(Float(), model), model.side)
