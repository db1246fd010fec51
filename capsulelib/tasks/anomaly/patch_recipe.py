"""How the patch classifier is trained and scored."""

from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from torch import Tensor

from capsulelib import aliases
from capsulelib.data import view
from capsulelib.experiment.learner import SMOKE, Schedule, adam
from capsulelib.experiment.results import Result
from capsulelib.experiment.runner import Recipe, Run
from capsulelib.models import networks
from capsulelib.models.precision import half_precision
from capsulelib.tasks.anomaly import batches, metrics, shipped
from capsulelib.tasks.anomaly.patch_classifier import PatchClassifier, patch_loss, pool
from capsulelib.tasks.anomaly.sets import KEPT, NO_BOXES

# A draft without the held sources, which choose the threshold. Then the model, afresh, on all.
SCHEDULES = {
    "smoke": (SMOKE, SMOKE),
    "cpu": (Schedule(700, 16, 2), Schedule(1800, 16, 3)),
    "paper": (Schedule(10_000, 64, 10), Schedule(20_000, 64, 20)),
}
RATE, SIDE, DROPOUT = 1e-3, 128, 0.2
SHARES = {"see-ai": 1.5}  # it has many more patients
FILE, DRAFT = shipped.PATCH_CLASSIFIER.name, "draft.safetensors"


def _train(run: Run, path: Path) -> None:
    (_train_draft if path.name == DRAFT else _train_final)(run, path)


def _train_draft(run: Run, path: Path) -> None:
    rows, held = run.data.part("training", "validation"), run.data.held_sample
    schedule = SCHEDULES[run.settings.budget][0]
    model = _fit(run, rows[~rows["held"]], run.data.boxes, schedule, path)
    logits = _logits(run, model, held)
    facts = {
        "draft_batches": schedule.batches,
        "draft_auroc": metrics.mean_auroc(held, logits),
        "logit_threshold": metrics.best_threshold(held["anomaly"], logits),
    }
    run.save(model, path, facts, half=True)


def _train_final(run: Run, path: Path) -> None:
    """The draft draws the boxes that the publishers do not give."""
    draft, record = networks.load(run.weights(DRAFT), PatchClassifier)
    rows, boxes = run.data.part("training", "validation"), run.data.boxes
    bare = rows[rows["anomaly"] & ~rows["frame"].isin(boxes["frame"])]
    if len(bare):
        sides = batches.apply(partial(draft.locate, device=run.settings.device), bare, SIDE)
        drawn = pd.DataFrame(sides, bare["frame"], NO_BOXES.columns[1:]).dropna().reset_index()
        boxes = pd.concat([boxes, drawn]) if len(boxes) else drawn
    schedule = SCHEDULES[run.settings.budget][1]
    model = _fit(run, rows, boxes, schedule, path)
    model.head[-1].bias.data -= record[aliases.stored("logit_threshold")]
    run.save(model, path, asdict(schedule) | record, half=True)


def _fit(run: Run, rows: pd.DataFrame, boxes: pd.DataFrame, schedule: Schedule, path: Path) -> Any:
    s = run.settings
    torch.manual_seed(s.seed)
    model = PatchClassifier(SIDE, download=s.budget != "smoke" and not run.study.start).to(s.device)
    lesions = batches.Lesions(batches.by_lesion(rows, SHARES), boxes, SIDE, view.unrounded)

    def loss(frames: Tensor, masks: Tensor, targets: Tensor) -> Tensor:
        with half_precision(frames.device):
            patches = model.spots(F.dropout2d(model.features(frames), DROPOUT))
        whole = F.binary_cross_entropy_with_logits(pool(patches), 0.02 + 0.96 * targets)
        return whole + patch_loss(patches, masks, targets)

    learner = run.tuned(replace(adam(model, loss, RATE, schedule), average=0.99), FILE)
    learner.fit(lesions.draw, lambda _: 0.0, schedule, path, s.seed)
    return model


def _logits(run: Run, model: Any, rows: pd.DataFrame) -> np.ndarray:
    return batches.apply(partial(model.predict, device=run.settings.device), rows, model.side)


def _score(run: Run) -> Result:
    (model, record), rows = networks.load(run.weights(FILE), PatchClassifier), run.data.test
    table = rows[KEPT].assign(**{run.name: _logits(run, model, rows)})
    return Result(table, record | {"parameters": networks.parameters(model)})


RECIPE = Recipe(_score, _train, (FILE,), starts=(FILE,))
