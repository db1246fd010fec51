"""The paper's system, trained and scored on one data set."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from capsulelib.experiment import ranks, results
from capsulelib.experiment.learner import SMOKE, Schedule, adam
from capsulelib.experiment.results import Result
from capsulelib.models import networks
from capsulelib.models.precision import half_precision
from capsulelib.models.pretrained import Unavailable
from capsulelib.tasks.anomaly import batches, ensemble, metrics, pretraining
from capsulelib.tasks.anomaly.base_models import SIDE, Autoencoder, Classifier, Decoder, Encoder
from capsulelib.tasks.anomaly.ensemble import JUDGES, MEMBERS
from capsulelib.tasks.anomaly.run import KEPT, Run

BATCH = 16
# Passes over the training frames, and the most batches that they may come to.
EPOCHS = {
    "cpu": {
        "encoder": (16, 2600),
        "classifier": (6, 1100),
        "autoencoder": (3, 400),
        "semi": (3, 500),
    },
    "paper": dict.fromkeys(("encoder", *MEMBERS), (15, 10**9)) | {"encoder": (100, 100_000)},
}
CELLS = {"smoke": 1, "cpu": 3, "paper": 7}  # of 7: the side of the window that a decoder learns on
SEARCHES = {"smoke": 1, "cpu": 20, "paper": 100}
UNLABELLED = {"smoke": 8, "cpu": 5000, "paper": 500_000}
CHECKED = 320  # validation frames behind a learning curve


@dataclass(frozen=True)
class PaperRun(Run):
    NAME = "ensemble"
    unlabelled: tuple[str | Path, ...] = ()  # folders and videos

    @property
    def folder(self) -> Path:
        inputs = [str(Path(input).resolve()) for input in self.unlabelled]
        name = f"{self.NAME}-{results.digest(repr(inputs), [])}" if inputs else self.NAME
        return super().folder.with_name(name)

    def train(self) -> None:
        for name in MEMBERS:
            self.once(name, partial(self._train_member, name))
        if not ensemble.files(self.folder)[-1].exists():
            ranks.first_only(self._train_judges)

    def score(self, folder: Path) -> Result:
        whole, rows = ensemble.load(folder), self.dataset.test
        outputs = self._outputs(whole.members, rows)
        cuts = whole.record["cuts"]
        table = rows[KEPT].assign(
            classifier=outputs[:, 0],
            tuned=outputs[:, 0] - cuts["classifier"],
            autoencoder=outputs[:, 1] - cuts["autoencoder"],
            semi=outputs[:, 2],
            **{name: ensemble.decide(whole.judges[name], outputs) - 0.5 for name in JUDGES},
        )
        sizes = dict(zip(MEMBERS, map(networks.parameters, whole.members), strict=True))
        facts = {"parameters": sizes, "sha256": results.sha256(ensemble.files(folder))}
        counts = self.dataset.table["label"].value_counts().to_dict()
        facts |= {"labels": counts, "region": _region(whole.judges["forest"], outputs)}
        return Result(table, whole.record | self.record() | facts)

    def _schedule(self, name: str) -> Schedule:
        if self.budget == "smoke":
            return SMOKE
        epochs, most = EPOCHS[self.budget][name]
        count = int(np.clip(epochs * len(self.dataset.part("training")) // BATCH, 100, most))
        return Schedule(count, BATCH, checks=max(4, count // 2000))

    @cached_property
    def _start(self) -> tuple[Encoder, str]:
        """ImageNet's weights where they download; else an encoder that learned from DINOv2."""
        if self.budget != "smoke" and not (self.folder / "encoder.safetensors").exists():
            try:
                return Encoder(download=True), "ImageNet"
            except Unavailable:
                pass

        def distil(path: Path) -> tuple[nn.Module, dict[str, Any]]:
            schedule, rows = self._schedule("encoder"), self.dataset.part("training")
            download = self.budget != "smoke"
            encoder = pretraining.distil(rows, schedule, path, download, self.seed, self.device)
            return encoder, self.record(schedule)

        return networks.load(self.once("encoder", distil), Encoder)[0], "distilled DINOv2-small"

    @cached_property
    def _unlabelled(self) -> pd.DataFrame:
        folder, most = self.folder / "unlabelled", UNLABELLED[self.budget]
        ranks.first_only(lambda: batches.extract(self.unlabelled, folder, most, SIDE))
        return batches.extract(self.unlabelled, folder, most, SIDE)

    def _train_member(self, name: str, path: Path) -> tuple[nn.Module, dict[str, Any]]:
        (encoder, origin), schedule, cells = self._start, self._schedule(name), CELLS[self.budget]
        rows, extra = self.dataset.part("training"), self._unlabelled
        torch.manual_seed(self.seed)
        model = Autoencoder() if name == "autoencoder" else Classifier(1024 * (name != "semi"))
        model.encoder.load_state_dict(encoder.state_dict())
        # The semi-supervised network's decoder only shapes its training, and is not kept.
        decoder = {"autoencoder": getattr(model, "decoder", None), "semi": Decoder()}.get(name)
        parts = nn.ModuleDict({"model": model} | ({"decoder": decoder} if name == "semi" else {}))  # type: ignore[arg-type]
        labelled = batches.by_class(rows)
        unlabelled = batches.Sampler(extra) if len(extra) and name == "semi" else None
        plain = batches.Sampler(pd.concat([rows.loc[~rows["anomaly"], ["image"]], extra]))

        def draw(n: int) -> list[Tensor]:
            drawn = plain(n).assign(anomaly=False) if name == "autoencoder" else labelled(n)
            paths = [*drawn["image"], *(unlabelled(n)["image"] if unlabelled else ())]
            classes = torch.tensor(drawn["anomaly"].to_numpy(np.int64))
            return [x.to(self.device) for x in (batches.as_printed(paths, SIDE), classes)]

        def loss(frames: Tensor, classes: Tensor) -> Tensor:
            with half_precision(frames.device):
                code = model.encoder(frames)
                terms = [decoder.error(code, frames, cells).mean()] if decoder else []
                if isinstance(model, Classifier):
                    terms.append(F.cross_entropy(model.logits(code[: len(classes)]), classes))
            return torch.stack(terms).sum()

        learner = adam(
            parts.to(self.device), loss, 1e-3 if name == "autoencoder" else 5e-4, schedule
        )
        learner = replace(learner, patience=schedule.checks)  # runs to the end, and keeps the best
        curve = learner.fit(draw, self._validator(name), schedule, path, self.seed)
        return model, self.record(schedule) | {"encoder": origin, "validation": curve}

    def _validator(self, name: str) -> Callable[[nn.Module], float]:
        rows = self._validation(CHECKED)

        def validate(parts: Any) -> float:
            found = self._outputs([parts["model"]], rows)[:, 0]
            if name == "autoencoder":
                return -float(found[~rows["anomaly"]].mean())
            return metrics.area(rows["anomaly"], found)

        return validate

    def _train_judges(self) -> None:
        """On validation frames: the networks are too sure of those that they trained on."""
        rows = self._validation(ensemble.MOST)
        loaded = [
            networks.load(p, Classifier, Autoencoder) for p in ensemble.files(self.folder)[:3]
        ]
        outputs, true = self._outputs([model for model, _ in loaded], rows), rows["anomaly"]
        tries = SEARCHES[self.budget]
        judges = {n: ensemble.search(n, outputs, true.to_numpy(), tries, self.seed) for n in JUDGES}
        record = self.record() | {
            "encoder": loaded[0][1]["encoder"],
            "unlabelled_frames": len(list(self.folder.glob("unlabelled/*.png"))),
            "cuts": {name: metrics.best_cut(true, outputs[:, i]) for i, name in enumerate(MEMBERS)},
            "batches": {
                name: one["batches"] for name, (_, one) in zip(MEMBERS, loaded, strict=True)
            },
        }
        ensemble.save_judges(self.folder, judges, record)

    def _validation(self, most: int) -> pd.DataFrame:
        rows = self.dataset.part("validation").sample(frac=1, random_state=0)
        return rows.groupby("anomaly").head(most // 2)

    def _outputs(self, members: list[nn.Module], rows: pd.DataFrame) -> np.ndarray:
        return batches.apply(partial(ensemble.outputs, members, device=self.device), rows, SIDE)


def _region(forest: Any, outputs: np.ndarray, cells: int = 48) -> dict[str, Any]:
    """Where the forest says "anomaly" in Fig. 5's plane. There, `semi` follows `classifier`."""
    logits, errors = (np.linspace(x.min(), x.max(), cells) for x in outputs.T[:2])
    x, y = (axis.ravel() for axis in np.meshgrid(errors, logits))
    semi = np.interp(y, np.sort(outputs[:, 0]), np.sort(outputs[:, 2]))
    inside = (ensemble.decide(forest, np.c_[y, x, semi]) > 0.5).reshape(cells, cells)
    extent = [float(end) for axis in (errors, logits) for end in axis[[0, -1]]]
    return {"extent": extent, "rows": ["".join(np.where(row, "#", ".")) for row in inside]}
