"""Segment bleeding in a user's frames, on the int8 engine. Free of torch."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from capsulelib import engine
from capsulelib.data import view
from capsulelib.data.frames import Frame
from capsulelib.data.images import png
from capsulelib.data.view import View
from capsulelib.errors import CapsuleError
from capsulelib.models import registry
from capsulelib.models.nca.config import NEVER, Stop
from capsulelib.pipeline import folder
from capsulelib.pipeline.analysis import Analysis, Row


class Segmentation(NamedTuple):
    mask: np.ndarray  # bool, the frame's size
    bleeding_fraction: float  # of the whole frame
    steps: int


class Segmenter(Analysis):
    """`weights` is a .safetensors or .nca file, or a name in `registry.MODELS`.

    A pixel whose logit is over `threshold` is blood.
    """

    columns = ("frame", "bleeding_fraction", "steps", "error")
    folders = {"masks": ".png"}  # a row's "masks" becomes the file masks/<frame>.png

    def __init__(
        self,
        weights: str | Path | None = None,
        stop: Stop = NEVER,
        seed: int = 0,
        threshold: float = 0.0,
    ):
        self.model = engine.load(weights or registry.AUTOMATON, "bleeding")
        self.stop, self.seed, self.threshold = stop, seed, threshold

    def rows(self, frames: list[Frame]) -> Iterator[Row]:
        """What the pipeline writes for each frame."""
        for mask, fraction, steps in self.many([frame.image for frame in frames]):
            picture = png(mask * np.uint8(255))
            yield {"bleeding_fraction": f"{fraction:.6f}", "steps": steps, "masks": picture}

    def __call__(self, image: ArrayLike | View) -> Segmentation:
        """One frame of any size: RGB, RGBA or grey, in 8 or 16 bits."""
        return self.many([image])[0]

    def many(self, images: Sequence[ArrayLike | View]) -> list[Segmentation]:
        """Several frames, on all cores."""
        frames, found = [view.of(image) for image in images], []
        for frame, (logits, steps) in zip(frames, self.logits(frames), strict=True):
            mask = np.zeros(frame.image.shape[:2], bool)
            if logits.max() > self.threshold:  # seldom, and enlarging costs as much as the model
                mask = frame.enlarge(logits) > self.threshold
            found.append(Segmentation(mask, np.count_nonzero(mask) / mask.size, int(steps)))
        return found

    def logits(self, frames: list[View]) -> Iterable[tuple[np.ndarray, int]]:
        """Each frame's small map, and the steps that it took."""
        run = engine.run(self.model, view.squares(frames, self.model.size), self.seed, self.stop)
        return zip(run.logits, run.steps, strict=True)

    def alarm_logit(self, image: ArrayLike | View) -> float:
        """The lowest threshold at which at most 1% of the frame is blood."""
        ((logits, _),) = self.logits([frame := view.of(image)])
        return float(engine.alarm_logits(frame.enlarge(logits)[None])[0])

    def identity(self) -> list[str]:
        return [self.model.fingerprint]

    def options(self) -> dict[str, Any]:
        if not np.isfinite(self.threshold):
            raise CapsuleError(f"The threshold is a finite logit, not {self.threshold}.")
        return {"seed": self.seed, "threshold": float(self.threshold), "stop": asdict(self.stop)}


def segment_files(
    input: str | Path, out: str | Path, segmenter: Segmenter | None = None, overwrite: bool = False
) -> folder.Summary:
    """Write `out`/masks/<name>.png and `out`/frames.csv for an image, a folder or a video."""
    return folder.run(input, out, segmenter or Segmenter(), overwrite=overwrite)
