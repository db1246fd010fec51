"""The batches of `budget=paper`, as the paper and its authors' training scripts have them."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from capsulelib.data import view
from capsulelib.errors import CapsuleError
from capsulelib.tasks.bleeding.sets import Dataset, read_ignored, read_pair

UNET_SIDE = 320


class PaperBatches:
    """Frames with a lesion, turned by quarters. Fold k validates, and the other folds train."""

    def __init__(self, dataset: Dataset, fold: int | None, side: int) -> None:
        rows, self.side = dataset.table[dataset.table["bleeding"]], side
        if fold is not None or "given" in rows:
            rows = rows[~rows["test"]]
        held = rows["given"] == "validation" if "given" in rows else rows["fold"] == fold
        self.training = rows[~held]
        self.validation = rows[held] if held.any() else self.training
        if self.training.empty:
            raise CapsuleError(f"no bleeding frame of {dataset.name} is outside fold {fold}")

    def draw(self, n: int) -> tuple[Tensor, Tensor]:
        """Frames (n, side, side, 3) from 0 to 255, and masks (n, side, side) of 0, 1 and NaN."""
        rows = self.training.iloc[torch.randint(len(self.training), (n,)).numpy()]
        frames, masks = (torch.from_numpy(array).float() for array in self.plain(rows))
        for mask, ignored in zip(masks, self.plain_ignored(rows), strict=True):
            if ignored is not None:
                mask[torch.from_numpy(ignored)] = torch.nan
        for i, quarters in enumerate(torch.randint(4, (n,)).tolist()):
            frames[i], masks[i] = frames[i].rot90(quarters), masks[i].rot90(quarters)
        return frames, masks

    def plain(self, rows: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """The uint8 frames and boolean masks of `rows` at `side`, not augmented."""
        frames, masks = [], []
        for image, mask in map(read_pair, rows.itertuples()):
            frames.append(view.shrink(image, self.side))
            masks.append(view.shrink(image, self.side, mask * np.uint8(255)) > 127)
        return np.stack(frames), np.stack(masks)

    def plain_ignored(self, rows: pd.DataFrame) -> list[np.ndarray | None]:
        """The pixels to ignore in each of `plain`'s masks."""
        return [read_ignored(row, self.side) for row in rows.itertuples()]
