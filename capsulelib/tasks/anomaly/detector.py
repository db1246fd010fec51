"""Anomaly scores for a user's frames."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy.special import expit

from capsulelib.data import view
from capsulelib.data.images import as_rgb
from capsulelib.experiment import results
from capsulelib.experiment.settings import check_device
from capsulelib.models import networks
from capsulelib.pipeline.analysis import Analysis
from capsulelib.tasks.anomaly import base_models, ensemble, shipped
from capsulelib.tasks.anomaly.patch_classifier import PatchClassifier


class Detector:
    """`weights` is a detector's file, an ensemble's folder, or "ensemble" for the shipped one.

    A score runs from 0 to 1, and over a half is an anomaly.
    It ranks frames, and is not the chance of a disease.
    """

    def __init__(self, weights: str | Path | None = None, device: str = "cpu") -> None:
        check_device(device)
        path = shipped.ENSEMBLE if weights == "ensemble" else Path(weights or shipped.DEFAULT)
        self.model: Any
        if path.is_dir():
            self.model, self.files = ensemble.load(path), ensemble.files(path)
        else:
            self.model, self.files = networks.load(path, PatchClassifier)[0].fused(), [path]
        self.device = device

    def __call__(self, image: ArrayLike) -> float:
        """One frame of any size: RGB, RGBA or grey, in 8 or 16 bits."""
        return float(self.many([image])[0])

    def many(self, images: Sequence[ArrayLike]) -> np.ndarray:
        if not len(images):
            return np.empty(0)
        side = getattr(self.model, "side", base_models.SIDE)
        frames = np.stack([view.shrink(as_rgb(image), side) for image in images])
        if isinstance(self.model, PatchClassifier):
            return expit(self.model.predict(frames, self.device).astype(float))
        return self.model(frames, self.device)


@dataclass(frozen=True)
class Scoring(Analysis):
    """The analysis behind `capsule score`."""

    COLUMNS = ("anomaly_score", "anomaly")
    weights: str | Path | None = None
    device: str = "cpu"

    @cached_property
    def detector(self) -> Detector:
        return Detector(self.weights, self.device)

    def identity(self) -> list[str]:
        return results.sha256(self.detector.files)

    def cells(self, images: list[np.ndarray]) -> list[list[object]]:
        torch.set_num_threads(1)  # in this thread: the pipeline gives each core its own batch
        scores = self.detector.many(images).round(6)
        return [[f"{score:.6f}", int(score > 0.5)] for score in scores]
