"""What the anomaly experiments share: the data, the folder, and the record of a run."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, ClassVar

from torch import nn

from capsulelib.experiment import ranks, results
from capsulelib.experiment.learner import Schedule
from capsulelib.experiment.results import Result
from capsulelib.models import networks
from capsulelib.tasks.anomaly.sets import Dataset

KEPT = ["set", "frame", "source", "label", "anomaly", "weight", "unseen"]  # of a test row


@dataclass(frozen=True)
class Run:
    """Whatever is already in the run's folder is kept."""

    NAME: ClassVar[str]
    dataset: Dataset
    out_dir: Path
    budget: str = "cpu"
    seed: int = 0
    device: str = "cpu"

    @property
    def folder(self) -> Path:
        """Named after all that decides a result, so that no two experiments mix."""
        name = f"{self.dataset.name}-{self.dataset.digest}-{self.budget}-seed{self.seed}"
        return self.out_dir / "anomaly" / name / self.NAME

    def result(self) -> Result:
        """The test rows' scores, after any training that they need."""
        if not results.exists(stem := self.folder / "scores"):
            self.train()
            ranks.first_only(lambda: self.score(self.folder).save(stem))
        return results.load(stem)

    def train(self) -> None:
        raise NotImplementedError

    def score(self, folder: Path) -> Result:
        """The test rows, by the weights in `folder`: this run's, or the shipped ones."""
        raise NotImplementedError

    def record(self, schedule: Schedule | None = None) -> dict[str, Any]:
        given = {"dataset": self.dataset.name, "budget": self.budget, "seed": self.seed}
        command = results.command(f"train-anomaly {self.NAME}", given)
        record = {"data": self.dataset.name, "data_digest": self.dataset.digest}
        record |= {"budget": self.budget, "seed": self.seed, "command": command}  # type: ignore[dict-item]
        return record | (asdict(schedule) if schedule else {})

    def once(self, name: str, train: Callable[[Path], tuple[nn.Module, dict[str, Any]]]) -> Path:
        """The weights of a network that `train` makes, with its record, unless it did before."""
        if not (path := self.folder / f"{name}.safetensors").exists():
            model, record = train(path)
            ranks.first_only(lambda: networks.save(model, path, record, half=True))
        return path
