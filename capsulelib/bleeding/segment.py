"""Segment bleeding in a user's frames, on the int8 engine. Free of torch."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from capsulelib import engine, outputs
from capsulelib.bleeding import shipped
from capsulelib.data import view
from capsulelib.data.images import as_rgb
from capsulelib.nca.config import NEVER, Stop


class Segmentation(NamedTuple):
    mask: np.ndarray  # bool, the frame's size
    bleeding_fraction: float  # of the whole frame
    steps: int


class Segmenter:
    """`weights` is a .safetensors or .nca file; by default the shipped "capsule" model."""

    def __init__(self, weights: str | Path | None = None, stop: Stop = NEVER, seed: int = 0):
        self.model, self.stop, self.seed = engine.load(weights or shipped.DEFAULT), stop, seed

    def __call__(self, image: ArrayLike) -> Segmentation:
        """One frame of any size: RGB, RGBA or grey, in 8 or 16 bits."""
        return self.many([image])[0]

    def many(self, images: Sequence[ArrayLike]) -> list[Segmentation]:
        """Several frames, on all cores."""
        if not len(images):
            return []
        frames = [as_rgb(image) for image in images]
        small = np.stack([view.shrink(frame, self.model.size) for frame in frames])
        run = engine.run(self.model, small, self.seed, self.stop)
        masks = map(_mask, run.logits, frames)
        return [
            Segmentation(mask, float(mask.mean()), int(steps))
            for mask, steps in zip(masks, run.steps, strict=True)
        ]


def _mask(logits: np.ndarray, frame: np.ndarray) -> np.ndarray:
    if logits.max() <= 0:  # most frames, and enlarging costs as much as the model
        return np.zeros(frame.shape[:2], bool)
    return view.enlarge(logits, frame) > 0


def segment_files(
    input: str | Path, out: str | Path, segmenter: Segmenter | None = None
) -> outputs.Summary:
    """Write `out`/masks/<name>.png and `out`/frames.csv for an image, a folder or a video.

    A frame that cannot be done gets a row with its `error`, and the others go on.
    """
    segmenter = segmenter or Segmenter()

    def work(images: list[np.ndarray]) -> Iterator[outputs.Output]:
        for mask, fraction, steps in segmenter.many(images):
            yield outputs.Output([f"{fraction:.6f}", steps], [outputs.png(mask * np.uint8(255))])

    return outputs.write(input, out, ["bleeding_fraction", "steps"], {"masks": ".png"}, work)
