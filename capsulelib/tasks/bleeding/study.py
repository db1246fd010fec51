"""The bleeding task, as the chapters and `capsule train` use it."""

from pathlib import Path

import numpy as np
import pandas as pd

from capsulelib.data import view
from capsulelib.data.legend import Label
from capsulelib.errors import CapsuleError
from capsulelib.experiment.results import Result
from capsulelib.experiment.runner import Run, Runner
from capsulelib.experiment.settings import Settings
from capsulelib.models.networks import Network
from capsulelib.tasks.bleeding import auxiliary, examples, models, recipes, shipped, tables
from capsulelib.tasks.bleeding.batches import Dataset
from capsulelib.tasks.bleeding.examples import Example


class Study(Runner):
    """With `borrow`, training also draws auxiliary frames from Kvasir-Capsule and SEE-AI."""

    TASK, COMMAND, RESULT = "bleeding", "train", "{name}"
    NEED = "masks"
    RECIPES = recipes.RECIPES

    def __init__(
        self, settings: Settings, dataset: str = "auto", borrow: bool = True, label: Label = None
    ) -> None:
        super().__init__(settings, dataset)
        self.borrow, self.label = borrow, label

    def load(self, stored: str, only: pd.DataFrame | None) -> Dataset:
        own = super().load(stored, only)
        rendered = own.name == "phantom" and self.dataset in ("auto", "phantom")
        if rendered or not self.borrow:
            return Dataset(own.name, own.table, auxiliary.NONE)
        return Dataset(own.name, own.table, auxiliary.find(self.settings.data_dir, only))

    def shipped_start(self, run: Run, file: str) -> Path | None:
        """The model of all frames. On WCEBleedGen, which that has seen, the model of the fold."""
        if run.name == "multiscale" and run.data.name != "wcebleedgen":
            return shipped.MULTISCALE
        return run.among_assets(file) or run.among_assets(recipes.FILES[0])

    def files(self, run: Run) -> tuple[str, ...]:
        files = run.recipe.files
        return files if all(map(run.shipped, files)) else files[: run.data.folds]

    def summary(self, name: str, result: Result) -> str:
        shown = tables.scores(tables.figures({name: result}), self.seen).iloc[0]
        lines = [f"  {title}: {cell}" for title, cell in shown.items() if cell != tables.BLANK]
        if "unseen" not in set(result.table["view"]):
            lines.append("  This is no test on new patients.")
        return "\n".join([f"{name} on {result.record['data']}, with 95% intervals:", *lines])

    @property
    def seen(self) -> str:
        """What the view "seen" holds. The shipped weights have seen only WCEBleedGen's sources."""
        apart = self.mode == "evaluate" and self.data().name != "wcebleedgen"
        return "test frames" if apart else "seen sources"

    def path(self, name: str, fold: int | None) -> Path:
        """The weights of a row's model `fold`, trained now if need be. None is all frames."""
        if fold is not None and fold >= len(files := self.run(name).files):
            raise CapsuleError(f"{self.data().name} has {len(files)} fold(s), and no fold {fold}.")
        return self.run(name).weights(recipes.ALL if fold is None else recipes.FILES[fold])

    def model(self, name: str, fold: int | None) -> Network:
        if not (run := self.run(name)).recipe.train:
            return recipes.unlearned_model(run, fold)
        return models.load(self.path(name, fold))[0]

    def examples(self, n: int) -> tuple[list[Example], str]:
        """Bleeding frames to show, and a caption that names their data."""
        if self.dataset == "auto":
            return examples.at_hand(self.settings.data_dir, n, self.settings.seed)
        return examples.from_table(self.data().name, self.data().table, n)

    def mask(self, name: str, example: Example) -> np.ndarray:
        """The mask from the model that did not train on the example's fold."""
        model = self.model(name, example.fold)
        return view.at_frame_size(model.predict, model.side)(example.image) > 0
