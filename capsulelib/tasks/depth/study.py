"""The depth task, as its chapter and `capsule train-depth` use it."""

import warnings
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from capsulelib.data import depth_benchmark, phantom, view
from capsulelib.data.images import read_image
from capsulelib.experiment import results
from capsulelib.experiment.results import Result
from capsulelib.experiment.runner import Runner
from capsulelib.experiment.settings import Settings
from capsulelib.models.pretrained import Unavailable
from capsulelib.tasks.depth import metrics, recipes, sets, teachers


class Study(Runner):
    """`teacher` is "auto", "dinov2-phantom", or a Depth Anything model (a name or a folder)."""

    TASK, COMMAND, RECIPES, WEIGHTS, RESULT = "depth", "train-depth", recipes.RECIPES, "", "{name}"

    def __init__(self, settings: Settings, dataset: str = "auto", teacher: str = "auto") -> None:
        super().__init__(settings, dataset)
        self.teacher_name = str(teacher)

    def load(self, stored: str, only: pd.DataFrame | None) -> sets.Dataset:
        s = self.settings
        return sets.load(self.dataset, s.data_dir, s.out_dir, only, self.split)

    def options(self) -> dict[str, Any]:
        return {"teacher": Path(self.chosen) if Path(self.chosen).is_dir() else self.chosen}

    def summary(self, name: str, result: Result) -> str:
        counts = self.flatness().table.groupby(["part", "kept"]).size().to_string()
        if name == "flatness":
            return counts
        return metrics.summarise(result.table).round(3).to_string(na_rep="")

    @cached_property
    def chosen(self) -> str:
        """The teacher's name. To train, "auto" is Depth Anything V2 where that downloads."""
        if self.teacher_name != "auto":
            return self.teacher_name
        if self.mode == "train" and self.settings.budget != "smoke":
            try:
                teachers.DepthAnything()
                return teachers.DEPTH_ANYTHING
            except Unavailable:
                warnings.warn(f"no Depth Anything V2: using {teachers.PHANTOM}", stacklevel=2)
        return teachers.PHANTOM

    @cached_property
    def teacher(self) -> tuple[str, teachers.Teacher | None]:
        """Its name, and the teacher itself unless it is the shipped one and does not download."""
        try:
            return self.chosen, recipes.teacher(self.run("scores"))
        except Unavailable:
            if self.mode == "train" or self.chosen != teachers.PHANTOM:
                raise
            return self.chosen, None

    @cached_property
    def weights(self) -> dict[str, Path]:
        """Each student's file, trained now if need be."""
        return {name: self.run("scores").weights(file) for name, file in recipes.FILES.items()}

    def flatness(self) -> Result:
        """The roughness of each frame that the students learned from, and whether it was kept."""
        return (
            self.result("flatness") if self.mode == "train" else results.shipped("depth/flatness")
        )

    def benchmark(self, side: int = 128) -> tuple[pd.DataFrame, str]:
        """Five frames of each category: `category`, `image`, and the phantom's true `disparity`."""
        rows = depth_benchmark.read(self.settings.data_dir)
        if len(rows):
            images = [view.shrink(read_image(path), side) for path in rows["image"]]
            caption = "The paper's benchmark: Kvasir-Capsule (Smedsrud et al., CC BY 4.0)"
            return rows.assign(image=images).reset_index(drop=True), caption
        rows = depth_benchmark.listed()[["category"]]
        first = 3_000_000 + self.settings.seed  # past every scene of `scenes`
        views = [phantom.render(first + i, 0, side, kind) for i, kind in rows["category"].items()]
        true = [np.where(view.inside(each.image), 1 / each.depth, np.nan) for each in views]
        rows = rows.assign(image=[each.image for each in views], disparity=true)
        return rows, "Synthetic frames: the phantom"
