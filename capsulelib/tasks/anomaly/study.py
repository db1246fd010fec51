"""The anomaly task, as the chapters and `capsule train-anomaly` use it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from capsulelib.data import catalogue, combined
from capsulelib.errors import CapsuleError
from capsulelib.experiment.results import Result
from capsulelib.experiment.runner import Run, Runner
from capsulelib.experiment.settings import Settings
from capsulelib.tasks.anomaly import ensemble_recipe, mobilenet, tables


class Study(Runner):
    """Results ship for several data sets, and `stored` says which is meant.

    With `dataset` "auto", models run on that set if it is present, and else on the phantom.
    """

    TASK, COMMAND = "anomaly", "train-anomaly"
    NEED = "classes"
    RECIPES = {"ensemble": ensemble_recipe.RECIPE, "mobilenet": mobilenet.RECIPE}

    def __init__(
        self,
        settings: Settings,
        dataset: str = "auto",
        unlabelled: Sequence[str | Path] = (),
        normal: str | None = None,
    ) -> None:
        super().__init__(settings, dataset)
        self.unlabelled = tuple(str(Path(input).resolve()) for input in unlabelled)
        self.normal = "" if normal is None else str(normal)
        if self.unlabelled and self.mode != "train":
            raise CapsuleError(f"Unlabelled frames are for training, and the mode is {self.mode}.")
        if self.normal and self.mode == "stored":
            raise CapsuleError("normal is for your own frames: pass mode=evaluate or mode=train.")

    def load(self, stored: str, only: pd.DataFrame | None) -> Any:
        if stored != "all":
            return super().load(stored, only)
        if self.unlabelled:
            raise CapsuleError("--unlabelled is for the ensemble alone.")
        s = self.settings
        data = combined.load(self.dataset, s.data_dir, s.out_dir, only, self.split, self.normal)
        return combined.sample(data) if s.budget == "smoke" and only is None else data

    def options(self) -> dict[str, Any]:
        return ({"unlabelled": self.unlabelled} if self.unlabelled else {}) | super().options()

    def run(self, model: str, stored: str = "") -> Run:
        if model == "mobilenet":
            return super().run(model, "all")
        public = self.mode != "stored" and self.dataset in catalogue.PUBLIC["classes"]
        return super().run(model, stored or (self.dataset if public else "kvasir-capsule"))

    def summary(self, name: str, result: Result) -> str:
        if name == "mobilenet":
            return mobilenet.summary(result)
        return tables.scores({"": result}).to_string()
