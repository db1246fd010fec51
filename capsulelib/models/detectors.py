"""Networks that give each patch a logit for each of `findings.OUTPUTS`, and pool those."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from capsulelib.data import view
from capsulelib.models import findings
from capsulelib.models.findings import OUTPUTS
from capsulelib.models.nca.model import encode
from capsulelib.models.precision import quick_on_cpu
from capsulelib.models.pretrained import Dino, standardise, timm_model

MOBILENET = "mobilenetv4_conv_small.e2400_r224_in1k"


def pool(maps: Tensor) -> Tensor:
    """Log-sum-exp over the patches: one sure patch is enough, and several count for more."""
    return maps.flatten(-2).logsumexp(-1) - math.log(maps.shape[-1] * maps.shape[-2])


class DinoHead(nn.Module):
    """Several small heads on each of DINOv2's patches, and on the patch's colour."""

    SIDE, GRID = 224, 16

    def __init__(self, heads: int = 4, width: int = 64) -> None:
        super().__init__()
        self.arguments = {"heads": heads, "width": width}
        self.heads, wide = heads, heads * width
        self.patch, self.tint = nn.Linear(Dino.WIDTH, wide), nn.Linear(9, wide)
        self.context = nn.Linear(Dino.WIDTH, wide, bias=False)
        self.leave = nn.Conv2d(wide, heads * len(OUTPUTS), 1, groups=heads)

    @classmethod
    def colours(cls, frames: Tensor) -> Tensor:
        """(n, GRID, GRID, 9): a patch's mean, highest and lowest log colour, less the frame's."""
        logs = F.avg_pool2d(encode(frames, "log").permute(0, 3, 1, 2), 2)
        logs = logs - logs[..., 14:-14, 14:-14].flatten(2).median(2).values[..., None, None]
        parts = F.avg_pool2d(logs, 7), F.max_pool2d(logs, 7), -F.max_pool2d(-logs, 7)
        return 4 * torch.cat(parts, 1).permute(0, 2, 3, 1)

    def each(self, patches: Tensor, colours: Tensor) -> Tensor:
        """(n, heads, outputs, GRID, GRID), from (n, GRID, GRID, features)."""
        units = self.patch(patches) + self.context(patches.mean((1, 2), keepdim=True))
        units = F.gelu(units + self.tint(colours))
        return self.leave(units.permute(0, 3, 1, 2)).unflatten(1, (self.heads, -1))

    def forward(self, patches: Tensor, colours: Tensor) -> Tensor:
        return self.each(patches.float(), colours.float()).mean(1)


class MobileNet(nn.Module):
    """MobileNetV4. Frames (n, side, side, 3) from 0 to 255 → logits, and maps of side / 16."""

    WIDTH = 128

    def __init__(self, side: int = 160, download: bool = False) -> None:
        super().__init__()
        self.arguments, self.side = {"side": side}, side
        whole = timm_model(MOBILENET, download)
        # The stem is frozen: it finds only edges and colours, and costs a third of the time.
        self.stem = nn.Sequential(whole.conv_stem, whole.bn1, whole.blocks[0]).requires_grad_(False)
        self.fine, self.coarse = whole.blocks[1:3], whole.blocks[3:]
        for layer in whole.modules():  # few weights, whose gradient is very slow on a CPU
            if isinstance(layer, nn.Conv2d) and layer.kernel_size == (5, 5):
                layer.requires_grad_(False)
        self.lateral, self.top = (  # normalised, since one is a hundred times the other's size
            nn.Sequential(nn.Conv2d(width, self.WIDTH, 1, bias=False), nn.BatchNorm2d(self.WIDTH))
            for width in (96, 960)
        )
        self.mix = nn.Sequential(
            nn.Conv2d(self.WIDTH, self.WIDTH, 3, padding=1, groups=8, bias=False),
            nn.BatchNorm2d(self.WIDTH),
            nn.ReLU(),
        )
        self.head = nn.Conv2d(self.WIDTH, len(OUTPUTS) - 1, 1)
        self.unusable = nn.Conv2d(96 + 960, 1, 1)
        nn.init.constant_(self.head.bias, -2)  # type: ignore[arg-type]
        self.view = nn.Buffer(torch.tensor(findings.octagon(side).repeat(3, 2)), persistent=False)
        quick_on_cpu(self)

    def train(self, mode: bool = True) -> "MobileNet":
        super().train(mode)
        self.stem.eval()
        return self

    def encode(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        """Each patch's features, and the backbone's means over the whole frame."""
        fine = self.fine(self.stem(standardise(frames * self.view)))
        coarse = self.coarse(fine)
        enlarged = F.interpolate(self.top(coarse), scale_factor=2, mode="bilinear")
        means = torch.cat([F.adaptive_avg_pool2d(x, 1) for x in (fine, coarse)], 1)
        return self.mix(self.lateral(fine) + enlarged), means

    def features(self, frames: Tensor) -> Tensor:
        return self.encode(frames)[0]

    def forward(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        features, means = self.encode(frames.float())
        unusable = F.interpolate(self.unusable(means), self.side // 16)
        maps = torch.cat([self.head(features), unusable], 1)
        return pool(maps), maps

    @torch.no_grad()
    def predict(self, frames: np.ndarray, device: str = "cpu") -> tuple[np.ndarray, np.ndarray]:
        """`forward` on arrays."""
        logits, maps = self.to(device)(torch.from_numpy(frames).to(device))
        return logits.cpu().numpy(), maps.cpu().numpy()

    def spots(self, features: Tensor) -> Tensor:
        """The anomaly map alone, as the patch classifier gives it."""
        return self.head(features)[:, findings.ANOMALY]


class Teacher:
    """The mean of a DinoHead and a MobileNet. DINOv2 is downloaded."""

    side = DinoHead.SIDE

    def __init__(self, head: DinoHead, student: MobileNet, device: str = "cpu") -> None:
        self.head, self.student, self.dino = head.to(device), student, Dino(device=device)

    @torch.no_grad()
    def predict(self, frames: np.ndarray, device: str = "cpu") -> tuple[np.ndarray, np.ndarray]:
        inputs = (torch.from_numpy(x).to(device) for x in patches(self.dino, frames).values())
        small = np.stack([view.shrink(frame, self.student.side) for frame in frames])
        return averaged([self.head(*inputs).cpu().numpy(), self.student.predict(small, device)[1]])


def patches(dino: Dino, frames: np.ndarray) -> dict[str, np.ndarray]:
    """What a DinoHead takes, in float16, from uint8 (n, SIDE, SIDE, 3)."""
    frames = frames * findings.octagon(DinoHead.SIDE)
    return {
        "patches": dino(frames, DinoHead.GRID).permute(0, 2, 3, 1).contiguous().numpy(),
        "colours": DinoHead.colours(torch.from_numpy(frames)).half().numpy(),
    }


def averaged(maps: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The mean logits and maps of several models. "Unusable" is the last one's: a MobileNet's."""
    each = list(map(torch.from_numpy, maps))
    logits = torch.stack(list(map(pool, each))).mean(0)
    logits[:, findings.UNUSABLE] = pool(each[-1])[:, findings.UNUSABLE]
    alike = [F.interpolate(one, each[0].shape[-1], mode="bilinear") for one in each]
    return logits.numpy(), torch.stack(alike).mean(0).numpy()
