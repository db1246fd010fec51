"""What `capsule review` does to each frame, and at the end."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from capsulelib.review import report
from capsulelib.tasks.anomaly.detector import Scoring
from capsulelib.tasks.bleeding.segment import Segmenter
from capsulelib.tasks.depth.estimate import DepthEstimator


@dataclass(frozen=True)
class Review(Scoring):
    """`weights` are the detector's. Depth is needed only for the report's key frames."""

    COLUMNS = (*Scoring.COLUMNS, "bleeding_fraction", "steps")
    bleeding_weights: str | Path | None = None
    depth_weights: str | Path | None = None

    @cached_property
    def segmenter(self) -> Segmenter:
        return Segmenter(self.bleeding_weights)

    @cached_property
    def estimator(self) -> DepthEstimator:
        return DepthEstimator(self.depth_weights)

    def identity(self) -> list[str]:
        models = (self.segmenter.model, self.estimator.model)
        return super().identity() + [model.fingerprint for model in models]

    def cells(self, images: list[np.ndarray]) -> list[list[object]]:
        pairs = zip(super().cells(images), self.segmenter.many(images), strict=True)
        return [[*scored, f"{blood:.6f}", steps] for scored, (_, blood, steps) in pairs]

    def finish(self, input: Path, out: Path) -> None:
        report.write(input, out, self.segmenter, self.estimator)
