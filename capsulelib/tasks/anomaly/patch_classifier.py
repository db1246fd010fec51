"""The patch classifier: three stages of ResNet-18, which give each 16×16 patch a logit."""

import math
from itertools import pairwise

import numpy as np
import torch
import torch.nn.functional as F
from scipy import ndimage
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from capsulelib.data import view
from capsulelib.models.precision import quick_on_cpu
from capsulelib.models.pretrained import standardise, timm_model

RESNET, WIDTH = "resnet18.a1_in1k", 256
FINE = 32  # the grid on which a box is drawn


class PatchClassifier(nn.Module):
    """Frames (n, side, side, 3) from 0 to 255 → a logit each. Above 0 is an anomaly."""

    def __init__(self, side: int = 128, download: bool = False) -> None:
        super().__init__()
        self.arguments, self.side = {"side": side}, side
        whole = timm_model(RESNET, download)
        self.stem = nn.Sequential(whole.conv1, whole.bn1, whole.act1, whole.maxpool, whole.layer1)
        self.stem.requires_grad_(False)  # edges and colours need no retraining, and cost the most
        self.body = nn.Sequential(whole.layer2, whole.layer3)
        # The second half of the head's input is the frame's mean: a lesion differs from its wall.
        self.head = nn.Sequential(nn.Conv2d(2 * WIDTH, 128, 1), nn.ReLU(), nn.Conv2d(128, 1, 1))
        quick_on_cpu(self)

    def fused(self) -> "PatchClassifier":
        """With its batch norms folded in: a tenth faster, and no longer for training or saving."""
        for parent in list(self.modules()):
            for (first, layer), (second, norm) in pairwise(list(parent.named_children())):
                if isinstance(layer, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                    setattr(parent, first, fuse_conv_bn_eval(layer, norm))
                    setattr(parent, second, nn.Identity())
        return self

    def features(self, frames: Tensor) -> Tensor:
        return self.body(self.stem(standardise(frames)))

    def spots(self, features: Tensor) -> Tensor:
        """(n, side / 16, side / 16) logits."""
        both = torch.cat([features, features - features.mean((2, 3), keepdim=True)], 1)
        return self.head(both)[:, 0].float()

    def forward(self, frames: Tensor) -> Tensor:
        return pool(self.spots(self.features(frames)))

    @torch.no_grad()
    def predict(self, frames: np.ndarray, device: str = "cpu") -> np.ndarray:
        """`forward` on arrays, eight frames at a time: more would leave the CPU's cache."""
        chunks = self._pixels(frames, device).split(8)
        return torch.cat([self(chunk) for chunk in chunks]).cpu().numpy()

    @torch.no_grad()
    def locate(self, frames: np.ndarray, device: str = "cpu") -> np.ndarray:
        """(left, top, right, bottom) in 0..1 around each frame's highest logit, or NaN."""
        pixels = self._pixels(frames, device)
        upright, turned = (self.spots(self.features(x)) for x in (pixels, pixels.flip(1, 2)))
        maps = F.interpolate((upright + turned.flip(1, 2))[:, None] / 2, FINE, mode="bilinear")
        return np.array([box(spots) for spots in maps[:, 0].cpu().numpy()])

    def _pixels(self, frames: np.ndarray, device: str) -> Tensor:
        """It learned on nearly square views, and would take large black corners for lesions."""
        self.to(device)
        return torch.from_numpy(view.unrounded(frames)).to(device)


def box(spots: np.ndarray) -> np.ndarray:
    if spots.max() <= 1:
        return np.full(4, np.nan)
    parts = ndimage.label(spots > spots.max() / 3)[0]
    y, x = ndimage.find_objects(parts)[parts.flat[spots.argmax()] - 1]
    return np.array([x.start - 1, y.start - 1, x.stop + 1, y.stop + 1]) / len(spots)


def pool(spots: Tensor) -> Tensor:
    """A soft maximum: one sure patch is enough, and several count for more."""
    return spots.flatten(1).logsumexp(1) - math.log(spots[0].numel())


def patch_loss(spots: Tensor, masks: Tensor, targets: Tensor) -> Tensor:
    """Cross-entropy of each patch, where it is known: on normal frames and on those with a mask."""
    cover = F.adaptive_avg_pool2d(masks, spots.shape[-1])
    most = cover.amax((1, 2), keepdim=True)
    inside = cover > most / 2
    margin = max(1, len(cover[0]) // 12)
    near = F.max_pool2d(cover, 2 * margin + 1, 1, margin) > 0
    outside = ~near & ((most > 0) | (targets[:, None, None] < 0.5))
    losses = F.binary_cross_entropy_with_logits(spots, inside.float(), reduction="none")
    frames = (
        (losses * where).sum((1, 2)) / (where.sum((1, 2)) + 1e-3) for where in (inside, outside)
    )
    return sum(frames).mean()  # type: ignore[union-attr]
