"""What a few labelled frames buy: fine-tuning, against calibration and training from scratch."""

from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from capsulelib import engine
from capsulelib.data.images import read_image
from capsulelib.data.splits import FOLDS
from capsulelib.errors import CapsuleError, note
from capsulelib.experiment.learner import SMOKE, Schedule
from capsulelib.experiment.results import Result
from capsulelib.experiment.runner import Recipe, Run, Runner
from capsulelib.pipeline import conformal
from capsulelib.tasks.bleeding import auxiliary, models, recipes, scoring, sets, unlearned
from capsulelib.tasks.bleeding.segment import Segmenter

COUNTS = {"smoke": (4,), "cpu": (10, 30, 100), "paper": (10, 30, 100, 300, 1000)}
SCHEDULES = {
    "smoke": SMOKE,
    "cpu": Schedule(recipes.TUNING_BATCHES, 16, 1),
    "paper": Schedule(5000, 16, 5),
}
FALSE_ALARMS = 0.05


def hospital(table: pd.DataFrame) -> pd.DataFrame:
    """The larger half of the sources may be labelled, less their test rows. A given test stays."""
    sources = table.groupby("source")["bleeding"].agg(["any", "size"])
    kinds = sources.sort_values("size", ascending=False, kind="stable").groupby("any")
    labelled = kinds.cumcount() < kinds["size"].transform("size") // 2
    test = table["test"] | ("given" not in table) & ~table["source"].map(labelled)
    if not (table["bleeding"][test].any() and table["bleeding"][~test].any()):
        raise CapsuleError("This needs two sources that bleed: one to label, and one to test on.")
    given = np.where(test, "test", "training")
    return table.assign(test=test, fold=np.where(test, 0, -1), given=given)


def few(pool: pd.DataFrame, count: int, seed: int) -> pd.DataFrame:
    """Bleeding and healthy frames in turn, at random. A larger count holds the smaller ones."""
    pool = pool.sample(frac=1, random_state=seed).sort_values(
        "bleeding", ascending=False, kind="stable"
    )
    order = pool.groupby("bleeding").cumcount().argsort(kind="stable")
    return pool.iloc[order[:count]].reset_index(drop=True)


class _Few(Runner):
    """`capsule train multiscale --folds all` on these rows alone, with or without `--from`."""

    TASK, COMMAND = "bleeding", "train"
    RECIPES = {"multiscale": recipes.segmenter(recipes.multiscale, SCHEDULES)}

    def __init__(self, run: Run, rows: pd.DataFrame, start: Path | None) -> None:
        super().__init__(replace(run.settings, mode="train"))
        self.rows, self.start = sets.Dataset(f"{len(rows)}-frames", rows, auxiliary.NONE), start

    def load(self, stored: str, only: pd.DataFrame | None) -> sets.Dataset:
        return self.rows


def _calibrated(start: Path, healthy: pd.Series) -> float | None:
    """The threshold of `capsule calibrate`, if enough of the frames differ."""
    segmenter, is_new = Segmenter(start), conformal.Neighbours().is_new
    logits = [segmenter.alarm_logit(image) for image in map(read_image, healthy) if is_new(image)]
    try:
        return conformal.threshold(logits, FALSE_ALARMS)
    except CapsuleError as error:
        note(f"There is no calibrated row. {error}")
        return None


def _score(run: Run) -> Result:
    """On WCEBleedGen the hospital is the last fold, and the start is the model without it."""
    s, table = run.settings, run.data.table
    if run.study.start:
        raise CapsuleError("fine-tuning starts from the shipped model, and takes no --from.")
    start = run.study.shipped_start(run.of("multiscale"), recipes.FILES[-1])
    table = hospital(table[table["fold"] == FOLDS - 1] if run.data.name == "wcebleedgen" else table)
    pool, shipped = table[~table["test"]], engine.predictor(engine.load(start))
    rule = partial(models.predict, unlearned.ColourRule())
    rows: dict[Any, scoring.Predictor] = {("colour-rule", 0): rule, ("shipped", 0): shipped}
    if (threshold := _calibrated(start, pool["image"][~pool["bleeding"]])) is not None:
        rows["calibrated", 0] = lambda frames: shipped(frames) - threshold
    for count in sorted({min(count, len(pool)) for count in COUNTS[s.budget]}):
        for name, weights in (("fine-tuned", start), ("from scratch", None)):
            path = (
                _Few(run, few(pool, count, s.seed), weights).run("multiscale").weights(recipes.ALL)
            )
            rows[name, count] = engine.predictor(engine.load(path))
    scores = {key: scoring.score([predictor], table) for key, predictor in rows.items()}
    facts = {"labelled_sources": sorted(set(pool["source"])), "logit_threshold": threshold}
    found = pd.concat(scores, names=["model", "labelled"]).reset_index(["model", "labelled"])
    return Result(found, asdict(SCHEDULES[s.budget]) | facts)


RECIPE = Recipe(_score)
