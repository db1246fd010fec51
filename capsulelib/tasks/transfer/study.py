"""The transfer task, as its chapters and `capsule train-transfer` use it."""

import pandas as pd

from capsulelib.experiment.results import Result
from capsulelib.experiment.runner import Recipe, Run, Runner
from capsulelib.tasks.transfer import automaton, metrics, scoring, sets, student, teacher


class Study(Runner):
    """`stored` names the sets that a model trains on: "all", "see-ai" or "kvasir-capsule"."""

    TASK, COMMAND = "transfer", "train-transfer"
    RECIPES = {
        "dino": Recipe(scoring.detector, teacher.train, (teacher.FILE,), starts=(teacher.FILE,)),
        "mobilenet": Recipe(
            scoring.detector,
            student.train,
            (student.FILE, student.GRAPH),
            ("dino",),
            (student.FILE,),
        ),
        "teacher": Recipe(scoring.detector, needs=("dino", "mobilenet")),
        "distilled": Recipe(
            scoring.distilled, automaton.train, (automaton.FILE,), ("dino",), (automaton.FILE,)
        ),
        "colour-rule": Recipe(scoring.colour_rule),
    }

    def load(self, stored: str, only: pd.DataFrame | None) -> sets.Dataset:
        s, name = self.settings, self.dataset
        if name == "auto":
            name = stored if sets.present(s.data_dir) else "phantom"
        return sets.load(name, s.data_dir, s.out_dir, only, self.split)

    def run(self, model: str, stored: str = "") -> Run:
        named = self.dataset if self.dataset in sets.SETS else "all"
        return super().run(model, stored or named)

    def summary(self, name: str, result: Result) -> str:
        figures = metrics.summarise(result.table).round(3).to_string(na_rep="")
        return f"{name}, dataset {result.record['data']}\n{figures}"
