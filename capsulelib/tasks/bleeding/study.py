"""What the bleeding chapters share: results and models, in the mode that was asked for."""

import shlex
from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path

import numpy as np
from torch import nn

from capsulelib import engine
from capsulelib.data import view
from capsulelib.data.splits import FOLDS
from capsulelib.experiment import results
from capsulelib.experiment.results import Result
from capsulelib.experiment.settings import Settings
from capsulelib.tasks.bleeding import examples, models, scoring, sets, shipped, steps, unlearned
from capsulelib.tasks.bleeding.batches import Batches
from capsulelib.tasks.bleeding.examples import Example
from capsulelib.tasks.bleeding.experiment import UNLEARNED, Experiment


class Study:
    """By `mode`: the stored results, the shipped weights on `dataset`, or models trained on it."""

    def __init__(self, settings: Settings, dataset: str = "auto", borrow: bool = True) -> None:
        self.settings, self.mode = settings, settings.mode
        self.dataset, self.borrow = str(dataset), borrow

    @cached_property
    def experiment(self) -> Experiment:
        s = self.settings
        data = sets.load(self.dataset, s.data_dir, s.out_dir, self.borrow)
        return Experiment(data, s.out_dir, s.budget, s.seed, s.device)

    def has_weights(self, name: str) -> bool:
        """Whether a row can run without training: it ships, or the reader has trained it."""
        if self.mode == "train" or name in shipped.WITH_WEIGHTS + UNLEARNED:
            return True
        trained = any(self.settings.out_dir.glob(f"bleeding/*/{name}"))
        return trained and self.experiment.path(name, FOLDS - 1).exists()

    def path(self, name: str, fold: int) -> Path:
        """A model's weights, trained now if need be."""
        if self.mode != "train" and name in shipped.WITH_WEIGHTS:
            return shipped.folds(name)[fold]
        self.experiment.model(name, fold)
        return self.experiment.path(name, fold)

    def model(self, name: str, fold: int) -> nn.Module:
        if name == "colour-rule":  # needs no data
            return unlearned.ColourRule()
        return models.load(self.path(name, fold))[0]

    def result(self, name: str) -> Result:
        """A row of the table."""
        if self.mode == "stored":
            return results.load(shipped.FOLDER / name)
        if self.mode == "train" or name not in shipped.WITH_WEIGHTS:
            return self.experiment.result(name)
        device = self.settings.device
        five = [partial(models.predict, self.model(name, k), device=device) for k in range(FOLDS)]
        return self._score(name, five, results.load(shipped.FOLDER / name).record, "03_segmenter")

    def quantised(self, name: str) -> Result:
        """An automaton's row again, on the int8 engine."""
        if self.mode == "stored":
            return results.load(shipped.FOLDER / f"{name}-int8")
        paths = [self.path(name, fold) for fold in range(FOLDS)]
        five = [engine.predictor(engine.load(path)) for path in paths]
        return self._score(f"{name}-int8", five, {"sha256": results.sha256(paths)}, "06_engine")

    def steps(self) -> Result:
        """Every stopping policy, for model 0 of both automata."""
        if self.mode == "stored":
            return results.load(shipped.FOLDER / "steps")
        paths = [self.path(name, 0) for name in ("paper", "capsule")]
        paper, capsule = map(models.load_automaton, paths)
        data = self.experiment.dataset
        recording = steps.recording(self.settings.data_dir, data)
        record = {
            "recording": recording.name,
            "sha256": results.sha256(paths),
            "healthy_below": steps.choose_exit(capsule, Batches(data, 0)),
        }
        table = steps.measure(paper, capsule, recording)
        return self._keep("steps", Result(table, record), "05_steps")

    def examples(self, n: int) -> tuple[list[Example], str]:
        """Bleeding frames to show, and a caption that names their data."""
        if self.dataset == "auto":
            return examples.at_hand(self.settings.data_dir, n, self.settings.seed)
        data = self.experiment.dataset
        return examples.from_table(data.name, data.table, n)

    def mask(self, name: str, example: Example) -> np.ndarray:
        """What the model that did not train on the example's fold finds in it."""
        small = view.shrink(example.image)[None]
        logits = models.predict(self.model(name, example.fold), small)[0]
        return view.enlarge(logits, example.image) > 0

    def _score(
        self, name: str, five: Sequence[scoring.Predictor], record: dict, chapter: str
    ) -> Result:
        table = scoring.score(five, self.experiment.dataset.table)
        return self._keep(name, Result(table, record), chapter)

    def _keep(self, name: str, result: Result, chapter: str) -> Result:
        """Save a result beside the experiment's own, with how it was made."""
        data, s = self.experiment.dataset, self.settings
        given = {"mode": s.mode, "dataset": data.name, "budget": s.budget, "seed": s.seed}
        options = " ".join(f"-p {key} {shlex.quote(str(value))}" for key, value in given.items())
        result.record.update(data=data.name, data_digest=data.digest, budget=s.budget, seed=s.seed)
        result.record["command"] = f"papermill notebooks/{chapter}.ipynb out.ipynb {options}"
        result.save(self.experiment.folder / s.mode / name)
        return result
