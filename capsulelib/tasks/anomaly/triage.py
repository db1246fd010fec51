"""The screen: an automaton for the chip, taught by the detectors' scores and the lesions' boxes."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from scipy.special import expit
from torch import Tensor, nn

from capsulelib import engine
from capsulelib.engine import policy
from capsulelib.experiment import automata, results
from capsulelib.experiment.cache import cached
from capsulelib.experiment.learner import SMOKE, Schedule
from capsulelib.experiment.results import Result
from capsulelib.models import networks
from capsulelib.models.nca.config import MULTISCALE, Level
from capsulelib.models.nca.model import NCA
from capsulelib.models.precision import half_precision
from capsulelib.tasks.anomaly import base_models, batches, ensemble, metrics, sending, shipped
from capsulelib.tasks.anomaly.patch_classifier import Spotter, spot_loss
from capsulelib.tasks.anomaly.run import KEPT, Run

# Lesions are small, so the finer levels get more of the work than a segmenter's do.
CONFIG = replace(
    MULTISCALE,
    levels=(
        Level(size=16, steps=4, channels=32, hidden=96, fire_rate=1.0),
        Level(size=32, steps=3, channels=32, hidden=64, fire_rate=1.0),
        Level(size=64, steps=1, channels=16, hidden=32, fire_rate=1.0),
    ),
    noise_std=0.0,
)
# First without the held sources; then on with their lesions. Their normal frames stay unseen.
SCHEDULES = {
    "smoke": (SMOKE, SMOKE),
    "cpu": (Schedule(3000, 16, 4), Schedule(1500, 16, 2)),
    "paper": (Schedule(60_000, 32, 20), Schedule(20_000, 32, 10)),
}
NORMAL_SENT = 0.25  # of the held frames, which sets the threshold


@dataclass(frozen=True)
class ScreenRun(Run):
    NAME = "screen"

    def train(self) -> None:
        self.once("screen", self._refit)

    def score(self, folder: Path) -> Result:
        path, rows = folder / "screen.safetensors", self.dataset.test
        model, record = networks.load(path, NCA)
        facts = {"bytes": len(engine.load(path).blob), "sha256": results.sha256([path])}
        table = _scored(engine.load(path), rows)[[*KEPT, "number", "screen"]]
        table["float"] = _float_scores(model, rows, self.device)
        return Result(table, record | self.record() | facts)

    @property
    def _taught(self) -> pd.DataFrame:
        """The rows that are not test. `target` is the mean of label, ensemble and spotter."""
        rows = self.dataset.part("training", "validation")
        rows = rows.iloc[:: 1 + len(rows) // 50_000]

        def teach() -> dict[str, np.ndarray]:
            whole = partial(ensemble.load(shipped.ENSEMBLE), device=self.device)
            spotter = networks.load(shipped.DEFAULT, Spotter)[0]
            predict = partial(spotter.predict, device=self.device)
            with half_precision(torch.device(self.device)):
                logits = batches.apply(predict, rows, spotter.side)
                chances = batches.apply(whole, rows, base_models.SIDE)
            return {"spotter": expit(logits), "ensemble": chances}

        teachers = cached(self.folder / "teachers.cache", teach)
        return rows.assign(target=(rows["anomaly"] + sum(teachers.values())) / 3)

    def _tune(self, path: Path) -> tuple[nn.Module, dict[str, Any]]:
        rows, schedule = self._taught, SCHEDULES[self.budget][0]

        def validate(model: nn.Module) -> float:
            held = self.dataset.held_sample
            return metrics.mean_area(held, _float_scores(model, held, self.device))

        model, curve = self._fit(None, rows[~rows["held"]], schedule, validate, path)
        return model, self.record(schedule) | {"validation": curve}

    def _refit(self, path: Path) -> tuple[nn.Module, dict[str, Any]]:
        start, record = networks.load(self.once("tuned", self._tune), NCA)
        rows, schedule = self._taught, SCHEDULES[self.budget][1]
        unseen = rows["held"] & ~rows["anomaly"]
        model, _ = self._fit(start, rows[~unseen], schedule, lambda _: 0.0, path)
        # Context needs frames in order, which the first set has: Kvasir-Capsule, not SEE-AI.
        normal = rows[unseen & (rows["set"] == rows["set"].iloc[0])]
        scored = sending.in_order(_scored(engine.quantise(model.weights()), normal))
        threshold = sending.threshold(scored, NORMAL_SENT)
        return model, record | {"refit_batches": schedule.batches, "threshold": threshold}

    def _fit(
        self, start: NCA | None, rows: pd.DataFrame, schedule: Schedule, validate: Any, path: Path
    ) -> tuple[Any, list[float]]:
        torch.manual_seed(self.seed)
        lesions = batches.Lesions(
            batches.by_lesion(rows), self.dataset.boxes, CONFIG.size, self.device
        )
        learner = automata.cascade(CONFIG, _loss, schedule, self.device)
        if start:
            learner.model.load_state_dict(start.state_dict())
            learner = learner.slowed(0.3)
        return learner.model, learner.fit(lesions.draw, validate, schedule, path, self.seed)


def _pool(cells: Tensor) -> Tensor:
    """As the chip pools, at any level: the mean of the highest cells."""
    count = max(1, policy.TOP_CELLS * cells[0].numel() // CONFIG.size**2)
    return cells.flatten(1).topk(count).values.mean(1)


def _loss(answers: list[Tensor], masks: Tensor, targets: Tensor) -> Tensor:
    *coarse, fine = (
        F.binary_cross_entropy_with_logits(_pool(cells), targets) + spot_loss(cells, masks, targets)
        for cells in answers
    )
    return fine + 0.2 * sum(coarse)


def _float_scores(model: Any, rows: pd.DataFrame, device: str) -> np.ndarray:
    def pooled(frames: np.ndarray) -> np.ndarray:
        return _pool(torch.from_numpy(model.predict(frames, device))).numpy()

    return batches.apply(pooled, rows, CONFIG.size)


def _scored(screen: engine.Model, rows: pd.DataFrame) -> pd.DataFrame:
    """With the int8 `screen` score. Where a set has no frame `number`, its order stands in."""
    numbers = rows.reindex(columns=["number"])["number"].fillna(rows.groupby("source").cumcount())
    scores = batches.apply(partial(policy.scores, screen), rows, screen.size)
    return rows.assign(number=numbers.astype(int), screen=scores)
