"""What model k may learn from, and the batches drawn from it. Every model gets the same."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from capsulelib.bleeding import augment
from capsulelib.bleeding.sets import Dataset, thin
from capsulelib.data import view
from capsulelib.errors import CapsuleError

SIZE = 64
# Sixteen frames of training hold this many of each kind. A stained frame is a healthy one
# with synthetic blood painted on it.
MIX = {"stained": 2, "bleeding": 9, "borrowed": 3, "healthy": 2}
VALIDATION_PER_SOURCE = 6


class Batches:
    """The rows with `fold != k` and `test == 0`. With no fold, all rows: the shipped default."""

    def __init__(self, dataset: Dataset, fold: int | None, device: str = "cpu") -> None:
        self.pixels, self.device = dataset.pixels, device
        rows = dataset.table.reset_index(drop=True)
        if fold is not None:
            rows = rows[(rows["fold"] != fold) & ~rows["test"]]
        spare = rows[rows.groupby(["source", "bleeding"]).cumcount() % 8 == 3]
        self.validation = thin(spare, VALIDATION_PER_SOURCE) if len(spare) else rows
        self.training = rows.drop(self.validation.index) if len(spare) else rows
        bleeding = self.training["bleeding"]
        if not bleeding.any():
            raise CapsuleError(f"no bleeding frame of {dataset.name} is outside fold {fold}")
        borrowed = dataset.borrowed.set_axis(len(dataset.table) + np.arange(len(dataset.borrowed)))
        own = self.training[~bleeding]
        pools = {"bleeding": self.training[bleeding], "healthy": own if len(own) else borrowed}
        pools["stained"] = pools["borrowed"] = borrowed if len(borrowed) else own
        self.pools = {kind: _evenly(pool) for kind, pool in pools.items() if len(pool)}
        self.kinds = [kind for kind, n in MIX.items() if kind in self.pools for _ in range(n)]

    def draw(self, n: int) -> tuple[Tensor, Tensor]:
        """Augmented frames (n, SIZE, SIZE, 3) from 0 to 255, and masks (n, SIZE, SIZE), 0 to 1."""
        kinds = [self.kinds[i % len(self.kinds)] for i in torch.randperm(max(n, len(self.kinds)))]
        pools = [self.pools[kind] for kind in kinds[:n]]
        chosen = [rows[int(torch.multinomial(chances, 1))] for rows, chances in pools]
        batch = torch.from_numpy(self.pixels[chosen]).permute(0, 3, 1, 2) / 255
        batch = augment.move(batch, SIZE)
        if stained := [i for i in range(n) if kinds[i] == "stained"]:
            batch[stained] = augment.stain(batch[stained])
        batch = augment.recolour(batch).permute(0, 2, 3, 1).to(self.device)
        return (255 * batch[..., :3]).contiguous(), batch[..., 3].contiguous()

    def plain(self, rows: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """The uint8 frames and boolean masks of `rows` at SIZE, not augmented."""
        kept = self.pixels[rows.index]
        frames = [view.shrink(pixels[..., :3], SIZE) for pixels in kept]
        masks = [view.shrink(pixels[..., :3], SIZE, pixels[..., 3]) > 127 for pixels in kept]
        return np.stack(frames), np.stack(masks)


def _evenly(rows: pd.DataFrame) -> tuple[np.ndarray, Tensor]:
    """Row numbers and their chances: sources are nearly equal, whatever their length."""
    sizes = rows.groupby("source")["frame"].transform("size").to_numpy(float)
    return rows.index.to_numpy(), torch.from_numpy(sizes**-0.8)
