"""Two rivals that learn nothing."""

import numpy as np
import torch
from torch import Tensor, nn


class ColourRule(nn.Module):
    """Blood is where red is over 2.4 times green, and over 40."""

    def forward(self, frames: Tensor) -> Tensor:
        red, green = frames[..., 0], frames[..., 1]
        return torch.where((red > 2.4 * green) & (red > 40), 1.0, -1.0)


class NearestFrame(nn.Module):
    """Copies the mask of the most similar training frame. What it scores, a split leaks."""

    def __init__(self, frames: np.ndarray, masks: np.ndarray) -> None:
        super().__init__()
        self.frames = nn.Buffer(torch.from_numpy(frames).float().flatten(1))
        self.masks = nn.Buffer(torch.from_numpy(masks))

    def forward(self, frames: Tensor) -> Tensor:
        nearest = torch.cdist(frames.flatten(1), self.frames).argmin(1)
        return torch.where(self.masks[nearest], 1.0, -1.0)
