"""The joint task, as its chapter and `capsule train-joint` use it."""

import pandas as pd

from capsulelib.data import combined
from capsulelib.data.protocols import Dataset
from capsulelib.experiment.results import Result
from capsulelib.experiment.runner import Recipe, Runner
from capsulelib.tasks.depth import metrics as depth_metrics
from capsulelib.tasks.joint import metrics, recipe, scoring

FILES, SETTINGS = (recipe.FILE,), [recipe.CONFIG, recipe.SETTINGS, recipe.MIX, recipe.SCHEDULES]


class Study(Runner):
    TASK, COMMAND = "joint", "train-joint"
    RECIPES = {
        "joint": Recipe(scoring.frames, recipe.fit, FILES, starts=FILES, settings=SETTINGS),
        "joint-refit": Recipe(scoring.frames, recipe.refit, FILES, needs=("joint",)),
        "depth": Recipe(scoring.depth, needs=("joint", "joint-refit")),
        "recordings": Recipe(scoring.recordings, needs=("joint-refit",)),
    }

    def load(self, stored: str, only: pd.DataFrame | None) -> Dataset:
        s = self.settings
        return combined.load(self.dataset, s.data_dir, s.out_dir, only, self.split)

    def summary(self, name: str, result: Result) -> str:
        summaries = {"depth": depth_metrics.summarise, "recordings": metrics.sending}
        figures = summaries.get(name, metrics.summarise)(result.table)
        return figures.dropna(axis=1, how="all").round(3).to_string(na_rep="")
