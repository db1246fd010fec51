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

from capsulelib.data import view
from capsulelib.experiment import results
from capsulelib.experiment.learner import SMOKE, Schedule, adam
from capsulelib.experiment.results import Result
from capsulelib.models import networks
from capsulelib.models.precision import half_precision
from capsulelib.tasks.anomaly import batches, metrics
from capsulelib.tasks.anomaly.patch_classifier import Spotter, pool, spot_loss
from capsulelib.tasks.anomaly.run import KEPT, Run
from capsulelib.tasks.anomaly.sets import NO_BOXES

# A draft without the held sources, which choose the threshold. Then the model, afresh, on all.
SCHEDULES = {
    "smoke": (SMOKE, SMOKE),
    "cpu": (Schedule(700, 16, 2), Schedule(1800, 16, 3)),
    "paper": (Schedule(10_000, 64, 10), Schedule(20_000, 64, 20)),
}
RATE, SIDE, DROPOUT = 1e-3, 128, 0.2
SHARES = {"see-ai": 1.5}  # it has many more patients


@dataclass(frozen=True)
class SpotterRun(Run):
    NAME = "spotter"

    def train(self) -> None:
        self.once("spotter", self._final)

    def score(self, folder: Path) -> Result:
        path, rows = folder / "spotter.safetensors", self.dataset.test
        model, record = networks.load(path, Spotter)
        facts = {"parameters": networks.parameters(model), "sha256": results.sha256([path])}
        table = rows[KEPT].assign(spotter=self.logits(model, rows))
        return Result(table, record | self.record() | facts)

    def logits(self, model: Any, rows: pd.DataFrame) -> np.ndarray:
        return batches.apply(partial(model.predict, device=self.device), rows, model.side)

    def _draft(self, path: Path) -> tuple[nn.Module, dict[str, Any]]:
        rows, held = self.dataset.part("training", "validation"), self.dataset.held_sample
        schedule = SCHEDULES[self.budget][0]
        model = self._fit(rows[~rows["held"]], self.dataset.boxes, schedule, path)
        logits = self.logits(model, held)
        area, cut = metrics.mean_area(held, logits), metrics.best_cut(held["anomaly"], logits)
        return model, {"draft_batches": schedule.batches, "draft_area": area, "cut": cut}

    def _final(self, path: Path) -> tuple[nn.Module, dict[str, Any]]:
        """The draft draws the boxes that the publishers do not give."""
        draft, record = networks.load(self.once("draft", self._draft), Spotter)
        rows, boxes = self.dataset.part("training", "validation"), self.dataset.boxes
        bare = rows[rows["anomaly"] & ~rows["frame"].isin(boxes["frame"])]
        if len(bare):
            sides = batches.apply(partial(draft.locate, device=self.device), bare, SIDE)
            drawn = pd.DataFrame(sides, bare["frame"], NO_BOXES.columns[1:]).dropna().reset_index()
            boxes = pd.concat([boxes, drawn]) if len(boxes) else drawn
        schedule = SCHEDULES[self.budget][1]
        model = self._fit(rows, boxes, schedule, path)
        model.head[-1].bias.data -= record["cut"]
        return model, self.record(schedule) | record

    def _fit(
        self, rows: pd.DataFrame, boxes: pd.DataFrame, schedule: Schedule, path: Path
    ) -> Spotter:
        torch.manual_seed(self.seed)
        model = Spotter(SIDE, download=self.budget != "smoke").to(self.device)
        sample = batches.by_lesion(rows, SHARES)
        lesions = batches.Lesions(sample, boxes, SIDE, self.device, view.unrounded)

        def loss(frames: Tensor, masks: Tensor, targets: Tensor) -> Tensor:
            with half_precision(frames.device):
                spots = model.spots(F.dropout2d(model.features(frames), DROPOUT))
            whole = F.binary_cross_entropy_with_logits(pool(spots), 0.02 + 0.96 * targets)
            return whole + spot_loss(spots, masks, targets)

        learner = replace(adam(model, loss, RATE, schedule), average=0.99)
        learner.fit(lesions.draw, lambda _: 0.0, schedule, path, self.seed)
        return model
