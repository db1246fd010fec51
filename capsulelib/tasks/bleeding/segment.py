"""Segment bleeding in a user's frames, on the int8 engine. Free of torch."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from capsulelib import engine
from capsulelib.data import view
from capsulelib.data.images import as_rgb, png
from capsulelib.errors import CapsuleError
from capsulelib.models.nca.config import NEVER, Stop
from capsulelib.pipeline import folder
from capsulelib.pipeline.analysis import Analysis, Output


class Segmentation(NamedTuple):
    mask: np.ndarray  # bool, the frame's size
    bleeding_fraction: float  # of the whole frame
    steps: int


class Segmenter:
    """`weights` is a .safetensors or .nca file, or a name in `registry.MODELS`.

    A pixel whose logit is over `threshold` is blood.
    """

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
        masks = map(self._mask, run.logits, frames)
        return [
            Segmentation(mask, float(mask.mean()), int(steps))
            for mask, steps in zip(masks, run.steps, strict=True)
        ]

    def analysis(self) -> Analysis:
        return Segmenting(self)

    def alarm_logit(self, image: ArrayLike) -> float:
        """The lowest threshold at which at most 1% of the frame is blood."""
        frame = as_rgb(image)
        logits = engine.run(self.model, [view.shrink(frame, self.model.size)], self.seed).logits
        return float(engine.alarm_logits(view.enlarge(logits[0], frame)[None])[0])

    def _mask(self, logits: np.ndarray, frame: np.ndarray) -> np.ndarray:
        if logits.max() <= self.threshold:  # most frames, and enlarging costs as much as the model
            return np.zeros(frame.shape[:2], bool)
        return view.enlarge(logits, frame) > self.threshold


@dataclass(frozen=True)
class Segmenting(Analysis):
    """The analysis behind `capsule segment`."""

    COLUMNS, TIMED = ("bleeding_fraction", "steps"), False
    segmenter: Segmenter

    def identity(self) -> list[str]:
        return [self.segmenter.model.fingerprint]

    def options(self) -> dict[str, Any]:
        if not np.isfinite(self.segmenter.threshold):
            raise CapsuleError(f"The threshold is a finite logit, not {self.segmenter.threshold}.")
        return {
            "seed": self.segmenter.seed,
            "threshold": self.segmenter.threshold,
            **asdict(self.segmenter.stop),
        }

    def folders(self) -> dict[str, str]:
        return {"masks": ".png"}

    def outputs(self, images: list[np.ndarray]) -> Iterator[Output]:
        for mask, fraction, steps in self.segmenter.many(images):
            yield Output([f"{fraction:.6f}", steps], [png(mask * np.uint8(255))])


def segment_files(
    input: str | Path, out: str | Path, segmenter: Segmenter | None = None, overwrite: bool = False
) -> folder.Summary:
    """Write `out`/masks/<name>.png and `out`/frames.csv for an image, a folder or a video."""
    segmenter = segmenter or Segmenter()
    return folder.run(input, out, segmenter.analysis(), overwrite=overwrite)
