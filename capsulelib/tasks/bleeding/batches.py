"""The training rows of model k, and the batches that are drawn from them.

A batch is frames (n, side, side, 3) from 0 to 255, and masks (n, side, side) from 0 to 1.
A mask is NaN where no loss or score counts it.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn
from tqdm import tqdm

from capsulelib.data import datasets, protocols, view
from capsulelib.data.images import read_image
from capsulelib.data.splits import thin
from capsulelib.errors import CapsuleError
from capsulelib.experiment import augment
from capsulelib.models.precision import half_precision
from capsulelib.tasks.bleeding import auxiliary

SIZE = 64
SIDE = 96  # frames are kept larger than a model's input, so that turning them blurs little
# Sixteen training frames hold this many of each kind. The first two kinds are the data set's own,
# the next three are auxiliary, and a stained frame is a normal one with synthetic blood on it.
MIX = {"bleeding": 6, "healthy": 2, "normal": 3, "reddest": 2, "boxed": 1, "stained": 2}
OWN = ("bleeding", "healthy")
VALIDATION_PER_SOURCE = 6


@dataclass(frozen=True)
class Dataset(protocols.Dataset):
    """A `table` with masks and folds, and auxiliary frames from other sets."""

    auxiliary: pd.DataFrame  # as `auxiliary.find` gives them

    @cached_property
    def pixels(self) -> np.ndarray:
        """uint8 (frames, SIDE, SIDE, RGB + mask + ignored): `table`, then `auxiliary`."""
        own, others = len(self.table), self.auxiliary.itertuples()
        pixels = np.zeros((own + len(self.auxiliary), SIDE, SIDE, 5), np.uint8)
        for i, row in enumerate(tqdm([*self.table.itertuples(), *others], "Reading", leave=False)):
            image = read_image(row.image)
            maps = datasets.truth(row) if i < own else (auxiliary.mask(row, image), None)
            pixels[i] = _stacked(image, *maps, SIDE)
        return pixels

    @property
    def folds(self) -> int:
        """Five, unless there are fewer sources or the user's own test folder."""
        return int(self.table["fold"].max()) + 1

    @cached_property
    def frames(self) -> pd.DataFrame:
        """Every frame that a run reads, with the `part` that it plays."""
        own = self.table
        fold = "fold " + own["fold"].astype(str) + np.where(own["test"], ", test", "")
        others = self.auxiliary.assign(part="auxiliary", mask="")
        both = pd.concat([own.assign(part=own.get("part", fold)), others], ignore_index=True)
        columns = ["frame", "part", "source", "legend", "image", "mask"]
        return both.filter(columns).fillna({"mask": ""})


class Batches:
    """Ours: a mix of kinds of frame, strongly augmented. A few frames of each source validate."""

    def __init__(self, dataset: Dataset, fold: int | None, side: int = SIZE) -> None:
        if side > SIDE:
            raise CapsuleError(f"These batches are at most {SIDE} pixels a side, not {side}.")
        self.pixels, self.side = dataset.pixels, side
        rows = _untested(dataset.table.reset_index(drop=True), fold)
        rows = rows[rows["fold"] != fold]
        held = rows[rows.groupby(["source", "bleeding"]).cumcount() % 8 == 3]
        held = thin(held, VALIDATION_PER_SOURCE)
        if "part" in rows and "validation" in set(rows["part"]):
            held = rows[rows["part"] == "validation"]
        self.training, self.validation = _apart(rows, held, dataset, fold)

        bleeding = self.training["bleeding"]
        pools = {"bleeding": self.training[bleeding], "healthy": self.training[~bleeding]}
        others = dataset.auxiliary.set_axis(range(len(dataset.table), len(self.pixels)))
        for kind, pool in others.groupby("kind"):
            pools[kind] = pool[self.pixels[pool.index, ..., 3].any((1, 2)) | (kind == "normal")]
        pools["stained"] = pools.setdefault("normal", pools["healthy"])
        self.pools = {kind: self._weighted(kind, pool) for kind, pool in pools.items() if len(pool)}
        self.kinds = [kind for kind, n in MIX.items() if kind in self.pools for _ in range(n)]

    def draw(self, n: int, own: bool = True) -> tuple[Tensor, Tensor]:
        """A batch. Without `own`, only of auxiliary frames, which no fold holds out."""
        mix = [kind for kind in self.kinds if own or kind not in OWN]
        kinds = [mix[i % len(mix)] for i in torch.randperm(max(n, len(mix)))]
        batch = augment.move(self._pick(kinds[:n]), self.side)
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
        extra = self._pick([kind if kind in self.pools else "bleeding" for kind in kinds])
        extra = augment.recolour(augment.move(extra, self.side, least_view=0.5), strength=3)
        extra = 255 * extra[:, :3].permute(0, 2, 3, 1)
        with half_precision(extra.device):
            marked = start(extra) > -1  # it marks too little of a bleed that it finds
        frames, masks = self.draw(n)
        return torch.cat([frames, extra]), torch.cat([masks, marked])

    def plain(self, rows: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """The uint8 frames and the masks of `rows`, not augmented."""
        small = [
            [view.shrink(x[..., :3], self.side, layer) for layer in (None, x[..., 3], x[..., 4])]
            for x in self.pixels[rows.index]
        ]
        return _frames_and_masks(np.stack([np.dstack(layers) for layers in small]))

    def _pick(self, kinds: list[str]) -> Tensor:
        pools = [self.pools[kind] for kind in kinds]
        chosen = [rows[int(torch.multinomial(weights, 1))] for rows, weights in pools]
        batch = torch.from_numpy(self.pixels[chosen]).permute(0, 3, 1, 2) / 255
        batch[:, 3][batch[:, 4] > 0.5] = torch.nan
        return batch[:, :4]

    def _weighted(self, kind: str, rows: pd.DataFrame) -> tuple[np.ndarray, Tensor]:
        """Row numbers, and how often each is drawn. Bleeding sources count alike, others nearly."""
        lengths = rows.groupby("source")["frame"].transform("size").to_numpy(float)
        weights = lengths ** (-1.0 if kind == "bleeding" else -0.7)
        if kind in ("healthy", "normal"):  # red frames raise the false alarms: draw them oftener
            redness = auxiliary.redness(self.pixels[rows.index, ::4, ::4])
            peaks = np.quantile(redness, 0.99, axis=(1, 2))
            weights = weights * np.exp(5 * peaks.clip(max=1.1))
        return rows.index.to_numpy(), torch.from_numpy(weights)


class PaperBatches:
    """The authors': frames with a lesion, turned by quarters. Fold k validates."""

    def __init__(self, dataset: Dataset, fold: int | None, side: int) -> None:
        rows, self.side = _untested(dataset.table[dataset.table["bleeding"]], fold), side
        held = rows["part"] == "validation" if "part" in rows else rows["fold"] == fold
        self.training, self.validation = _apart(rows, rows[held], dataset, fold)

    def draw(self, n: int) -> tuple[Tensor, Tensor]:
        rows = self.training.iloc[torch.randint(len(self.training), (n,)).numpy()]
        frames, masks = (torch.from_numpy(array).float() for array in self.plain(rows))
        for i, quarters in enumerate(torch.randint(4, (n,)).tolist()):
            frames[i], masks[i] = frames[i].rot90(quarters), masks[i].rot90(quarters)
        return frames, masks

    def plain(self, rows: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        read = [
            _stacked(read_image(row.image), *datasets.truth(row), self.side)
            for row in rows.itertuples()
        ]
        return _frames_and_masks(np.stack(read))


def _untested(rows: pd.DataFrame, fold: int | None) -> pd.DataFrame:
    """The model of no fold learns from our test rows too, but never from a user's own."""
    return rows[~rows["test"]] if fold is not None or "part" in rows else rows


def _apart(
    rows: pd.DataFrame, held: pd.DataFrame, dataset: Dataset, fold: int | None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The training and the validation rows. If none is held out, the training rows validate."""
    training = rows.drop(held.index)
    if not training["bleeding"].any():
        raise CapsuleError(f"no bleeding frame of {dataset.name} is outside fold {fold}")
    return training, held if len(held) else training


def _stacked(
    image: np.ndarray, mask: np.ndarray, ignored: np.ndarray | None, side: int
) -> np.ndarray:
    """A frame, its mask and its ignored pixels, as uint8 (side, side, 5)."""
    pixels = np.zeros((side, side, 5), np.uint8)
    pixels[..., :3] = view.shrink(image, side)
    for channel, layer in ((3, mask), (4, ignored)):
        if layer is not None and layer.any():
            pixels[..., channel] = view.shrink(image, side, layer * np.uint8(255))
    return pixels


def _frames_and_masks(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    masks = np.where(pixels[..., 4] > 127, np.nan, pixels[..., 3] > 127)
    return np.ascontiguousarray(pixels[..., :3]), masks
