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

    TASK, COMMAND, RESULT = "motion", "train-motion", "scores"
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
        return super().run(model, model)

    def load(self, stored: str, only: pd.DataFrame | None) -> sets.Dataset:
        s, size = self.settings, sets.SIZES[self.settings.budget]
        if stored != "flights" and self.dataset == "auto" and sets.present(s.data_dir):
            if stored == "stills":
                return sets.stills(s.data_dir, self.part, size)
            return sets.recordings(s.data_dir, self.part)
        if stored == "flights" or self.dataset in ("auto", "phantom"):
            found = sets.flights(s.out_dir, self.part, size)
        else:
            found = sets.own(Path(self.dataset).expanduser().resolve())
        if stored == "stills":
            frames = (
                found.frames.query("squeeze == 0") if "squeeze" in found.frames else found.frames
            )
            frames = frames.sample(min(size.stills, len(frames)), random_state=0)
            return sets.Dataset(found.name, frames.assign(label=found.name))
        return found

    def summary(self, name: str, result: Result) -> str:
        figures = getattr(metrics, name)(result.table)
        shown = pd.Series(figures) if isinstance(figures, dict) else figures
        return f"{name}, on {result.record['data']}\n{shown.round(3).to_string()}"
