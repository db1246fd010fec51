"""Train and score any row of the table. Whatever is already in the run's folder is kept."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from torch import nn

from capsulelib.data.splits import FOLDS
from capsulelib.errors import CapsuleError
from capsulelib.experiment import results
from capsulelib.experiment.learner import Learner, Schedule
from capsulelib.experiment.results import Result
from capsulelib.models import networks
from capsulelib.tasks.bleeding import automata, metrics, models, nnunet, scoring, unets, unlearned
from capsulelib.tasks.bleeding.batches import Batches
from capsulelib.tasks.bleeding.sets import Dataset

SCHEDULES = {
    "capsule": automata.CAPSULE_SCHEDULES,
    "paper": automata.PAPER_SCHEDULES,
    "tiny-unet": automata.CAPSULE_SCHEDULES,
    **dict.fromkeys(unets.ENCODERS, unets.SCHEDULES),
    "nnunet": nnunet.SCHEDULES,
}
GENTLY = 0.3  # of the learning rate
LEAN = 1.5  # logits: a model that rehearsed raises few false alarms, and marks too little
UNLEARNED = ("colour-rule", "nearest-frame")


@dataclass(frozen=True)
class Experiment:
    dataset: Dataset
    out_dir: Path
    budget: str = "cpu"
    seed: int = 0
    device: str = "cpu"

    @property
    def folder(self) -> Path:
        """Named after all that decides a result, so that no two experiments mix."""
        name = f"{self.dataset.name}-{self.dataset.digest}-{self.budget}-seed{self.seed}"
        return self.out_dir / "bleeding" / name

    def path(self, name: str, fold: int | None) -> Path:
        return self.folder / name / f"{'all' if fold is None else f'fold{fold}'}.safetensors"

    def model(self, name: str, fold: int | None) -> nn.Module:
        """Model `fold` of a row, trained now unless it was before. No fold means all frames."""
        if name == "colour-rule":
            return unlearned.ColourRule()
        if name == "nearest-frame":
            batches = Batches(self.dataset, fold)
            return unlearned.NearestFrame(*batches.plain(batches.training))
        if name not in SCHEDULES:
            known = ", ".join([*SCHEDULES, *UNLEARNED])
            raise CapsuleError(f"there is no model {name!r}; there are {known}")
        if not self.path(name, fold).exists():
            self._train(name, fold)
        return models.load(self.path(name, fold))[0]

    def result(self, name: str) -> Result:
        """A row's five models, scored by the protocol."""
        if not results.exists(self.folder / name):
            five = [self.model(name, fold) for fold in range(FOLDS)]
            predictors = [partial(models.predict, model, device=self.device) for model in five]
            table = scoring.score(predictors, self.dataset.table)
            Result(table, self._record(name) | self._describe(name, five)).save(self.folder / name)
        return results.load(self.folder / name)

    def _schedule(self, name: str) -> Schedule:
        schedule = SCHEDULES[name][self.budget]
        borrows = (self.dataset.borrowed["kind"] == "normal").any()
        return schedule if borrows else replace(schedule, shared=0, rehearse=False)

    def _train(self, name: str, fold: int | None) -> None:
        schedule, path = self._schedule(name), self.path(name, fold)
        batches = Batches(self.dataset, fold, self.device)
        start = self._shared(name, schedule) if schedule.shared else None
        seed = self._seed(FOLDS if fold is None else fold)
        learner = self._learner(name, schedule, batches, path.with_suffix(""))
        if start:
            learner.model.load_state_dict(start.state_dict())
        draw = batches.draw
        if start and schedule.rehearse:
            draw = partial(batches.rehearse, start=start.to(self.device))  # type: ignore[assignment]
            learner = learner.slowed(GENTLY)
        curve = learner.fit(draw, _validator(batches, self.device), schedule, path, seed)
        if start and schedule.rehearse:
            models.lean(learner.model, LEAN)
        networks.save(learner.model, path, self._record(name) | {"fold": fold, "validation": curve})

    def _shared(self, name: str, whole: Schedule) -> nn.Module:
        """Where all of a row's models start: one that has seen only borrowed frames."""
        path = self.folder / name / "shared.safetensors"
        if not path.exists():
            schedule = replace(whole, batches=whole.shared)
            batches, seed = Batches(self.dataset, 0, self.device), self._seed(FOLDS + 1)
            learner = self._learner(name, schedule, batches, path.with_suffix(""))
            draw = partial(batches.draw, own=False)
            replace(learner, patience=None).fit(draw, lambda _: 0.0, schedule, path, seed)
            networks.save(learner.model, path, self._record(name))
        return models.load(path)[0]

    def _seed(self, run: int) -> int:
        """Seed torch for one of a row's runs: the folds, then all frames, then the shared start."""
        seed = self.seed * (FOLDS + 2) + run
        torch.manual_seed(seed)
        return seed

    def _learner(self, name: str, schedule: Schedule, batches: Batches, work: Path) -> Learner:
        if name == "capsule":
            return automata.capsule(schedule, self.device)
        if name == "paper":
            return automata.paper(schedule, self.device)
        if name == "nnunet":
            plans = nnunet.plan(*batches.plain(batches.training), work)
            return nnunet.learner(plans, schedule, self.device)
        if name == "tiny-unet":
            return unets.learner(unets.TinyUNet(), schedule, self.device)
        model = unets.pretrained(name, download=self.budget != "smoke")
        return unets.learner(model, schedule, self.device)

    def _record(self, name: str) -> dict[str, Any]:
        data = self.dataset
        given = {"dataset": data.name, "budget": self.budget, "seed": self.seed}
        record = {
            "model": name,
            "data": data.name,
            "data_digest": data.digest,
            "borrowed_frames": len(data.borrowed),
            "budget": self.budget,
            "seed": self.seed,
            "command": results.command(f"train {name}", given),
        }
        return record | (asdict(self._schedule(name)) if name in SCHEDULES else {})

    def _describe(self, name: str, five: list[nn.Module]) -> dict[str, Any]:
        if name in UNLEARNED:
            return {}
        paths = [self.path(name, fold) for fold in range(FOLDS)]
        facts = {
            "sha256": results.sha256(paths),
            "validation": [models.load(path)[1]["validation"] for path in paths],
        }
        if name in unets.ENCODERS:
            facts["pretrained"] = [model.frozen for model in five]
        return facts | models.size(five[0])


def _validator(batches: Batches, device: str) -> Callable[[nn.Module], float]:
    """Dice less half the false alarms, on the validation frames."""
    frames, masks = batches.plain(batches.validation)

    def validate(model: nn.Module) -> float:
        found = models.predict(model, frames, device) > 0
        rows = pd.DataFrame(map(metrics.compare, found, masks))
        means = metrics.by_source(rows.assign(source=batches.validation["source"].values))
        dice, _, false_alarms = means.mean().fillna(0)
        return dice - false_alarms / 2

    return validate
