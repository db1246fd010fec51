"""What `capsule review` does to each frame, and at the end."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from capsulelib.review import report, scenes
from capsulelib.tasks.anomaly.detector import Scoring
from capsulelib.tasks.bleeding.segment import Segmenter
from capsulelib.tasks.depth.estimate import DepthEstimator

SEGMENT_FROM = 0.05  # the least `p_blood` of a frame that the segmenter is given


@dataclass(frozen=True)
class Review(Scoring):
    """`weights` are the detector's. Depth is needed only for the report's key frames.

    Where the detector has classes, the segmenter runs only on frames that may hold blood, unless
    `segment_all` is set. The others get a `bleeding_fraction` of 0, in 0 `steps`.
    """

    BEFORE_ERROR, FILES = 4, ("events.csv",)
    bleeding_weights: str | Path | None = None
    depth_weights: str | Path | None = None
    segment_all: bool = False
    bleeding_threshold: float = 0.0

    @property
    def COLUMNS(self) -> tuple[str, ...]:  # type: ignore[override]
        score, anomaly, *more = super().COLUMNS
        layout = ["colour_layout"] if more else []
        return (score, anomaly, "bleeding_fraction", "steps", *more, *layout)

    @cached_property
    def segmenter(self) -> Segmenter:
        return Segmenter(self.bleeding_weights, threshold=self.bleeding_threshold)

    @cached_property
    def estimator(self) -> DepthEstimator:
        return DepthEstimator(self.depth_weights)

    def identity(self) -> list[str]:
        models = (self.segmenter.model, self.estimator.model)
        return super().identity() + [model.fingerprint for model in models]

    def options(self) -> dict[str, Any]:
        moved = {"bleeding_threshold": self.bleeding_threshold} if self.bleeding_threshold else {}
        return super().options() | moved | ({"segment_from": SEGMENT_FROM} if self._gated() else {})

    def cells(
        self, images: list[np.ndarray], squares: list[np.ndarray] | None = None
    ) -> list[list[object]]:
        squares = squares or self.detector.squares(images)
        scored, bloody = super().cells(images, squares), list(range(len(images)))
        if self._gated():
            column = super().COLUMNS.index("p_blood")
            bloody = [i for i in bloody if float(str(scored[i][column])) >= SEGMENT_FROM]
        segmented = dict(zip(bloody, self.segmenter.many([images[i] for i in bloody]), strict=True))
        rows = []
        for i, (score, anomaly, *more) in enumerate(scored):
            _, blood, steps = segmented.get(i, (None, 0, 0))
            layout = [scenes.colour_layout(squares[i])] if more else []
            rows.append([score, anomaly, f"{blood:.6f}", steps, *more, *layout])
        return rows

    def finish(self, input: Path, out: Path) -> None:
        *detector, segmenter, estimator = self.identity()
        models = {
            "Detector": _named(self.detector.files[0], *detector),
            "Bleeding": _named(self.bleeding_weights or "joint", segmenter),
            "Depth": _named(self.depth_weights or "joint", estimator),
        }
        if self._gated():
            models["Bleeding"] += f", on frames with p_blood from {SEGMENT_FROM} up"
        threshold = self.threshold
        report.write(input, out, self.segmenter, self.estimator, threshold, models)

    def _gated(self) -> bool:
        return not self.segment_all and "p_blood" in super().COLUMNS


def _named(weights: str | Path, *checksums: str) -> str:
    return f"{Path(weights).name} ({', '.join(checksum[:12] for checksum in checksums)})"
