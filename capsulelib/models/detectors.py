"""Networks that give each patch a logit for each of `findings.OUTPUTS`, and pool those."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from capsulelib.data import view
from capsulelib.models import findings
from capsulelib.models.findings import ANOMALY, BLOOD, LESIONS, OUTPUTS
from capsulelib.models.nca.model import encode
from capsulelib.models.networks import Network
from capsulelib.models.precision import quick_on_cpu
from capsulelib.models.pretrained import Dino, standardise, timm_model

MOBILENET = "mobilenetv4_conv_small.e2400_r224_in1k"


def pool(maps: Tensor) -> Tensor:
    """Log-sum-exp over the patches: one sure patch is enough, and several count for more."""
    return maps.flatten(-2).logsumexp(-1) - math.log(maps.shape[-1] * maps.shape[-2])


class DinoHead(Network):
    """Several small heads on each of DINOv2's patches, and on the patch's colour."""

    SIDE, GRID = 224, 16

    def __init__(self, heads: int = 4, width: int = 64) -> None:
        super().__init__()
        self.arguments = {"heads": heads, "width": width}
        self.heads, wide = heads, heads * width
        self.patch, self.tint = nn.Linear(Dino.WIDTH, wide), nn.Linear(9, wide)
        self.context = nn.Linear(Dino.WIDTH, wide, bias=False)
        self.leave = nn.Conv2d(wide, heads * (len(OUTPUTS) + 1), 1, groups=heads)  # one is spare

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
        return self.leave(units.permute(0, 3, 1, 2)).unflatten(1, (self.heads, -1))[:, :, :-1]

    def forward(self, patches: Tensor, colours: Tensor) -> Tensor:
        return self.each(patches.float(), colours.float()).mean(1)


class MobileNet(Network):
    """MobileNetV4. Frames (n, side, side, 3) from 0 to 255 → logits, and maps of side / 16.

    A frame whose logit of blood is over `blood_threshold` is an anomaly, however usual it looks.
    """

    WIDTH, CHUNK, OUTPUTS = 128, 16, ("logits", "maps")

    def __init__(
        self, side: int = 160, download: bool = False, blood_threshold: float | None = None
    ) -> None:
        super().__init__()
        self.arguments, self.side = {"side": side, "blood_threshold": blood_threshold}, side
        whole = timm_model(MOBILENET, download)
        self.stem = nn.Sequential(whole.conv_stem, whole.bn1, whole.blocks[0])
        self.fine, self.coarse = whole.blocks[1:3], whole.blocks[3:]
        self.lateral, self.top = (  # normalised, since one is a hundred times the other's size
            nn.Sequential(nn.Conv2d(width, self.WIDTH, 1, bias=False), nn.BatchNorm2d(self.WIDTH))
            for width in (96, 960)
        )
        self.mix = nn.Sequential(
            nn.Conv2d(self.WIDTH, self.WIDTH, 3, padding=1, groups=8, bias=False),
            nn.BatchNorm2d(self.WIDTH),
            nn.ReLU(),
        )
        self.head = nn.Conv2d(self.WIDTH, len(OUTPUTS), 1)
        nn.init.constant_(self.head.bias, -2)  # type: ignore[arg-type]
        self.view = nn.Buffer(torch.tensor(findings.octagon(side).repeat(3, 2)), persistent=False)
        self.register_load_state_dict_pre_hook(_drop_unusable)
        quick_on_cpu(self)

    def features(self, frames: Tensor) -> Tensor:
        """(n, WIDTH, side / 16, side / 16): two stages of the backbone, added at the finer one."""
        fine = self.fine(self.stem(standardise(frames * self.view)))
        coarse = F.interpolate(self.top(self.coarse(fine)), scale_factor=2, mode="bilinear")
        return self.mix(self.lateral(fine) + coarse)

    def forward(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        maps = self.head(self.features(frames))
        logits = pool(maps)
        if (threshold := self.arguments["blood_threshold"]) is not None:
            # Steeply, so that blood's logit does not reorder the frames that have none.
            anomaly = logits[:, ANOMALY].maximum(4 * (logits[:, BLOOD] - threshold))
            logits = torch.cat([anomaly[:, None], logits[:, LESIONS]], 1)
        return logits, maps


def _drop_unusable(_: nn.Module, tensors: dict[str, Tensor], prefix: str, *__: object) -> None:
    """Some stored files have a layer for unusable frames, which nothing reads."""
    for name in ("weight", "bias"):
        tensors.pop(f"{prefix}unusable.{name}", None)


class Teacher:
    """Runs a stored DinoHead, as the mean of it and a MobileNet. DINOv2 is downloaded."""

    side = DinoHead.SIDE

    def __init__(self, head: DinoHead, student: MobileNet, device: str = "cpu") -> None:
        self.head, self.student, self.dino = head.to(device), student, Dino(device=device)

    @torch.no_grad()
    def predict(self, frames: np.ndarray, device: str = "cpu") -> tuple[np.ndarray, np.ndarray]:
        inputs = (torch.from_numpy(x).to(device) for x in patches(self.dino, frames).values())
        small = np.stack([view.shrink(frame, self.student.side) for frame in frames])
        own, other = self.head(*inputs).cpu(), torch.tensor(self.student.predict(small, device)[1])
        maps = own + F.interpolate(other, own.shape[-1], mode="bilinear")
        return (pool(own) + pool(other)).numpy() / 2, maps.numpy() / 2


def patches(dino: Dino, frames: np.ndarray) -> dict[str, np.ndarray]:
    """What a DinoHead takes, in float16, from uint8 (n, SIDE, SIDE, 3)."""
    frames = frames * findings.octagon(DinoHead.SIDE)
    return {
        "patches": dino(frames, DinoHead.GRID).permute(0, 2, 3, 1).contiguous().numpy(),
        "colours": DinoHead.colours(torch.from_numpy(frames)).half().numpy(),
    }
