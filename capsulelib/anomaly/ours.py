"""The spotter, trained and scored on one data set."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from capsulelib import networks, results
from capsulelib.anomaly import batches, metrics
from capsulelib.anomaly.run import KEPT, Run
from capsulelib.anomaly.spotter import Spotter, pool, spot_loss
from capsulelib.learner import SMOKE, Schedule, adam
from capsulelib.results import Result
from capsulelib.training import half_precision

# First without the held sources, which then choose the threshold; then on with them.
SCHEDULES = {
    "smoke": (SMOKE, SMOKE),
    "cpu": (Schedule(1400, 16, 4), Schedule(1000, 16, 2)),
    "paper": (Schedule(20_000, 64, 20), Schedule(10_000, 64, 10)),
}
RATE, SIDE = 1e-3, 128


@dataclass(frozen=True)
class SpotterRun(Run):
    NAME = "spotter"

    def train(self) -> None:
        self.once("spotter", self._refit)

    def score(self, folder: Path) -> Result:
        path, rows = folder / "spotter.safetensors", self.dataset.test
        model, record = networks.load(path, Spotter)
        facts = {"parameters": networks.parameters(model), "sha256": results.sha256([path])}
        table = rows[KEPT].assign(spotter=self.logits(model, rows))
        return Result(table, record | self.record() | facts)

    def logits(self, model: Any, rows: pd.DataFrame) -> np.ndarray:
        return batches.apply(partial(model.predict, device=self.device), rows, model.side)

    def _tune(self, path: Path) -> tuple[nn.Module, dict[str, Any]]:
        rows, held = self.dataset.part("training", "validation"), self.dataset.held_sample
        schedule = SCHEDULES[self.budget][0]
        torch.manual_seed(self.seed)
        model = Spotter(SIDE, download=self.budget != "smoke")

        def validate(model: nn.Module) -> float:
            return metrics.mean_area(held, self.logits(model, held))

        curve = self._fit(model, rows[~rows["held"]], schedule, RATE, validate, path)
        cut = metrics.best_cut(held["anomaly"], self.logits(model, held))
        return model, self.record(schedule) | {"validation": curve, "cut": cut}

    def _refit(self, path: Path) -> tuple[nn.Module, dict[str, Any]]:
        model, record = networks.load(self.once("tuned", self._tune), Spotter)
        rows, schedule = self.dataset.part("training", "validation"), SCHEDULES[self.budget][1]
        self._fit(model, rows, schedule, RATE / 2, lambda _: 0.0, path)
        model.head[-1].bias.data -= record["cut"]
        return model, record | {"refit_batches": schedule.batches}

    def _fit(
        self,
        model: Spotter,
        rows: pd.DataFrame,
        schedule: Schedule,
        rate: float,
        validate: Any,
        path: Path,
    ) -> list[float]:
        lesions = batches.Lesions(rows, self.dataset.boxes, model.side, self.device)

        def loss(frames: Tensor, masks: Tensor, targets: Tensor) -> Tensor:
            with half_precision(frames.device):
                spots = model.spots(model.features(frames))
            whole = F.binary_cross_entropy_with_logits(pool(spots), 0.02 + 0.96 * targets)
            return whole + spot_loss(spots, masks, targets)

        learner = replace(adam(model.to(self.device), loss, rate, schedule), average=0.99)
        return learner.fit(lesions.draw, validate, schedule, path, self.seed)
