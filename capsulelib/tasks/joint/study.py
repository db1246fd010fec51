"""The joint task, as its chapter and `capsule train-joint` use it."""

from dataclasses import replace
from functools import cached_property

import pandas as pd

from capsulelib.experiment.results import Result
from capsulelib.experiment.runner import Recipe, Run, Runner
from capsulelib.tasks.depth import metrics as depth_metrics
from capsulelib.tasks.joint import recipe, scoring, tables
from capsulelib.tasks.transfer import sets
from capsulelib.tasks.transfer.study import Study as Transfer


class Study(Runner):
    """The data and their split are the transfer task's."""

    TASK, COMMAND, WEIGHTS, RESULT = "joint", "train-joint", "", "{name}"
    RECIPES = {
        "joint": Recipe(scoring.triage, recipe.train, (recipe.FILE,), starts=(recipe.FILE,)),
        "masks": Recipe(scoring.masks, needs=("joint",)),
        "depth": Recipe(scoring.depth, needs=("joint",)),
        "recordings": Recipe(scoring.recordings, needs=("joint",)),
    }

    def load(self, stored: str, only: pd.DataFrame | None) -> sets.Dataset:
        s, name = self.settings, self.dataset
        if name == "auto":
            name = "all" if sets.present(s.data_dir) else "phantom"
        return sets.load(name, s.data_dir, s.out_dir, only, self.split)

    @cached_property
    def teacher(self) -> Run:
        """The run of the shipped teacher and segmenter. A smoke run trains stand-ins."""
        mode = "train" if self.settings.budget == "smoke" else "evaluate"
        return Transfer(replace(self.settings, mode=mode), self.dataset).run("distilled", "all")

    def summary(self, name: str, result: Result) -> str:
        summarise = {
            "joint": tables.triage,
            "masks": tables.masks,
            "depth": depth_metrics.summarise,
            "recordings": lambda rows: rows.groupby("source")[["steps", *tables.MODELS]].mean(),
        }[name]
        return summarise(result.table).dropna(axis=1, how="all").round(3).to_string(na_rep="")
