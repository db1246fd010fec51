"""The triage model: an automaton for the chip, distilled from the detectors' scores and boxes."""

from dataclasses import asdict, replace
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
from capsulelib.experiment import automata
from capsulelib.experiment.cache import cached
from capsulelib.experiment.learner import SMOKE, Schedule
from capsulelib.experiment.results import Result
from capsulelib.experiment.runner import Recipe, Run
from capsulelib.models import networks
from capsulelib.models.nca.config import MULTISCALE, Level
from capsulelib.models.nca.model import NCA
from capsulelib.models.precision import half_precision
from capsulelib.tasks.anomaly import base_models, batches, ensemble, metrics, sending, shipped
from capsulelib.tasks.anomaly.patch_classifier import PatchClassifier, patch_loss
from capsulelib.tasks.anomaly.sets import KEPT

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
FILE, DRAFT = shipped.TRIAGE.name, "tuned.safetensors"


def _train(run: Run, path: Path) -> None:
    (_train_draft if path.name == DRAFT else _train_final)(run, path)


def _taught(run: Run) -> pd.DataFrame:
    """The rows that are not test. `target` is the mean of the label and both detectors' scores."""
    rows, device = run.data.part("training", "validation"), run.settings.device
    rows = rows.iloc[:: 1 + len(rows) // 50_000]

    def teach() -> dict[str, np.ndarray]:
        whole = partial(ensemble.load(shipped.ENSEMBLE), device=device)
        patches = networks.load(shipped.PATCH_CLASSIFIER, PatchClassifier)[0]
        with half_precision(torch.device(device)):
            logits = batches.apply(partial(patches.predict, device=device), rows, patches.side)
            chances = batches.apply(whole, rows, base_models.SIDE)
        return {"patch-classifier": expit(logits), "ensemble": chances}

    teachers = cached(run.folder / "teachers.cache", teach)
    return rows.assign(target=(rows["anomaly"] + sum(teachers.values())) / 3)


def _train_draft(run: Run, path: Path) -> None:
    rows, schedule, held = _taught(run), SCHEDULES[run.settings.budget][0], run.data.held_sample

    def validate(model: nn.Module) -> float:
        return metrics.mean_auroc(held, _float_scores(model, held, run.settings.device))

    model, curve = _fit(run, None, rows[~rows["held"]], schedule, validate, path)
    run.save(model, path, asdict(schedule) | {"validation": curve})


def _train_final(run: Run, path: Path) -> None:
    start, record = networks.load(run.weights(DRAFT), NCA)
    rows, schedule = _taught(run), SCHEDULES[run.settings.budget][1]
    unseen = rows["held"] & ~rows["anomaly"]
    model, _ = _fit(run, start, rows[~unseen], schedule, lambda _: 0.0, path)
    # Context needs frames in order, which the first set has: Kvasir-Capsule, not SEE-AI.
    normal = rows[unseen & (rows["set"] == rows["set"].iloc[0])]
    scored = sending.in_order(_scored(engine.quantise(model.weights()), normal))
    threshold = sending.threshold(scored, NORMAL_SENT)
    run.save(model, path, record | {"refit_batches": schedule.batches, "threshold": threshold})


def _fit(
    run: Run, start: NCA | None, rows: pd.DataFrame, schedule: Schedule, validate: Any, path: Path
) -> tuple[Any, list[float]]:
    s = run.settings
    torch.manual_seed(s.seed)
    lesions = batches.Lesions(batches.by_lesion(rows), run.data.boxes, CONFIG.size)
    learner = automata.cascade(CONFIG, _loss, schedule, s.device)
    if start:
        learner.model.load_state_dict(start.state_dict())
        learner = learner.slowed(0.3)
    else:
        learner = run.tuned(learner, FILE)
    return learner.model, learner.fit(lesions.draw, validate, schedule, path, s.seed)


def _score(run: Run) -> Result:
    path, rows = run.weights(FILE), run.data.test
    (model, record), rounded = networks.load(path, NCA), engine.load(path)
    table = _scored(rounded, rows)[[*KEPT, "number", "triage"]]
    table["float"] = _float_scores(model, rows, run.settings.device)
    return Result(table, record | {"bytes": len(rounded.blob)})


def _pool(cells: Tensor) -> Tensor:
    """As the chip pools, at any level: the mean of the highest cells."""
    count = max(1, policy.TOP_CELLS * cells[0].numel() // CONFIG.size**2)
    return cells.flatten(1).topk(count).values.mean(1)


def _loss(answers: list[Tensor], masks: Tensor, targets: Tensor) -> Tensor:
    *coarse, fine = (
        F.binary_cross_entropy_with_logits(_pool(cells), targets)
        + patch_loss(cells, masks, targets)
        for cells in answers
    )
    return fine + 0.2 * sum(coarse)


def _float_scores(model: Any, rows: pd.DataFrame, device: str) -> np.ndarray:
    def pooled(frames: np.ndarray) -> np.ndarray:
        return _pool(torch.from_numpy(model.predict(frames, device))).numpy()

    return batches.apply(pooled, rows, CONFIG.size)


def _scored(model: engine.Model, rows: pd.DataFrame) -> pd.DataFrame:
    """With the int8 `triage` score. Where a set has no frame `number`, its order stands in."""
    numbers = rows.reindex(columns=["number"])["number"].fillna(rows.groupby("source").cumcount())
    scores = batches.apply(partial(policy.scores, model), rows, model.size)
    return rows.assign(number=numbers.astype(int), triage=scores)


RECIPE = Recipe(_score, _train, (FILE,), starts=(FILE,))
