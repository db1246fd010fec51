"""What the depth chapter shows: results and models, in the mode that was asked for."""

from functools import cached_property
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd

from capsulelib.data import depth_benchmark, phantom, view
from capsulelib.data.images import read_image
from capsulelib.experiment import results
from capsulelib.experiment.results import Result
from capsulelib.experiment.settings import Settings
from capsulelib.models import networks
from capsulelib.models.pretrained import Dino, Unavailable
from capsulelib.tasks.depth import scoring, sets, shipped, teachers
from capsulelib.tasks.depth.experiment import Experiment

STUDENTS = ("paper", "capsule")
TEST_SCENES = {"smoke": 3, "cpu": 150, "paper": 600}


class Study:
    """By `mode`: the stored results, the shipped weights on `dataset`, or models trained on it."""

    def __init__(self, settings: Settings, dataset: str = "auto", teacher: str = "auto") -> None:
        self.settings, self.dataset, self.teacher_name = settings, str(dataset), str(teacher)

    @cached_property
    def experiment(self) -> Experiment:
        s = self.settings
        data, frames = sets.load(self.dataset, s.data_dir, s.out_dir)
        return Experiment(data, frames, s.out_dir, self.teacher_name, s.budget, s.seed, s.device)

    @cached_property
    def students(self) -> dict[str, Path]:
        if self.settings.mode == "train":
            return {name: self.experiment.path(name) for name in STUDENTS}
        return {name: shipped.FOLDER / f"{name}.safetensors" for name in STUDENTS}

    @cached_property
    def teacher(self) -> tuple[str, teachers.Teacher | None]:
        """Its name, and the teacher itself unless its weights cannot be had."""
        if self.settings.mode == "train":
            return self.experiment.chosen, self.experiment.teacher
        if self.teacher_name not in ("auto", teachers.PHANTOM):
            return self.teacher_name, teachers.DepthAnything(
                self.teacher_name, self.settings.device
            )
        head, _ = networks.load(shipped.FOLDER / "teacher.safetensors", teachers.DepthHead)
        try:
            dino = Dino(device=self.settings.device)
        except Unavailable:
            return teachers.PHANTOM, None
        return teachers.PHANTOM, teachers.PhantomTeacher(dino, head)

    def flatness(self) -> Result:
        """Each labelled frame's roughness, and whether the filter kept it."""
        if self.settings.mode != "train":
            return results.load(shipped.FOLDER / "flatness")
        result = Result(self.experiment.filtered.drop(columns="image"), self.experiment.record())
        result.save(self.experiment.folder / "flatness")
        return result

    def scores(self) -> Result:
        s = self.settings
        if s.mode == "stored":
            return results.load(shipped.FOLDER / "scores")
        (name, teacher), experiment = self.teacher, self.experiment
        stem = experiment.folder / "scores" if s.mode == "train" else s.out_dir / "depth" / "scores"
        if s.mode == "train" and results.exists(stem):
            return results.load(stem)
        unseen = experiment.frames.query("part == 'unseen'")
        cases = chain(
            scoring.phantom_cases(range(TEST_SCENES[s.budget])),
            scoring.simcol3d_cases(s.data_dir),
            scoring.teacher_cases(unseen[: 2 if s.budget == "smoke" else None], teacher)
            if teacher
            else (),
        )
        table = scoring.score(scoring.predictors(self.students, teacher), cases)
        record = experiment.record() if s.mode == "train" else {"data": experiment.data}
        record |= {"teacher": name, "sha256": results.sha256(self.students.values())}
        result = Result(table, record)
        result.save(stem)
        return result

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
