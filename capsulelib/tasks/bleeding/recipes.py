"""The rows of Table 1. Each is five models, one a fold, and all learn from the same batches."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from capsulelib import engine
from capsulelib.data.splits import FOLDS
from capsulelib.errors import CapsuleError
from capsulelib.experiment import tuning
from capsulelib.experiment.learner import Learner, Schedule
from capsulelib.experiment.results import Result
from capsulelib.experiment.runner import Recipe, Run
from capsulelib.models.nca.config import ENCAPSULATE, ENCAPSULATE_320, MULTISCALE, Config
from capsulelib.models.networks import Network
from capsulelib.tasks.bleeding import automata, metrics, models, nnunet, scoring, unets
from capsulelib.tasks.bleeding.batches import SIZE, Batches, PaperBatches

FILES = tuple(f"fold{fold}.safetensors" for fold in range(FOLDS))
ALL, PRETRAINED = "all.safetensors", "shared.safetensors"  # on every frame; on auxiliary ones only
PAPER_SIDE = 320  # of the frames in the authors' scripts
TUNING_BATCHES = 100  # from a `start`, at `budget=cpu`
LOGIT_OFFSET = 1.5  # a model that was distilled raises few false alarms, and marks too little

AnyBatches = Batches | PaperBatches
Make = Callable[[Schedule, Run, AnyBatches], Learner]


@dataclass(frozen=True)
class Row:
    """The settings of a row's recipe."""

    schedules: dict[str, Schedule]  # by budget
    paper_side: int | None  # a row of the paper gets the authors' batches at `budget=paper`
    config: Config | None  # of an automaton


def segmenter(
    make: Make,
    schedules: dict[str, Schedule],
    side: int | None = None,
    config: Config | None = None,
    version: int = 1,
) -> Recipe:
    """The recipe of a row, from a function that makes its Learner, and the fields of `Row`."""
    row = Row(schedules, side, config)
    return Recipe(
        _score, partial(_train, make), FILES, starts=(ALL,), settings=row, version=version
    )


def automaton(
    config: Config, schedules: dict[str, Schedule] = automata.MULTISCALE_SCHEDULES
) -> Recipe:
    """The multi-scale NCA's recipe, for an automaton of any shape."""
    return segmenter(_multiscale, schedules, config=config)


def _train(make: Make, run: Run, path: Path) -> None:
    schedule, number = _schedule(run), [*FILES, ALL, PRETRAINED].index(path.name)
    seed, fold = run.settings.seed * (FOLDS + 2) + number, number if number < FOLDS else None
    if path.name == PRETRAINED:
        mixed, short = (
            Batches(run.data, 0, _side(run)),
            replace(schedule, batches=schedule.pretraining),
        )
        torch.manual_seed(seed)
        learner = replace(make(short, run, mixed), patience=None)
        learner.fit(partial(mixed.draw, own=False), lambda _: 0.0, short, path, seed)
        return run.save(learner.model, path, asdict(schedule))
    batches = _batches(run, fold)
    start = models.load(run.weights(PRETRAINED))[0] if schedule.pretraining else None
    torch.manual_seed(seed)
    learner, draw = run.tuned(make(schedule, run, batches), path.name), partial(batches.draw)
    if start:
        learner.model.load_state_dict(start.state_dict())
    if start and schedule.distil and isinstance(batches, Batches):
        learner, draw = learner.slowed(tuning.RATE), partial(batches.distil, start=start)
    curve = learner.fit(draw, _validator(batches, run.settings.device), schedule, path, seed)
    if start and schedule.distil:
        learner.model.shift_logits(LOGIT_OFFSET)
    run.save(learner.model, path, asdict(schedule) | {"fold": fold, "validation": curve})


def _schedule(run: Run) -> Schedule:
    schedules, budget = run.recipe.settings.schedules, run.settings.budget
    if budget not in schedules:
        raise CapsuleError(f"{run.name} trains only at the budget {' or '.join(schedules)}.")
    schedule = schedules[budget]
    if run.study.start and budget == "cpu":
        schedule = replace(schedule, batches=min(schedule.batches, TUNING_BATCHES))
    pretrains = _borrows(run) and not run.study.start
    return schedule if pretrains else replace(schedule, pretraining=0, distil=False)


def _batches(run: Run, fold: int | None) -> AnyBatches:
    """At `budget=paper` the authors': for their own rows, and for ours if none pretrains."""
    side = run.recipe.settings.paper_side
    if run.settings.budget == "paper" and (side or not _borrows(run)):
        return PaperBatches(run.data, fold, side or _side(run))
    return Batches(run.data, fold, _side(run))


def _borrows(run: Run) -> bool:
    return "normal" in set(run.data.auxiliary["kind"])


def _side(run: Run) -> int:
    return config.size if (config := run.recipe.settings.config) else SIZE


def _validator(batches: AnyBatches, device: str) -> Callable[[Network], float]:
    """Dice less half the false alarms, on the validation frames."""
    frames, masks = batches.plain(batches.validation)

    def validate(model: Network) -> float:
        found = model.predict(frames, device) > 0
        rows = pd.DataFrame(map(metrics.compare, found, masks == 1, np.isnan(masks)))
        means = metrics.by_source(rows.assign(source=batches.validation["source"].values))
        dice, _, false_alarms = means.mean().fillna(0)
        return dice - false_alarms / 2

    return validate


def _apart(run: Run) -> bool:
    """Whether the weights are the shipped ones, and the data not what they trained on.

    The colour rule is their baseline, and is then scored on the same frames.
    """
    baseline = run.name == "colour-rule" and run.settings.mode == "evaluate"
    return run.data.name != "wcebleedgen" and (baseline or bool(run.shipped(FILES[0])))


def _scores(run: Run, five: list[Network], facts: dict[str, Any]) -> Result:
    predictors = [partial(model.predict, device=run.settings.device) for model in five]
    side = five[0].side
    table = scoring.score(predictors, run.data.table, side, _apart(run))
    return Result(table, facts | {"side": side})


def _score(run: Run) -> Result:
    five, records = zip(*(models.load(run.weights(file)) for file in run.files), strict=True)
    facts: dict[str, Any] = records[0] | five[0].size()
    facts["validation"] = [record["validation"] for record in records]
    if isinstance(five[0], unets.UNet):
        facts["pretrained"] = [model.frozen for model in five]
    del facts["fold"]
    return _scores(run, list(five), facts)


def unlearned_model(run: Run, fold: int | None) -> Network:
    """Model `fold` of one of the two rows that learn nothing."""
    if run.name == "colour-rule":
        return models.ColourRule()
    batches = Batches(run.data, fold)
    frames, masks = batches.plain(batches.training)
    return models.NearestFrame(frames, masks == 1)


def _score_unlearned(run: Run) -> Result:
    return _scores(run, [unlearned_model(run, fold) for fold in range(run.data.folds)], {})


def _score_int8(run: Run) -> Result:
    exact = run.of(run.recipe.needs[0])
    five = [engine.load(exact.weights(file)) for file in exact.files]
    predictors = list(map(engine.predictor, five))
    return Result(scoring.score(predictors, run.data.table, five[0].size, _apart(exact)), {})


def _multiscale(schedule: Schedule, run: Run, _: AnyBatches) -> Learner:
    return automata.multiscale(schedule, run.settings.device, run.recipe.settings.config)


def _encapsulate(schedule: Schedule, run: Run, _: AnyBatches) -> Learner:
    return automata.encapsulate(schedule, run.settings.device, run.recipe.settings.config)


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


ONLY_PAPER = {"paper": automata.ENCAPSULATE_SCHEDULES["paper"]}
RECIPES = {
    "multiscale": automaton(MULTISCALE),
    "encapsulate": segmenter(_encapsulate, automata.ENCAPSULATE_SCHEDULES, SIZE, ENCAPSULATE),
    "encapsulate-320": segmenter(_encapsulate, ONLY_PAPER, PAPER_SIDE, ENCAPSULATE_320),
    "tiny-unet": segmenter(_tiny_unet, automata.MULTISCALE_SCHEDULES),
    **dict.fromkeys(unets.ENCODERS, segmenter(_unet, unets.SCHEDULES, PAPER_SIDE)),
    "nnunet": segmenter(_nnunet, nnunet.SCHEDULES, PAPER_SIDE),
    "colour-rule": Recipe(_score_unlearned),
    "nearest-frame": Recipe(_score_unlearned),
    "multiscale-int8": Recipe(_score_int8, needs=("multiscale",)),
    "encapsulate-int8": Recipe(_score_int8, needs=("encapsulate",)),
}
