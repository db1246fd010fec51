"""What `capsule review` does to each frame, and at the end."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from capsulelib.data import view
from capsulelib.data.files import digest
from capsulelib.data.frames import Frame, Recording
from capsulelib.data.view import View
from capsulelib.models import registry
from capsulelib.pipeline import alarms
from capsulelib.pipeline.analysis import SCRATCH, Row
from capsulelib.pipeline.outputs import Folder
from capsulelib.review import events, gallery, pictures, report, scenes, table
from capsulelib.tasks.anomaly.detector import CLASS_COLUMNS, Scoring
from capsulelib.tasks.bleeding.segment import Segmenter
from capsulelib.tasks.depth.estimate import DepthEstimator


@dataclass(frozen=True)
class Review(Scoring):
    """The detector and the segmenter see every frame, and the depth model only key frames.

    `weights` and `threshold` are the detector's. The report says if they were `calibrated`.
    """

    files = ("events.csv", "report.html")
    bleeding_weights: str | Path | None = None
    depth_weights: str | Path | None = None
    bleeding_threshold: float = field(default=0.0, kw_only=True)
    calibrated: bool = field(default=False, kw_only=True)

    @cached_property
    def columns(self) -> Sequence[str]:  # type: ignore[override]
        first = "frame seconds anomaly_score anomaly bleeding_fraction steps error".split()
        classes = CLASS_COLUMNS if self.detector.backend.has_classes else ["usable"]
        return (*first, *classes, "colour_layout", "copy")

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

    def rows(self, frames: list[Frame]) -> list[Row]:
        views = [View(frame.image) for frame in frames]
        squares = view.squares(views, self.detector.backend.side)
        rows = self.scored(frames, views, squares)
        found = self.segmenter.many(views)
        for row, square, (_, blood, steps) in zip(rows, squares, found, strict=True):
            row["bleeding_fraction"] = f"{blood:.6f}"
            row["steps"] = steps
            row["colour_layout"] = scenes.colour_layout(square)

        scores = np.array([row["anomaly_score"] for row in rows], float)
        shares = np.array([row["bleeding_fraction"] for row in rows], float)
        is_suspect = gallery.is_suspect(scores, shares, self.threshold)
        # The frames just before and after this batch may be suspect too.
        may_show = gallery.with_context(np.r_[True, is_suspect, True])[1:-1]
        for i in np.flatnonzero(may_show):
            if frames[i].original is not None:  # a file is quickly read again
                mask = found[i].mask if shares[i] > 0 else None
                rows[i][SCRATCH] = pictures.draw(frames[i], views[i], mask, rows[i])
        return rows

    def finish(self, recording: Recording, folder: Folder) -> list[str]:
        path = folder.path / "frames.csv"
        rows = scenes.locate(table.read(path))
        found = events.find(rows, self.threshold)
        listed = events.named(found, rows).to_csv(index=False, lineterminator="\r\n")
        folder.write("events.csv", listed.encode())
        *detector, segmenter, estimator = (checksum[:12] for checksum in self.identity())
        models = {
            "Detector": (Path(self.weights or registry.DETECTOR).name, *detector),
            "Bleeding": (Path(self.bleeding_weights or registry.AUTOMATON).name, segmenter),
            "Depth": (Path(self.depth_weights or registry.AUTOMATON).name, estimator),
        }
        held = rows["held"]
        remarks = alarms.remarks(
            held[events.is_alarm(rows)].sum(),
            held[~table.unread(rows)].sum(),
            held[(events.membership(found, len(rows)) > 0) & ~table.unread(rows)].sum(),
        )
        source = pictures.Source(
            recording, folder.scratch, self.side, self.segmenter, self.estimator
        )
        run = {
            "bleeding_threshold": self.bleeding_threshold,
            "calibrated": self.calibrated,
            "remarks": remarks,
            "models": models,
            "identity": digest("", [path]),
        }
        page = report.page(source, rows, found, self.threshold, **run)
        folder.write("report.html", page.encode(errors="replace"))
        return [*remarks[:-1], f"Events: {len(found):,}. {remarks[-1]}"]
