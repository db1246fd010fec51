"""Augmentation by what differs between cameras. Batches are (frames, RGB, side, side) in 0..1."""

import string

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image, ImageDraw
from torch import Tensor
from torchvision.transforms.v2.functional import jpeg

from capsulelib.experiment.augment import uniform


def another_camera(rgb: Tensor, strength: float = 1.0) -> Tensor:
    """Each frame as a random other camera and recorder would give it."""
    return _recorder(_lens(_colour(rgb, strength)))


def _colour(rgb: Tensor, strength: float) -> Tensor:
    """Cross-talk of the colour filters, saturation, white balance, vignette and gamma."""
    n, line = len(rgb), torch.linspace(-1, 1, rgb.shape[-1]) ** 2
    amount = strength * uniform(n, 0.2, 1.2)

    def factor(spread: float, channels: int = 1) -> Tensor:
        return (amount * uniform(n, -spread, spread, channels)).exp()

    mix = torch.eye(3) + 0.05 * amount[..., 0] * torch.randn(n, 3, 3)
    mix = 1 / 3 + (mix / mix.sum(2, keepdim=True) - 1 / 3) * factor(0.4)[..., 0]
    mix = mix * (factor(0.3) * factor(0.2, 3))[..., 0]
    vignette = (amount * uniform(n, -0.5, 0.35) * (line + line[:, None] - 0.5)).exp()
    rgb = (mix @ rgb.flatten(2)).view_as(rgb) * vignette
    return rgb.clamp_(1e-4, 1).log_().mul_(factor(0.3)).exp_()


def _lens(rgb: Tensor) -> Tensor:
    """Lower resolution, blur or sharpening, and another shape of the view."""
    n, side = len(rgb), rgb.shape[-1]
    low = torch.rand(n) < 0.25
    small = F.interpolate(rgb[low], int(side * uniform(1, 0.45, 0.9)), mode="bilinear")
    rgb[low] = F.interpolate(small, side, mode="bilinear")
    blurred = F.conv2d(rgb, torch.full((3, 1, 3, 3), 1 / 9), padding=1, groups=3)
    line = torch.linspace(-1, 1, side)
    view = torch.hypot(line, line[:, None]) < uniform(n, 0.95, 1.6)
    return blurred.lerp_(rgb, uniform(n, 0.3, 2)).clamp_(0, 1).mul_(view)


def _recorder(rgb: Tensor) -> Tensor:
    """Another black level, burned-in text, and JPEG compression."""
    frames = (255 * rgb.clamp_(min=uniform(len(rgb), -0.06, 0.07).clamp(min=0))).byte()
    for frame, (text, compress, quality) in zip(frames, torch.rand(len(rgb), 3), strict=True):
        if text < 0.15:
            frame.masked_fill_(writing(frame.shape[-1], lines=1), int(torch.randint(150, 256, ())))
        if compress < 0.3 and frame.shape[-1] > 100:  # a smaller frame has averaged its blocks away
            frame[:] = jpeg(frame.contiguous(), int(35 + 60 * quality))
    return frames / 255


def writing(side: int, lines: int) -> Tensor:
    """A mask (side, side) of random text. A single line stands at the top or at the bottom."""
    page, height = Image.new("1", (side, side)), max(5, int(side * uniform(1, 0.04, 0.08)))
    for line in range(lines):
        letters = string.ascii_letters + "0123456789:     "
        text = "".join(letters[i] for i in torch.randint(len(letters), (12 if lines == 1 else 40,)))
        x, y = torch.rand(2).tolist()
        top = round(y) * (side - 1.3 * height) if lines == 1 else 1.4 * line * height
        ImageDraw.Draw(page).text((x * side / 2 / lines, top), text, 1, font_size=height)
    return torch.from_numpy(np.array(page))
