"""Frames from disk, as the anomaly models learn from them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from PIL import Image
from torch import Tensor
from tqdm import tqdm

from capsulelib.data import view
from capsulelib.data.files import write_whole
from capsulelib.data.frames import count_frames, iter_frames
from capsulelib.data.images import png, read_image
from capsulelib.experiment import augment


def read(paths: Iterable[Path], side: int) -> np.ndarray:
    return np.stack([view.shrink(read_image(path), side) for path in paths])


def apply(model: Callable[[np.ndarray], np.ndarray], rows: pd.DataFrame, side: int) -> np.ndarray:
    """A model's answers for `rows`, with only a few frames in memory at a time."""
    starts = tqdm(range(0, len(rows), 32), "Scoring", delay=5, leave=False)
    return np.concatenate([model(read(rows["image"].iloc[i : i + 32], side)) for i in starts])


def extract(inputs: Sequence[str | Path], folder: Path, most: int, side: int) -> pd.DataFrame:
    """Unlabelled frames of folders and videos, `most` in all, as files that can be drawn from."""
    for number, input in enumerate(inputs):
        if not (done := folder / f"{number}.done").exists():
            every = 1 + (count_frames(input) or 0) * len(inputs) // most
            frames = iter_frames(input, lambda i, every=every: i % every == 0)  # type: ignore[misc]
            for i, frame in enumerate(tqdm(frames, f"Reading {Path(input).name}", leave=False)):
                if frame.image is not None:
                    write_whole(folder / f"{number}-{i}.png", png(view.shrink(frame.image, side)))
            write_whole(done, b"")
    return pd.DataFrame({"image": sorted(folder.glob("*.png"))})


class Sampler:
    """Draws rows by their chances, with torch's generator, quickly even among millions."""

    def __init__(self, rows: pd.DataFrame, chances: pd.Series | float = 1.0) -> None:
        self.rows = rows
        self.ends = np.cumsum(np.broadcast_to(chances, len(rows)), dtype=float)

    def __call__(self, n: int) -> pd.DataFrame:
        points = torch.rand(n, dtype=torch.float64).numpy() * self.ends[-1]
        return self.rows.iloc[np.searchsorted(self.ends, points)]


def by_class(rows: pd.DataFrame) -> Sampler:
    """The paper's weighted sampler: anomalies are half of what is drawn."""
    return Sampler(rows, 1 / rows.groupby("anomaly")["frame"].transform("size"))


def by_lesion(rows: pd.DataFrame, shares: Mapping[str, float] | None = None) -> Sampler:
    """Ours: a lesion filmed for minutes counts little more than one seen once.

    Sets count alike, unless `shares` gives one another weight than 1.
    """
    chances = rows.groupby(["source", "label"])["frame"].transform("size") ** -0.7
    chances /= chances.groupby([rows["set"], rows["anomaly"]]).transform("sum")
    return Sampler(rows, chances * rows["set"].map(shares or {}).fillna(1))


def as_printed(paths: Iterable[Path], side: int) -> Tensor:
    """The paper's augmentation: rotation, flips and erasing. (n, side, side, 3) from 0 to 255."""
    from torchvision.transforms import v2

    change = v2.Compose(
        [
            v2.RandomRotation(180),
            v2.RandomHorizontalFlip(),
            v2.RandomVerticalFlip(),
            v2.PILToTensor(),
            v2.RandomErasing(scale=(0.01, 0.05)),
        ]
    )
    frames = [change(Image.fromarray(frame)) for frame in read(paths, side)]
    return torch.stack(frames).permute(0, 2, 3, 1).contiguous()


class Lesions:
    """Our batches. A third of the normal frames get a synthetic stain, or another's lesion."""

    def __init__(
        self,
        sample: Sampler,
        boxes: pd.DataFrame,
        side: int,
        prepare: Callable[[np.ndarray], np.ndarray] = np.asarray,
    ) -> None:
        self.sample, self.side = sample, side
        self.read = lru_cache(8192)(lambda path: prepare(read([path], side * 5 // 4)))
        sides = ["left", "top", "right", "bottom"]
        self.boxes = dict(zip(boxes["frame"], boxes[sides].to_numpy(), strict=True))

    def draw(self, n: int) -> tuple[Tensor, Tensor, Tensor]:
        """Frames from 0 to 255; their lesions' masks, empty if unknown; their `target`s."""
        rows, large = self.sample(n), self.side * 5 // 4
        pixels = np.concatenate([*map(self.read, rows["image"])])
        rgb = torch.from_numpy(pixels).permute(0, 3, 1, 2) / 255
        masks = torch.stack([self._mask(row, large) for row in rows.itertuples()])
        batch = augment.move(torch.cat([rgb, masks[:, None]], 1), self.side, least_view=0.85)
        targets = torch.tensor(rows.get("target", rows["anomaly"]).to_numpy(np.float32))
        boxed = (batch[:, 3].amax((1, 2)) > 0.5).nonzero()[:, 0]
        sources = batch.clone()
        for i in np.flatnonzero(~rows["anomaly"]):
            luck, other = float(torch.rand(())), int(torch.randint(n, ()))
            donor = sources[boxed[other % len(boxed)]] if len(boxed) else None
            if luck < 0.1:
                batch[i] = augment.stain(batch[i, None])[0]
            elif luck < 0.33 and donor is not None:
                batch[i] = augment.graft(batch[i], donor)
            elif luck < 0.5 and donor is not None and not rows["anomaly"].iloc[other]:
                # A graft of healthy wall, or the seam alone would give a lesion away.
                healthy = torch.cat([sources[other, :3], donor[3:]])
                batch[i, :3] = augment.graft(batch[i], healthy)[:3]
            targets[i] = torch.maximum(targets[i], (batch[i, 3].amax() > 0.5).float())
        batch = augment.recolour(batch, 1.5).permute(0, 2, 3, 1)
        return (255 * batch[..., :3]).contiguous(), batch[..., 3], targets

    def _mask(self, row: pd.Series, side: int) -> Tensor:
        if not row.anomaly or row.frame not in self.boxes:
            return torch.zeros(side, side)
        left, top, right, bottom = self.boxes[row.frame]
        line = torch.linspace(0, 2, side)
        x = (line - left - right) / max(right - left, 0.03)
        y = (line - top - bottom) / max(bottom - top, 0.03)
        return (torch.hypot(x[None], y[:, None]) < 1).float()
