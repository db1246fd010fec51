"""The training rows of model k, and the batches that are drawn from them."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from capsulelib.data import view
from capsulelib.data.splits import thin
from capsulelib.errors import CapsuleError
from capsulelib.experiment import augment
from capsulelib.models.precision import half_precision
from capsulelib.tasks.bleeding.auxiliary import redness
from capsulelib.tasks.bleeding.sets import Dataset

SIZE = 64
# Sixteen training frames hold this many of each kind. The first two kinds are the data set's own,
# the next three are auxiliary, and a stained frame is a normal one with synthetic blood on it.
MIX = {"bleeding": 6, "healthy": 2, "normal": 3, "reddest": 2, "boxed": 1, "stained": 2}
OWN = ("bleeding", "healthy")
VALIDATION_PER_SOURCE = 6


class Batches:
    """The rows with `fold != k` and `test == 0`. With no fold, all but a `given` test."""

    side = SIZE

    def __init__(self, dataset: Dataset, fold: int | None) -> None:
        self.pixels, self.ignored = dataset.pixels, dataset.ignored
        rows = dataset.table.reset_index(drop=True)
        if fold is not None or "given" in rows:
            rows = rows[(rows["fold"] != fold) & ~rows["test"]]
        spare = rows[rows.groupby(["source", "bleeding"]).cumcount() % 8 == 3]
        self.validation = thin(spare, VALIDATION_PER_SOURCE) if len(spare) else rows
        if "given" in rows and len(given := rows[rows["given"] == "validation"]):
            self.validation = spare = given
        self.training = rows.drop(self.validation.index) if len(spare) else rows
        bleeding = self.training["bleeding"]
        if not bleeding.any():
            raise CapsuleError(f"no bleeding frame of {dataset.name} is outside fold {fold}")
        pools = {"bleeding": self.training[bleeding], "healthy": self.training[~bleeding]}
        auxiliary = dataset.auxiliary.set_axis(
            len(dataset.table) + np.arange(len(dataset.auxiliary))
        )
        for kind, pool in auxiliary.groupby("kind"):
            pools[kind] = pool[
                [kind == "normal" or self.pixels[i, ..., 3].any() for i in pool.index]
            ]
        pools["stained"] = pools.setdefault("normal", pools["healthy"])
        self.pools = {kind: self._chances(kind, pool) for kind, pool in pools.items() if len(pool)}
        self.kinds = [kind for kind, n in MIX.items() if kind in self.pools for _ in range(n)]

    def draw(self, n: int, own: bool = True) -> tuple[Tensor, Tensor]:
        """Augmented frames (n, SIZE, SIZE, 3) from 0 to 255, and masks (n, SIZE, SIZE), 0 to 1.

        A mask is NaN where it is to be ignored. Without `own`, only auxiliary frames are drawn,
        which no fold holds out.
        """
        mix = [kind for kind in self.kinds if own or kind not in OWN]
        kinds = [mix[i % len(mix)] for i in torch.randperm(max(n, len(mix)))]
        batch = augment.move(self._pick(kinds[:n]), SIZE)
        if stained := [i for i in range(n) if kinds[i] == "stained"]:
            batch[stained] = augment.stain(batch[stained])
        batch = augment.recolour(batch).permute(0, 2, 3, 1)
        return (255 * batch[..., :3]).contiguous(), batch[..., 3].contiguous()

    @torch.no_grad()
    def distil(self, n: int, start: nn.Module) -> tuple[Tensor, Tensor]:
        """`draw`, and a quarter more: recoloured bleeds, with the masks that `start` gives.

        The pretrained model does better on new patients than one that is fine-tuned on a few.
        Distilling from it keeps that, as in Li and Hoiem's "Learning without Forgetting".
        """
        kinds = ["reddest" if i % 4 == 3 else "bleeding" for i in range(max(1, n // 4))]
        foreign = self._pick([kind if kind in self.pools else "bleeding" for kind in kinds])
        foreign = augment.recolour(augment.move(foreign, SIZE, least_view=0.5), strength=3)
        foreign = 255 * foreign[:, :3].permute(0, 2, 3, 1)
        with half_precision(foreign.device):
            marked = start(foreign) > -1  # it marks too little of a bleed that it finds
        frames, masks = self.draw(n)
        return torch.cat([frames, foreign]), torch.cat([masks, marked])

    def plain(self, rows: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """The uint8 frames and boolean masks of `rows` at SIZE, not augmented."""
        kept = self.pixels[rows.index]
        frames = [view.shrink(pixels[..., :3], SIZE) for pixels in kept]
        masks = [view.shrink(pixels[..., :3], SIZE, pixels[..., 3]) > 127 for pixels in kept]
        return np.stack(frames), np.stack(masks)

    def plain_ignored(self, rows: pd.DataFrame) -> list[np.ndarray | None]:
        """The pixels to ignore in each of `plain`'s masks."""
        return [
            view.shrink(self.pixels[i, ..., :3], SIZE, self.ignored[i] * np.uint8(255)) > 127
            if i in self.ignored
            else None
            for i in rows.index
        ]

    def _pick(self, kinds: list[str]) -> Tensor:
        pools = [self.pools[kind] for kind in kinds]
        chosen = [rows[int(torch.multinomial(chances, 1))] for rows, chances in pools]
        batch = torch.from_numpy(self.pixels[chosen]).permute(0, 3, 1, 2) / 255
        for i, row in enumerate(chosen):
            if row in self.ignored:
                batch[i, 3][torch.from_numpy(self.ignored[row])] = torch.nan
        return batch

    def _chances(self, kind: str, rows: pd.DataFrame) -> tuple[np.ndarray, Tensor]:
        """Row numbers and their chances. Bleeding sources count alike, and the others nearly."""
        lengths = rows.groupby("source")["frame"].transform("size").to_numpy(float)
        chances = lengths ** (-1.0 if kind == "bleeding" else -0.7)
        if kind in ("healthy", "normal"):  # red frames raise the false alarms: draw them oftener
            peaks = np.quantile(redness(self.pixels[rows.index, ::4, ::4]), 0.99, axis=(1, 2))
            chances = chances * np.exp(5 * peaks.clip(max=1.1))
        return rows.index.to_numpy(), torch.from_numpy(chances)
