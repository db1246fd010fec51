"""What model k may learn from, and the batches drawn from it. Every model gets the same."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from capsulelib.bleeding import augment
from capsulelib.bleeding.borrowing import redness, thin
from capsulelib.bleeding.sets import Dataset
from capsulelib.data import view
from capsulelib.errors import CapsuleError

SIZE = 64
# Sixteen training frames hold this many of each kind. The first two kinds are the data set's own,
# the next three are borrowed, and a stained frame is a normal one with synthetic blood on it.
MIX = {"bleeding": 6, "healthy": 2, "normal": 3, "reddest": 2, "boxed": 1, "stained": 2}
OWN = ("bleeding", "healthy")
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
        pools = {"bleeding": self.training[bleeding], "healthy": self.training[~bleeding]}
        borrowed = dataset.borrowed.set_axis(len(dataset.table) + np.arange(len(dataset.borrowed)))
        for kind, pool in borrowed.groupby("kind"):
            pools[kind] = pool[
                [kind == "normal" or self.pixels[i, ..., 3].any() for i in pool.index]
            ]
        pools["stained"] = pools.setdefault("normal", pools["healthy"])
        self.pools = {kind: self._chances(kind, pool) for kind, pool in pools.items() if len(pool)}
        self.kinds = [kind for kind, n in MIX.items() if kind in self.pools for _ in range(n)]

    def draw(self, n: int, own: bool = True) -> tuple[Tensor, Tensor]:
        """Augmented frames (n, SIZE, SIZE, 3) from 0 to 255, and masks (n, SIZE, SIZE), 0 to 1.

        Without `own`, only borrowed frames are drawn, which no fold holds out.
        """
        mix = [kind for kind in self.kinds if own or kind not in OWN]
        kinds = [mix[i % len(mix)] for i in torch.randperm(max(n, len(mix)))]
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

    def _chances(self, kind: str, rows: pd.DataFrame) -> tuple[np.ndarray, Tensor]:
        """Row numbers and their chances. Bleeding sources count alike, and the others nearly."""
        lengths = rows.groupby("source")["frame"].transform("size").to_numpy(float)
        chances = lengths ** (-1.0 if kind == "bleeding" else -0.7)
        if kind in ("healthy", "normal"):  # red frames raise the false alarms: draw them oftener
            peaks = np.quantile(redness(self.pixels[rows.index, ::4, ::4]), 0.99, axis=(1, 2))
            chances = chances * np.exp(5 * peaks.clip(max=1.1))
        return rows.index.to_numpy(), torch.from_numpy(chances)
