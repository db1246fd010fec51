"""What the anomaly chapters share: results, in the mode that was asked for."""

from collections.abc import Sequence
from pathlib import Path

from capsulelib.experiment import ranks, results
from capsulelib.experiment.results import Result
from capsulelib.experiment.settings import Settings
from capsulelib.tasks.anomaly import sets, shipped
from capsulelib.tasks.anomaly.ours import SpotterRun
from capsulelib.tasks.anomaly.paper import PaperRun
from capsulelib.tasks.anomaly.run import Run
from capsulelib.tasks.anomaly.triage import ScreenRun

WEIGHTS = {
    "ensemble": shipped.ENSEMBLE,
    "spotter": shipped.DEFAULT.parent,
    "screen": shipped.SCREEN.parent,
}


class Study:
    """By `mode`: the stored results, the shipped weights on `dataset`, or models trained on it."""

    def __init__(
        self, settings: Settings, dataset: str = "auto", unlabelled: Sequence[str | Path] = ()
    ) -> None:
        self.settings, self.dataset, self.unlabelled = settings, str(dataset), tuple(unlabelled)
        self._sets: dict[str, sets.Dataset] = {}

    def run(self, model: str, stored: str = "kvasir-capsule") -> Run:
        """With `dataset` "auto", on the set `stored` if that is present, else on the phantom."""
        s, name = self.settings, self.dataset
        if name == "auto":
            name = stored if sets.present(stored, s.data_dir) else "phantom"
        if name not in self._sets:
            ranks.first_only(lambda: name == "phantom" and sets.load(name, s.data_dir, s.out_dir))
            self._sets[name] = sets.load(name, s.data_dir, s.out_dir)
        common = self._sets[name], s.out_dir, s.budget, s.seed, s.device
        if model == "ensemble":
            return PaperRun(*common, self.unlabelled)
        return {"spotter": SpotterRun, "screen": ScreenRun}[model](*common)

    def result(self, model: str, stored: str = "kvasir-capsule") -> Result:
        """`stored` names the data of the shipped result that is meant."""
        folder = shipped.FOLDER / stored / model
        if self.settings.mode == "stored":
            return results.load(folder / "scores")
        run = self.run(model, stored)
        if self.settings.mode == "train":
            return run.result()
        result = run.score(folder if any(folder.glob("*.safetensors")) else WEIGHTS[model])
        result.record["command"] = "the shipped weights, with mode=evaluate"
        result.save(run.folder / f"evaluate-{stored}")
        return result

    def galar(self) -> Result | None:
        """Table II's result, once the reader has made it: the latest in `out_dir`."""
        found = self.settings.out_dir.glob("anomaly/galar-*/ensemble*/scores.json")
        latest = max(found, key=lambda path: path.stat().st_mtime, default=None)
        return results.load(latest.with_suffix("")) if latest else None
