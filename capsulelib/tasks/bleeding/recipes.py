"""The rows of Table 1. Each is five models, one a fold, and all learn from the same batches."""

from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from torch import nn

from capsulelib import engine
from capsulelib.data.splits import FOLDS
from capsulelib.experiment.learner import Learner, Schedule
from capsulelib.experiment.results import Result
from capsulelib.experiment.runner import Recipe, Run
from capsulelib.tasks.bleeding import (
    automata,
    metrics,
    models,
    nnunet,
    scoring,
    steps,
    unets,
    unlearned,
)
from capsulelib.tasks.bleeding.batches import SIZE, Batches
from capsulelib.tasks.bleeding.paper_batches import UNET_SIDE, PaperBatches

FILES = tuple(f"fold{fold}.safetensors" for fold in range(FOLDS))
ALL, PRETRAINED = "all.safetensors", "shared.safetensors"  # on every frame; on auxiliary ones only
FINE_TUNING_RATE = 0.3  # of the learning rate
TUNING_BATCHES = 100  # from a `start`, at `budget=cpu`
LOGIT_OFFSET = 1.5  # a model that was distilled raises few false alarms, and marks too little

AnyBatches = Batches | PaperBatches
Make = Callable[[Schedule, Run, AnyBatches], Learner]


def segmenter(make: Make, schedules: dict[str, Schedule], side: int | None = None) -> Recipe:
    """The recipe of a row, from a function that makes its Learner and a schedule a budget.

    A row of the paper has a `side`: that of its frames at `budget=paper`.
    """
    train, settings = partial(_train, make, schedules, side), {"schedules": schedules, "side": side}
    return Recipe(_score, train, FILES, starts=(ALL,), settings=settings)


def _schedule(schedules: dict[str, Schedule], run: Run) -> Schedule:
    schedule, auxiliary = schedules[run.settings.budget], run.data.auxiliary["kind"]
    if run.study.start and run.settings.budget == "cpu":
        schedule = replace(schedule, batches=min(schedule.batches, TUNING_BATCHES))
    pretrains = "normal" in set(auxiliary) and not run.study.start
    return schedule if pretrains else replace(schedule, pretraining=0, distil=False)


def _batches(run: Run, fold: int | None, side: int | None) -> AnyBatches:
    """At `budget=paper` the paper's: for its own rows, and for ours if none pretrains."""
    if run.settings.budget == "paper" and (side or "normal" not in set(run.data.auxiliary["kind"])):
        return PaperBatches(run.data, fold, side or SIZE)
    return Batches(run.data, fold)


def _train(
    make: Make, schedules: dict[str, Schedule], side: int | None, run: Run, path: Path
) -> None:
    schedule, number = _schedule(schedules, run), [*FILES, ALL, PRETRAINED].index(path.name)
    seed, fold = run.settings.seed * (FOLDS + 2) + number, number if number < FOLDS else None
    if path.name == PRETRAINED:
        mixed, short = Batches(run.data, 0), replace(schedule, batches=schedule.pretraining)
        torch.manual_seed(seed)
        learner = replace(make(short, run, mixed), patience=None)
        learner.fit(partial(mixed.draw, own=False), lambda _: 0.0, short, path, seed)
        return run.save(learner.model, path, asdict(schedule))
    batches = _batches(run, fold, side)
    start = models.load(run.weights(PRETRAINED))[0] if schedule.pretraining else None
    torch.manual_seed(seed)
    learner, draw = run.tuned(make(schedule, run, batches), path.name), partial(batches.draw)
    if start:
        learner.model.load_state_dict(start.state_dict())
    if start and schedule.distil and isinstance(batches, Batches):
        learner, draw = learner.slowed(FINE_TUNING_RATE), partial(batches.distil, start=start)
    curve = learner.fit(draw, _validator(batches, run.settings.device), schedule, path, seed)
    if start and schedule.distil:
        models.shift_logits(learner.model, LOGIT_OFFSET)
    run.save(learner.model, path, asdict(schedule) | {"fold": fold, "validation": curve})


def _validator(batches: AnyBatches, device: str) -> Callable[[nn.Module], float]:
    """Dice less half the false alarms, on the validation frames."""
    frames, masks = batches.plain(batches.validation)
    ignored = batches.plain_ignored(batches.validation)

    def validate(model: nn.Module) -> float:
        found = models.predict(model, frames, device) > 0
        rows = pd.DataFrame(map(metrics.compare, found, masks, ignored))
        means = metrics.by_source(rows.assign(source=batches.validation["source"].values))
        dice, _, false_alarms = means.mean().fillna(0)
        return dice - false_alarms / 2

    return validate


def _apart(run: Run) -> bool:
    """Whether the weights are the shipped ones, and the data not what they trained on."""
    return run.data.name != "wcebleedgen" and bool(run.shipped(FILES[0]))


def _scores(run: Run, five: list[nn.Module]) -> pd.DataFrame:
    predictors = [partial(models.predict, model, device=run.settings.device) for model in five]
    return scoring.score(predictors, run.data.table, models.side(five[0]), _apart(run))


def _score(run: Run) -> Result:
    five, records = zip(*(models.load(run.weights(file)) for file in run.files), strict=True)
    facts: dict[str, Any] = records[0] | models.size(five[0])
    facts["validation"] = [record["validation"] for record in records]
    if isinstance(five[0], unets.UNet):
        facts["pretrained"] = [model.frozen for model in five]
    del facts["fold"]
    return Result(_scores(run, list(five)), facts)


def unlearned_model(run: Run, fold: int | None) -> nn.Module:
    """Model `fold` of one of the two rows that learn nothing."""
    if run.name == "colour-rule":
        return unlearned.ColourRule()
    batches = Batches(run.data, fold)
    return unlearned.NearestFrame(*batches.plain(batches.training))


def _score_unlearned(run: Run) -> Result:
    return Result(_scores(run, [unlearned_model(run, fold) for fold in range(run.data.folds)]), {})


def _score_int8(run: Run) -> Result:
    exact = run.of(run.recipe.needs[0])
    five = [engine.predictor(engine.load(exact.weights(file))) for file in exact.files]
    return Result(scoring.score(five, run.data.table, apart=_apart(exact)), {})


def multiscale(schedule: Schedule, run: Run, _: AnyBatches) -> Learner:
    return automata.multiscale(schedule, run.settings.device)


def _encapsulate(schedule: Schedule, run: Run, _: AnyBatches) -> Learner:
    return automata.encapsulate(schedule, run.settings.device)


def _tiny_unet(schedule: Schedule, run: Run, _: AnyBatches) -> Learner:
    return unets.learner(unets.TinyUNet(), schedule, run.settings.device)


def _unet(schedule: Schedule, run: Run, batches: AnyBatches) -> Learner:
    model = unets.pretrained(run.name, run.settings.budget != "smoke", batches.side)
    if run.settings.budget == "paper":
        return unets.paper_learner(model, run.settings.device)
    return unets.learner(model, schedule, run.settings.device)


def _nnunet(schedule: Schedule, run: Run, batches: AnyBatches) -> Learner:
    plans = nnunet.plan(*batches.plain(batches.training), run.folder / "plans")
    return nnunet.learner(plans, schedule, run.settings.device, batches.side)


RECIPES = {
    "multiscale": segmenter(multiscale, automata.MULTISCALE_SCHEDULES),
    "encapsulate": segmenter(_encapsulate, automata.ENCAPSULATE_SCHEDULES, SIZE),
    "tiny-unet": segmenter(_tiny_unet, automata.MULTISCALE_SCHEDULES),
    **dict.fromkeys(unets.ENCODERS, segmenter(_unet, unets.SCHEDULES, UNET_SIDE)),
    "nnunet": segmenter(_nnunet, nnunet.SCHEDULES, UNET_SIDE),
    "colour-rule": Recipe(_score_unlearned),
    "nearest-frame": Recipe(_score_unlearned),
    "multiscale-int8": Recipe(_score_int8, needs=("multiscale",)),
    "encapsulate-int8": Recipe(_score_int8, needs=("encapsulate",)),
    "steps": Recipe(steps.score, needs=("encapsulate", "multiscale")),
}
