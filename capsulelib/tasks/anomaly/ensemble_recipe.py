"""How the paper's ensemble is trained and scored."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.metrics import roc_auc_score
from torch import Tensor, nn

from capsulelib.errors import CapsuleError, note
from capsulelib.experiment import ranks
from capsulelib.experiment.learner import SMOKE, Schedule, adam
from capsulelib.experiment.results import Result
from capsulelib.experiment.runner import Recipe, Run
from capsulelib.models import networks
from capsulelib.models.precision import half_precision
from capsulelib.tasks.anomaly import batches, ensemble, metrics
from capsulelib.tasks.anomaly.base_models import (
    SIDE,
    Autoencoder,
    BaseModel,
    Classifier,
    Encoder,
    SemiSupervised,
)
from capsulelib.tasks.anomaly.ensemble import BASE_MODELS, META_MODELS, Ensemble

BATCH = 16
# Passes over the training frames, and the most batches that they may come to.
EPOCHS = {
    "cpu": {"classifier": (6, 1100), "autoencoder": (3, 400), "semi": (3, 500)},
    "paper": dict.fromkeys(BASE_MODELS, (15, 10**9)),
}
CELLS = {"smoke": 1, "cpu": 3, "paper": 7}  # of 7: the side of the window that a decoder learns on
SEARCHES = {"smoke": 1, "cpu": 20, "paper": 100}
UNLABELLED = {"smoke": 8, "cpu": 5000, "paper": 500_000}
META_FRAMES = 4000  # at most, and half of each class: an SVM's time grows with their square
CHECKED = 320  # validation frames behind a learning curve
SETTINGS = [BATCH, EPOCHS, CELLS, SEARCHES, UNLABELLED, META_FRAMES, CHECKED]
FILES = tuple(path.name for path in ensemble.files(Path()))
SCORED = ["frame", "source", "label", "anomaly", "weight", "unseen"]  # columns of a result


def _train(run: Run, path: Path) -> None:
    if path.stem not in BASE_MODELS:
        loaded = _base_models(run)
        return ranks.first_only(lambda: _train_meta_models(run, loaded).save(run.folder))
    s = run.settings
    imagenet = Encoder(download=s.budget != "smoke" and not run.study.start)
    torch.manual_seed(s.seed)
    kind = {"autoencoder": Autoencoder, "semi": SemiSupervised}.get(path.stem)
    model = kind(CELLS[s.budget]) if kind else Classifier()
    saved: Any = getattr(model, "classifier", model)
    if s.budget != "smoke":
        saved.encoder.load_state_dict(imagenet.state_dict())
    facts = {"encoder": "random" if s.budget == "smoke" else "ImageNet"}
    run.save(saved, path, facts | _fit(run, path, model, saved), half=True)


def _fit(run: Run, path: Path, model: BaseModel, saved: nn.Module) -> dict[str, Any]:
    """Train a base model, and return the facts for its record. It keeps its best weights."""
    s, rows, extra = run.settings, run.data.part("training"), _unlabelled(run)
    supervised = not isinstance(model, Autoencoder)
    normal = pd.concat([rows.loc[~rows["anomaly"], ["image"]], extra]).assign(anomaly=False)
    sample = batches.by_class(rows) if supervised else batches.Sampler(normal)
    more = batches.Sampler(extra) if len(extra) and isinstance(model, SemiSupervised) else None
    checked, schedule = _sample(run, CHECKED, "validation"), _schedule(run, path.stem)

    def draw(n: int) -> list[Tensor]:
        drawn = sample(n)
        paths = [*drawn["image"], *(more(n)["image"] if more else ())]
        return [batches.as_printed(paths, SIDE), torch.tensor(drawn["anomaly"].to_numpy(np.int64))]

    def loss(frames: Tensor, anomaly: Tensor) -> Tensor:
        with half_precision(frames.device):
            return model.loss(frames, anomaly)

    def validate(candidate: nn.Module) -> float:
        found, true = _outputs(run, [candidate], checked)[:, 0], checked["anomaly"]
        return float(roc_auc_score(true, found)) if supervised else -float(found[~true].mean())

    learner = adam(model.to(s.device), loss, model.RATE, schedule)
    learner = run.tuned(replace(learner, patience=schedule.checks), path.name, saved)
    return asdict(schedule) | {"validation": learner.fit(draw, validate, schedule, path, s.seed)}


def _schedule(run: Run, name: str) -> Schedule:
    if run.settings.budget == "smoke":
        return SMOKE
    epochs, most = EPOCHS[run.settings.budget][name if name in BASE_MODELS else "classifier"]
    count = int(np.clip(epochs * len(run.data.part("training")) // BATCH, 100, most))
    return Schedule(count, BATCH, checks=max(4, count // 2000))


def _unlabelled(run: Run) -> pd.DataFrame:
    most = UNLABELLED[run.settings.budget]
    extract = partial(batches.extract, run.study.unlabelled, run.folder / "unlabelled", most, SIDE)
    ranks.first_only(extract)
    return extract()


Loaded = dict[str, tuple[nn.Module, dict[str, Any]]]  # each base model, with its record


def _base_models(run: Run) -> Loaded:
    paths = (run.weights(file) for file in FILES[:-1])
    return {path.stem: networks.load(path, Classifier, Autoencoder) for path in paths}


def _train_meta_models(run: Run, loaded: Loaded) -> Ensemble:
    """On validation frames: the networks are too sure of those that they trained on.

    `budget=paper` follows the paper, and takes a random subset of both kinds.
    """
    s, rows = run.settings, _sample(run, META_FRAMES, "validation")
    models, parts = [model for model, _ in loaded.values()], ["validation"]
    outputs = _outputs(run, models, rows)
    thresholds = [metrics.best_threshold(rows["anomaly"], column) for column in outputs.T]
    if s.budget == "paper":
        rows = _sample(run, META_FRAMES, *(parts := ["training", "validation"]))
        outputs = _outputs(run, models, rows)
    if len(rows) < (total := len(run.data.part(*parts))):
        note(f"The meta-models learn from {len(rows):,} of {total:,} {' and '.join(parts)} frames.")
    true, tries = rows["anomaly"].to_numpy(), SEARCHES[s.budget]
    found = {name: ensemble.search(name, outputs, true, tries, s.seed) for name in META_MODELS}
    record = run.record() | {
        "encoder": loaded["classifier"][1]["encoder"],
        "unlabelled_frames": len(list(run.folder.glob("unlabelled/*.png"))),
        "meta_frames": len(rows),
        "thresholds": dict(zip(loaded, thresholds, strict=True)),
        "batches": {name: each.get("batches", 0) for name, (_, each) in loaded.items()},
    }
    return Ensemble(models, found, record)


def _sample(run: Run, most: int, *parts: str) -> pd.DataFrame:
    rows = run.data.part(*parts).sample(frac=1, random_state=0)
    return rows.groupby("anomaly").head(most // 2)


def _outputs(run: Run, models: list[nn.Module], rows: pd.DataFrame) -> np.ndarray:
    return batches.apply(partial(ensemble.outputs, models, device=run.settings.device), rows, SIDE)


def _score(run: Run, whole: Ensemble) -> Result:
    """A column for each model, which says "anomaly" above 0."""
    rows, thresholds = run.data.test, whole.record["thresholds"]
    outputs = _outputs(run, whole.base_models, rows)
    raw = dict(zip(thresholds, outputs.T, strict=True))
    columns = {name: raw[name] - thresholds[name] for name in raw}
    # The paper's classifiers decide at a logit of 0. Our control has a tuned threshold.
    columns |= {
        "tuned": columns["classifier"],
        "classifier": raw["classifier"],
        "semi": raw["semi"],
    }
    columns |= {
        name: ensemble.decide(meta, outputs) - 0.5 for name, meta in whole.meta_models.items()
    }
    facts: dict[str, Any] = {
        "parameters": dict(zip(raw, map(networks.parameters, whole.base_models), strict=True)),
        "labels": run.data.table["label"].value_counts().to_dict(),
    }
    if tuple(raw) == BASE_MODELS:
        facts["region"] = _region(whole.meta_models["forest"], outputs)
    return Result(rows[SCORED].assign(**columns), whole.record | facts)


def _region(forest: Any, outputs: np.ndarray) -> dict[str, Any]:
    """Where the forest says "anomaly" in Fig. 5's plane. There, `semi` follows `classifier`."""
    cells = 48
    logits, errors = (np.linspace(x.min(), x.max(), cells) for x in outputs.T[:2])
    x, y = (axis.ravel() for axis in np.meshgrid(errors, logits))
    semi = np.interp(y, np.sort(outputs[:, 0]), np.sort(outputs[:, 2]))
    inside = (ensemble.decide(forest, np.c_[y, x, semi]) > 0.5).reshape(cells, cells)
    extent = [float(end) for axis in (errors, logits) for end in axis[[0, -1]]]
    return {"extent": extent, "rows": ["".join(np.where(row, "#", ".")) for row in inside]}


RECIPE = Recipe(
    lambda run: _score(run, ensemble.load(run.weights(FILES[-1]).parent)),
    _train,
    FILES,
    starts=FILES[:-1],
    settings=SETTINGS,
)


def extended(more: Mapping[str, type[BaseModel]], version: int = 1) -> Recipe:
    """The paper's three base models and `more`, by name, under a new forest and SVM.

    Each learns as long as the classifier does, and from the same batches. The three are those of
    the recipe "ensemble". Raise `version` to train again after a change to `forward` or `loss`.
    """
    taken = (*SCORED, *BASE_MODELS, *META_MODELS, "tuned")
    for name in more:
        if name in taken or not name.isidentifier():
            raise CapsuleError(f"A base model's name is one word, and none of {', '.join(taken)}.")

    def train(run: Run, path: Path) -> None:
        torch.manual_seed(run.settings.seed)
        model = more[path.stem]()
        run.save(model, path, _fit(run, path, model, model) if networks.parameters(model) else {})

    def score(run: Run) -> Result:
        added = {n: networks.load(run.weights(f"{n}.safetensors"), more[n]) for n in more}
        return _score(run, _train_meta_models(run, _base_models(run.of("ensemble")) | added))

    files = tuple(f"{name}.safetensors" for name in more)
    designs = {name: [repr(kind()), kind.RATE] for name, kind in more.items()}
    return Recipe(score, train, files, ("ensemble",), settings=designs, version=version)
