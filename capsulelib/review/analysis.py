"""What `capsule review` does to each frame, and at the end."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from capsulelib.data.files import digest
from capsulelib.data.frames import Recording
from capsulelib.data.view import View
from capsulelib.models import registry
from capsulelib.pipeline.analysis import Row
from capsulelib.pipeline.outputs import Folder
from capsulelib.review import events, report, scenes, table
from capsulelib.tasks.anomaly.detector import CLASS_COLUMNS, Scoring
from capsulelib.tasks.bleeding.segment import Segmenter
from capsulelib.tasks.depth.estimate import DepthEstimator


@dataclass(frozen=True)
class Review(Scoring):
    """The detector and the segmenter see every frame, and the depth model only key frames.

    `weights` and `threshold` are the detector's.
    """

    files = ("events.csv", "report.html")
    bleeding_weights: str | Path | None = None
    depth_weights: str | Path | None = None
    bleeding_threshold: float = field(default=0.0, kw_only=True)

    @cached_property
    def columns(self) -> Sequence[str]:  # type: ignore[override]
        first = "frame seconds anomaly_score anomaly bleeding_fraction steps error".split()
        classes = CLASS_COLUMNS if self.detector.backend.has_classes else ["usable"]
        return (*first, *classes, "colour_layout")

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

    def more(self, views: list[View], squares: np.ndarray) -> list[Row]:
        layouts = map(scenes.colour_layout, squares)
        return [
            {"bleeding_fraction": f"{blood:.6f}", "steps": steps, "colour_layout": layout}
            for (_, blood, steps), layout in zip(self.segmenter.many(views), layouts, strict=True)
        ]

    def finish(self, recording: Recording, folder: Folder) -> None:
        rows = scenes.locate(table.read(path := folder.path / "frames.csv"))
        found = events.find(rows, self.threshold)
        listed = events.named(found, rows).to_csv(index=False, lineterminator="\r\n")
        folder.write("events.csv", listed.encode())
        *detector, segmenter, estimator = (checksum[:12] for checksum in self.identity())
        models = {
            "Detector": (Path(self.weights or registry.DETECTOR).name, *detector),
            "Bleeding": (Path(self.bleeding_weights or registry.AUTOMATON).name, segmenter),
            "Depth": (Path(self.depth_weights or registry.AUTOMATON).name, estimator),
        }
        run = {"threshold": self.threshold, "models": models, "identity": digest("", [path])}
        page = report.page(recording, rows, found, self.segmenter, self.estimator, **run)
        folder.write("report.html", page.encode(errors="replace"))
