"""Augmentation by what differs between cameras. Batches are (frames, RGB, side, side) in 0..1."""

import torch
import torch.nn.functional as F
from torch import Tensor

from capsulelib.experiment.augment import uniform


def jitter(rgb: Tensor) -> Tensor:
    """Gain ±30%, a channel ±6%, saturation and gamma ±15%. More would take blood's colour away."""
    n, grey = len(rgb), rgb.mean(1, keepdim=True)
    rgb = grey.lerp(rgb, uniform(n, 0.85, 1.15)) * uniform(n, 0.7, 1.3) * uniform(n, 0.94, 1.06, 3)
    return rgb.clamp_(1e-4, 1).log_().mul_(uniform(n, 0.85, 1.15)).exp_()


def tint(rgb: Tensor) -> Tensor:
    """The wall as other cameras show it: pink-purple, paler or darker."""
    n = len(rgb)
    red, green, blue = rgb.split(1, 1)
    purple = uniform(n, -0.3, 1).clamp(min=0)
    green = green * (1 - purple * uniform(n, -0.1, 0.15))
    blue = blue.lerp(green * uniform(n, 0.85, 1.25), purple)
    rgb = torch.cat([red, green, blue], 1)
    rgb = rgb.lerp(rgb.amax(1, keepdim=True), uniform(n, -0.3, 0.35).clamp(min=0))
    darker = uniform(n, -0.5, 0.6).clamp(min=0)
    return (rgb * rgb.amax(1, keepdim=True) ** darker).clamp_(0, 1)


def lens(rgb: Tensor) -> Tensor:
    """Blur or sharpening, another black level, and on some frames a round field of view."""
    n, line = len(rgb), torch.linspace(-1, 1, rgb.shape[-1])
    blurred = F.conv2d(rgb, rgb.new_full((3, 1, 3, 3), 1 / 9), padding=1, groups=3)
    rgb = blurred.lerp_(rgb, uniform(n, 0.3, 1.7)).clamp_(0, 1)
    rgb *= torch.hypot(line, line[:, None]) < uniform(n, 0.97, 1.6)
    return rgb.clamp_(min=uniform(n, -0.1, 0.06).clamp(min=0))
