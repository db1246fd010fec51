"""The motion task, as its chapter and `capsule train-motion` use it. Nothing in it learns."""

from pathlib import Path
from typing import Any

import pandas as pd

from capsulelib.errors import CapsuleError
from capsulelib.experiment.results import Result
from capsulelib.experiment.runner import Recipe, Run, Runner
from capsulelib.experiment.settings import Settings
from capsulelib.tasks.motion import metrics, scoring, sets


class Study(Runner):
    """Each recipe is one measurement, on its own data. Flights stand in for absent real frames."""

    TASK, COMMAND, RESULT = "motion", "train-motion", "{name}"
    RECIPES = {
        "flights": Recipe(scoring.flights),
        "stills": Recipe(scoring.stills),
        "recordings": Recipe(scoring.recordings),
        "repeats": Recipe(scoring.repeats),
    }

    def __init__(self, settings: Settings, dataset: str = "auto", part: str = "test") -> None:
        super().__init__(settings, dataset)
        if part not in sets.FIRST_SCENE:
            raise CapsuleError(f"part is validation or test, not {part!r}.")
        self.part = part

    def options(self) -> dict[str, Any]:
        return {"part": self.part}

    def run(self, model: str, stored: str = "") -> Run:
        return super().run(model, "recordings" if model == "repeats" else model)

    def load(self, stored: str, only: pd.DataFrame | None) -> sets.Dataset:
        if self.split or self.start:
            raise CapsuleError("Motion trains nothing, so it takes neither --split nor --from.")
        found = self._whole(stored)
        frames = found.frames
        if only is not None:
            frames = only[["frame"]].merge(frames)
        elif stored == "stills":
            frames = sets.sampled(frames, sets.SIZES[self.settings.budget])
        return sets.Dataset(found.name, frames)

    def _whole(self, recipe: str) -> sets.Dataset:
        s = self.settings
        real = self.dataset in sets.PUBLIC or (self.dataset == "auto" and sets.present(s.data_dir))
        if recipe != "flights" and real:
            return (sets.stills if recipe == "stills" else sets.recordings)(s.data_dir, self.part)
        if recipe != "flights" and self.dataset not in ("auto", "phantom"):
            return sets.own(Path(self.dataset).expanduser().resolve())
        found = sets.flights(s.out_dir, self.part, sets.SIZES[s.budget])
        if recipe == "stills":  # a scene's second flight is not unrelated to its first
            return sets.Dataset(found.name, found.frames.query("squeeze == 0").assign(label=""))
        return found

    def summary(self, name: str, result: Result) -> str:
        figures = getattr(metrics, name)(result.table)
        shown = pd.Series(figures) if isinstance(figures, dict) else figures
        return f"{name}, on {result.record['data']}\n{shown.round(3).to_string()}"
