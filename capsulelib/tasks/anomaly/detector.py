"""Anomaly scores, classes and boxes for a user's frames. The default model needs no torch."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from capsulelib.data import view
from capsulelib.data.files import sha256
from capsulelib.data.frames import Frame
from capsulelib.data.view import View
from capsulelib.errors import CapsuleError
from capsulelib.models import registry
from capsulelib.models.findings import ANOMALY, BOX, CLASSES, LESIONS, box, likeliest
from capsulelib.pipeline.analysis import Analysis, Row
from capsulelib.tasks.anomaly import backends, quality

DECODED = 224  # the side of the frames that the detectors with classes learned from
CLASS_COLUMNS = ("finding", *(f"p_{name}" for name in CLASSES), *BOX, "usable")


class Finding(NamedTuple):
    """What a detector says of a frame. One that knows no classes gives no name, classes or box."""

    score: float  # from 0 to 1. It ranks frames, and is not the chance of a disease
    anomaly: bool  # the score is over the threshold, whether or not the frame is usable
    name: str = ""  # of an anomaly's likeliest class
    classes: dict[str, float] = {}  # the score of each class
    box: tuple[int, ...] | None = None  # of an anomaly: left, top, right and bottom, in pixels
    usable: bool = True


class Detector:
    """`weights` is a name in `registry.MODELS`, a detector's file, or an ensemble's folder.

    A score over `threshold` is an anomaly.
    """

    def __init__(
        self, weights: str | Path | None = None, device: str = "cpu", threshold: float = 0.5
    ) -> None:
        if not 0 <= threshold <= 1:
            raise CapsuleError(f"The threshold of a score lies from 0 to 1, not at {threshold}.")
        self.backend = backends.load(weights or registry.DETECTOR, device)
        self.files, self.threshold = self.backend.files, threshold

    def __call__(self, image: ArrayLike | View) -> float:
        """The score of one frame of any size: RGB, RGBA or grey, in 8 or 16 bits."""
        return float(self.many([image])[0])

    def many(self, images: Sequence[ArrayLike | View]) -> np.ndarray:
        return np.array([finding.score for finding in self.findings(images)])

    def findings(self, images: Sequence[ArrayLike | View]) -> list[Finding]:
        frames = [view.of(image) for image in images]
        return self.from_squares(frames, view.squares(frames, self.backend.side)) if frames else []

    def from_squares(self, frames: Sequence[View], squares: np.ndarray) -> list[Finding]:
        answer = self.backend.run(squares)
        if self.backend.has_classes:
            found = list(map(self._with_class, frames, *answer))
        else:
            found = [self._plain(score) for score in answer.tolist()]
        usable = quality.usable(squares).tolist()
        return [one._replace(usable=ok) for one, ok in zip(found, usable, strict=True)]

    def _plain(self, score: float) -> Finding:
        return Finding(score, round(score, 6) > self.threshold)  # as frames.csv shows it

    def _with_class(self, frame: View, logits: np.ndarray, maps: np.ndarray) -> Finding:
        scores = backends.sigmoid(logits).tolist()
        classes = dict(zip(CLASSES, scores[LESIONS], strict=True))
        found = self._plain(scores[ANOMALY])._replace(classes=classes)
        if not found.anomaly:
            return found
        edges = zip(box(logits, maps), 2 * frame.window[::-1], strict=True)
        pixels = (int(axis.start + round(edge * (axis.stop - axis.start))) for edge, axis in edges)
        return found._replace(name=CLASSES[likeliest(logits) - LESIONS.start], box=tuple(pixels))


@dataclass(frozen=True)
class Scoring(Analysis):
    """The analysis behind `capsule score`. It loads its model late, in the process that runs it."""

    weights: str | Path | None = None
    device: str = "cpu"
    threshold: float = field(default=0.5, kw_only=True)

    @cached_property
    def detector(self) -> Detector:
        return Detector(self.weights, self.device, self.threshold)

    @cached_property
    def columns(self) -> Sequence[str]:  # type: ignore[override]
        classes = CLASS_COLUMNS * self.detector.backend.has_classes
        return ("frame", "seconds", "anomaly_score", "anomaly", "error", *classes)

    @cached_property
    def side(self) -> int | None:  # type: ignore[override]
        return DECODED if self.detector.backend.has_classes else None

    def rows(self, frames: list[Frame]) -> Iterator[Row]:
        if self.detector.files[0].suffix != ".onnx" and "torch" in sys.modules:
            sys.modules["torch"].set_num_threads(1)  # the pipeline gives each core its own batch
        views = [View(frame.image) for frame in frames]
        squares = view.squares(views, self.detector.backend.side)
        findings, more = self.detector.from_squares(views, squares), self.more(views, squares)
        for frame, found, others in zip(frames, findings, more, strict=True):
            row = others | {
                "anomaly_score": f"{found.score:.6f}",
                "anomaly": int(found.anomaly),
                "finding": found.name,
                **{f"p_{name}": f"{score:.4f}" for name, score in found.classes.items()},
                **{k: round(x * frame.scale) for k, x in zip(BOX, found.box or (), strict=False)},
                "usable": int(found.usable),
            }
            yield {name: row[name] for name in self.columns if name in row}

    def more(self, views: list[View], squares: np.ndarray) -> list[Row]:
        """Further cells, from what the detector saw."""
        return [{}] * len(views)

    def identity(self) -> list[str]:
        return sha256(self.detector.files)

    def options(self) -> dict[str, Any]:
        return {} if self.threshold == 0.5 else {"threshold": self.threshold}
