"""What `capsule review` does to each frame, and at the end."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from capsulelib.data.files import digest
from capsulelib.data.frames import Recording
from capsulelib.data.view import View
from capsulelib.pipeline.outputs import Folder
from capsulelib.review import events, report, scenes, table
from capsulelib.tasks.anomaly.detector import Scoring
from capsulelib.tasks.bleeding.segment import Segmenter
from capsulelib.tasks.depth.estimate import DepthEstimator


@dataclass(frozen=True)
class Review(Scoring):
    """The detector and the segmenter see every frame, and the depth model only key frames.

    `weights` and `threshold` are the detector's.
    """

    BEFORE_ERROR, FILES = 4, ("events.csv", "report.html")
    bleeding_weights: str | Path | None = None
    depth_weights: str | Path | None = None
    bleeding_threshold: float = field(default=0.0, kw_only=True)

    @property
    def COLUMNS(self) -> tuple[str, ...]:  # type: ignore[override]
        score, anomaly, *more = super().COLUMNS
        more = more or ["usable"]
        return (score, anomaly, "bleeding_fraction", "steps", *more, "colour_layout")

    @cached_property
    def segmenter(self) -> Segmenter:
        segmenter = Segmenter(self.bleeding_weights, threshold=self.bleeding_threshold)
        if self.bleeding_threshold >= 0:  # the early stop is not safe for a lower threshold
            segmenter.stop = segmenter.model.stop
        return segmenter

    @cached_property
    def estimator(self) -> DepthEstimator:
        return DepthEstimator(self.depth_weights)

    def identity(self) -> list[str]:
        return super().identity() + self.segmenter.identity() + [self.estimator.model.fingerprint]

    def options(self) -> dict[str, Any]:
        return super().options() | {"segmenter": self.segmenter.options()}

    def rows(self, frames: list[View], squares: np.ndarray) -> list[dict[str, object]]:
        rows, masks = super().rows(frames, squares), self.segmenter.many(frames)
        for row, (_, blood, steps), square in zip(rows, masks, squares, strict=True):
            row |= {"bleeding_fraction": f"{blood:.6f}", "steps": steps}
            row["colour_layout"] = scenes.colour_layout(square)
        return rows

    def finish(self, recording: Recording, folder: Folder) -> None:
        rows = scenes.locate(table.read(path := folder.path / "frames.csv"))
        found = events.find(rows, self.threshold)
        listed = events.named(found, rows).to_csv(index=False, lineterminator="\r\n")
        folder.write("events.csv", listed.encode())
        *detector, segmenter, estimator = (checksum[:12] for checksum in self.identity())
        models = {
            "Detector": (Path(self.weights or "mobilenet").name, *detector),
            "Bleeding": (Path(self.bleeding_weights or "joint").name, segmenter),
            "Depth": (Path(self.depth_weights or "joint").name, estimator),
        }
        run = {"threshold": self.threshold, "models": models, "identity": digest("", [path])}
        page = report.page(recording, rows, found, self.segmenter, self.estimator, **run)
        folder.write("report.html", page.encode(errors="replace"))
