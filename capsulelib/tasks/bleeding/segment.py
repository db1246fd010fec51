"""Segment bleeding in a user's frames, on the int8 engine. Free of torch."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from capsulelib import engine
from capsulelib.data import view
from capsulelib.data.images import png
from capsulelib.data.view import View
from capsulelib.errors import CapsuleError
from capsulelib.models.nca.config import NEVER, Stop
from capsulelib.pipeline import folder
from capsulelib.pipeline.analysis import Analysis, Output


class Segmentation(NamedTuple):
    mask: np.ndarray  # bool, the frame's size
    bleeding_fraction: float  # of the whole frame
    steps: int


class Segmenter(Analysis):
    """`weights` is a .safetensors or .nca file, or a name in `registry.MODELS`.

    A pixel whose logit is over `threshold` is blood.
    """

    COLUMNS, TIMED = ("bleeding_fraction", "steps"), False
    threshold = 0.0

    def __init__(
        self,
        weights: str | Path | None = None,
        stop: Stop = NEVER,
        seed: int = 0,
        threshold: float = 0.0,
    ):
        self.threshold = threshold
        self.model = engine.load(weights or "joint", "bleeding")
        self.stop, self.seed = stop, seed

    def __call__(self, image: ArrayLike | View) -> Segmentation:
        """One frame of any size: RGB, RGBA or grey, in 8 or 16 bits."""
        return self.many([image])[0]

    def many(self, images: Sequence[ArrayLike | View]) -> list[Segmentation]:
        """Several frames, on all cores."""
        if not len(images):
            return []
        frames = [view.of(image) for image in images]
        small = np.stack([frame.shrink(self.model.size) for frame in frames])
        run = engine.run(self.model, small, self.seed, self.stop)
        masks = map(self._mask, run.logits, frames)
        return [
            Segmentation(mask, np.count_nonzero(mask) / mask.size, int(steps))
            for mask, steps in zip(masks, run.steps, strict=True)
        ]

    def alarm_logit(self, image: ArrayLike | View) -> float:
        """The lowest threshold at which at most 1% of the frame is blood."""
        frame = view.of(image)
        logits = engine.run(self.model, [frame.shrink(self.model.size)], self.seed).logits
        return float(engine.alarm_logits(frame.enlarge(logits[0])[None])[0])

    def _mask(self, logits: np.ndarray, frame: View) -> np.ndarray:
        if logits.max() <= self.threshold:  # most frames, and enlarging costs as much as the model
            return np.zeros(frame.image.shape[:2], bool)
        return frame.enlarge(logits) > self.threshold

    def identity(self) -> list[str]:
        return [self.model.fingerprint]

    def options(self) -> dict[str, Any]:
        if not np.isfinite(self.threshold):
            raise CapsuleError(f"The threshold is a finite logit, not {self.threshold}.")
        return {"seed": self.seed, "threshold": float(self.threshold), "stop": asdict(self.stop)}

    def folders(self) -> dict[str, str]:
        return {"masks": ".png"}

    def outputs(self, images: list[np.ndarray]) -> Iterator[Output]:
        for mask, fraction, steps in self.many(images):
            yield Output([f"{fraction:.6f}", steps], [png(mask * np.uint8(255))])


def segment_files(
    input: str | Path, out: str | Path, segmenter: Segmenter | None = None, overwrite: bool = False
) -> folder.Summary:
    """Write `out`/masks/<name>.png and `out`/frames.csv for an image, a folder or a video."""
    return folder.run(input, out, segmenter or Segmenter(), overwrite=overwrite)
