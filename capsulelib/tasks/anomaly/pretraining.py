"""A start for MobileNet where ImageNet's weights cannot be had: it learns DINOv2's features."""

from pathlib import Path

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from capsulelib.data.splits import thin
from capsulelib.experiment import augment, ranks
from capsulelib.experiment.cache import cached
from capsulelib.experiment.learner import Schedule, adam
from capsulelib.models.precision import half_precision
from capsulelib.models.pretrained import Dino
from capsulelib.tasks.anomaly import batches
from capsulelib.tasks.anomaly.base_models import SIDE, WIDTH, Encoder

PER_LESION = 80  # frames whose features are kept, at 38 kB each; neighbours would add little
MOST = 20_000


def describe(
    rows: pd.DataFrame, path: Path, download: bool, device: str
) -> tuple[pd.DataFrame, Tensor]:
    """Some of `rows`, each with its `row` in their centred DINOv2 features, (n, 384, 7, 7)."""
    rows = rows.loc[thin(rows.assign(source=rows["source"] + rows["label"]), PER_LESION).index]
    rows = rows.iloc[:: 1 + len(rows) // (MOST if download else 16)]

    def compute() -> dict[str, np.ndarray]:
        dino = Dino(download, device)
        return {"features": batches.apply(lambda x: dino(x, 14, 7).numpy(), rows, SIDE)}

    ranks.first_only(lambda: cached(path, compute))
    features = torch.from_numpy(cached(path, compute)["features"])
    mean = features[:: 1 + len(features) // 500].float().mean((0, 2, 3), keepdim=True)
    return rows.assign(row=range(len(rows))), features - mean.half()


def distil(
    rows: pd.DataFrame, schedule: Schedule, path: Path, download: bool, seed: int, device: str
) -> Encoder:
    """On `rows` alone. Frames and feature maps are turned and mirrored together."""
    rows, features = describe(rows, path.with_suffix(".cache"), download, device)
    sample = batches.by_lesion(rows)
    torch.manual_seed(seed)
    encoder = Encoder()
    model = nn.Sequential(encoder, nn.Conv2d(WIDTH, Dino.WIDTH, 1)).to(device)

    def draw(n: int) -> list[Tensor]:
        drawn, turns = sample(n), int(torch.randint(8, ()))
        rgb = torch.from_numpy(batches.read(drawn["image"], SIDE)).permute(0, 3, 1, 2) / 255
        pair = [255 * augment.recolour(rgb), features[drawn["row"].tolist()].float()]
        frames, true = ((x.mT if turns > 3 else x).rot90(turns, (2, 3)) for x in pair)
        return [frames.permute(0, 2, 3, 1).contiguous().to(device), true.to(device)]

    def loss(frames: Tensor, true: Tensor) -> Tensor:
        with half_precision(frames.device):
            return 1 - F.cosine_similarity(model(frames).float(), true).mean()

    adam(model, loss, 4e-3, schedule).fit(draw, lambda _: 0.0, schedule, path, seed)
    return encoder
