"""The augmentation that every model gets. Batches are (frames, RGB + mask, rows, columns), 0..1."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor


def uniform(n: int, low: float, high: float, channels: int = 1) -> Tensor:
    return low + (high - low) * torch.rand(n, channels, 1, 1)


def move(batch: Tensor, size: int) -> Tensor:
    """Turn, mirror, zoom and shift, down to `size`. A capsule has no up."""
    n = len(batch)
    angle, view = 2 * math.pi * torch.rand(n), 0.8 + 0.25 * torch.rand(n)
    cos, sin, mirror = view * angle.cos(), view * angle.sin(), torch.randint(2, (n,)) * 2 - 1
    x, y = 0.06 * torch.randn(2, n)
    theta = torch.stack([mirror * cos, -sin, x, mirror * sin, cos, y], 1).view(n, 2, 3)
    grid = F.affine_grid(theta, [n, 1, size, size], align_corners=False)
    return F.grid_sample(batch, grid, align_corners=False)


def recolour(batch: Tensor, strength: float = 1.0) -> Tensor:
    """Another camera: exposure, white balance, gamma and saturation."""
    n, rgb = len(batch), batch[:, :3]
    gain = (strength * (uniform(n, -0.25, 0.25) + uniform(n, -0.1, 0.1, 3))).exp()
    grey = rgb.mean(1, keepdim=True)
    rgb = grey + (rgb - grey) * (strength * uniform(n, -0.2, 0.2)).exp()
    rgb = (rgb * gain).clamp(1e-4, 1) ** (strength * uniform(n, -0.15, 0.15)).exp()
    return torch.cat([rgb, batch[:, 3:]], 1)


def smooth_noise(n: int, cells: int, size: int) -> Tensor:
    return F.interpolate(torch.randn(n, 1, cells, cells), size, mode="bicubic")


def stain(batch: Tensor) -> Tensor:
    """Paint synthetic blood on healthy frames: a ragged film that absorbs green and blue."""
    n, size = len(batch), batch.shape[-1]
    line = torch.linspace(-1, 1, size)
    x, y = line[None] - uniform(n, -0.65, 0.65), line[:, None] - uniform(n, -0.65, 0.65)
    radius = uniform(n, math.log(0.05), math.log(0.8)).exp()
    x, y = (v + radius * 0.25 * smooth_noise(n, 6, size) for v in (x, y))
    angle, stretch = uniform(n, 0, math.pi), uniform(n, 1, 2)
    along, across = x * angle.cos() + y * angle.sin(), y * angle.cos() - x * angle.sin()
    inside = 1 - torch.hypot(along / stretch, across * stretch) / radius
    inside = inside + 0.12 * smooth_noise(n, 16, size)
    film = torch.sigmoid(inside * uniform(n, 4, 12)) * (0.2 * smooth_noise(n, 12, size)).exp()
    absorbs = torch.cat([uniform(n, 0.05, 0.5), uniform(n, 1, 1), uniform(n, 0.7, 1.2)], 1)
    rgb = batch[:, :3] * torch.exp(-film * uniform(n, 0.5, 1.5) * absorbs)
    lit = batch[:, :1] > 0.08
    return torch.cat([rgb, ((inside > -0.1) & lit).float()], 1)
