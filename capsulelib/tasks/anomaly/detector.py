"""Anomaly scores, classes and boxes for a user's frames. The default model needs no torch."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from capsulelib.data import view
from capsulelib.data.files import sha256
from capsulelib.data.images import as_rgb
from capsulelib.errors import CapsuleError
from capsulelib.models import findings
from capsulelib.models.findings import ANOMALY, CLASSES, LESIONS, UNUSABLE
from capsulelib.pipeline.analysis import Analysis
from capsulelib.tasks.anomaly import backends

DECODED = 224  # the side of the frames that the detectors with classes learned from


class Finding(NamedTuple):
    """What a detector says of a frame. One that knows no classes gives only the first two."""

    score: float  # from 0 to 1. It ranks frames, and is not the chance of a disease
    anomaly: bool  # the frame is usable, and its score is over the threshold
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
        self.backend = backends.load(weights or "mobilenet", device)
        self.files, self.device, self.threshold = self.backend.files, device, threshold

    @cached_property
    def model(self) -> Any:
        """The model in PyTorch."""
        return self.backend.model()

    def __call__(self, image: ArrayLike) -> float:
        """The score of one frame of any size: RGB, RGBA or grey, in 8 or 16 bits."""
        return float(self.many([image])[0])

    def many(self, images: Sequence[ArrayLike]) -> np.ndarray:
        return np.array([finding.score for finding in self.findings(images)])

    def squares(self, frames: Sequence[np.ndarray]) -> list[np.ndarray]:
        """What the model sees of each frame."""
        return [view.shrink(frame, self.backend.side) for frame in frames]

    def findings(
        self, images: Sequence[ArrayLike], squares: list[np.ndarray] | None = None
    ) -> list[Finding]:
        if not len(images):
            return []
        frames = [as_rgb(image) for image in images]
        answer = self.backend.run(np.stack(squares or self.squares(frames)))
        if not self.backend.has_classes:
            return [Finding(float(s), bool(s.round(6) > self.threshold)) for s in answer]
        return list(map(self._finding, frames, *answer))

    def _finding(self, frame: np.ndarray, logits: np.ndarray, maps: np.ndarray) -> Finding:
        scores = (np.tanh(logits.astype(float) / 2) / 2 + 0.5).tolist()  # the sigmoid
        classes, usable = dict(zip(CLASSES, scores[LESIONS], strict=True)), scores[UNUSABLE] < 0.5
        if not usable or round(scores[ANOMALY], 6) <= self.threshold:
            return Finding(scores[ANOMALY], False, "", classes, None, usable)
        y, x = (range(n)[part] for n, part in zip(frame.shape, view.window(frame), strict=False))
        edges = zip(findings.box(logits, maps), (x, y, x, y), strict=True)
        box = tuple(axis.start + round(edge * len(axis)) for edge, axis in edges)
        return Finding(
            scores[ANOMALY], True, findings.OUTPUTS[findings.likeliest(logits)], classes, box
        )


@dataclass(frozen=True)
class Scoring(Analysis):
    """The analysis behind `capsule score`."""

    BEFORE_ERROR = 2
    weights: str | Path | None = None
    device: str = "cpu"
    threshold: float = field(default=0.5, kw_only=True)

    @property
    def COLUMNS(self) -> tuple[str, ...]:  # type: ignore[override]
        more = [
            "finding",
            *(f"p_{name}" for name in CLASSES),
            "left",
            "top",
            "right",
            "bottom",
            "usable",
        ]
        return ("anomaly_score", "anomaly", *more * self.detector.backend.has_classes)

    @cached_property
    def detector(self) -> Detector:
        return Detector(self.weights, self.device, self.threshold)

    def identity(self) -> list[str]:
        return sha256(self.detector.files)

    def options(self) -> dict[str, Any]:
        return {} if self.threshold == 0.5 else {"threshold": self.threshold}

    def side(self) -> int | None:
        return DECODED if self.detector.backend.has_classes else None

    def cells(
        self, images: list[np.ndarray], squares: list[np.ndarray] | None = None
    ) -> list[list[object]]:
        self.detector.backend.use_one_thread()  # the pipeline gives each core its own batch
        rows: list[list[object]] = []
        for score, anomaly, name, classes, box, usable in self.detector.findings(images, squares):
            more = [name, *(f"{p:.4f}" for p in classes.values()), *(box or [""] * 4), int(usable)]
            rows.append([f"{score:.6f}", int(anomaly), *more * bool(classes)])
        return rows
