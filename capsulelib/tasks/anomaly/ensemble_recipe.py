"""How the paper's ensemble is trained and scored."""

from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from capsulelib.data.images import read_image
from capsulelib.experiment import ranks
from capsulelib.experiment.learner import SMOKE, Schedule, adam
from capsulelib.experiment.results import Result
from capsulelib.experiment.runner import Recipe, Run
from capsulelib.models import networks
from capsulelib.models.precision import half_precision
from capsulelib.pipeline.conformal import Neighbours
from capsulelib.tasks.anomaly import batches, ensemble, metrics, sets
from capsulelib.tasks.anomaly.base_models import SIDE, Autoencoder, Classifier, Decoder, Encoder
from capsulelib.tasks.anomaly.ensemble import BASE_MODELS, META_MODELS
from capsulelib.tasks.anomaly.sets import KEPT

BATCH = 16
# Passes over the training frames, and the most batches that they may come to.
EPOCHS = {
    "cpu": {"classifier": (6, 1100), "autoencoder": (3, 400), "semi": (3, 500)},
    "paper": dict.fromkeys(BASE_MODELS, (15, 10**9)),
}
CELLS = {"smoke": 1, "cpu": 3, "paper": 7}  # of 7: the side of the window that a decoder learns on
SEARCHES = {"smoke": 1, "cpu": 20, "paper": 100}
UNLABELLED = {"smoke": 8, "cpu": 5000, "paper": 500_000}
CHECKED = 320  # validation frames behind a learning curve
FILES = tuple(path.name for path in ensemble.files(Path()))


def _train(run: Run, path: Path) -> None:
    if path.stem in BASE_MODELS:
        return _train_base_model(run, path)
    loaded = [networks.load(run.weights(file), Classifier, Autoencoder) for file in FILES[:-1]]
    ranks.first_only(lambda: _train_meta_models(run, loaded))


def _schedule(run: Run, name: str) -> Schedule:
    if run.settings.budget == "smoke":
        return SMOKE
    epochs, most = EPOCHS[run.settings.budget][name]
    count = int(np.clip(epochs * len(run.data.part("training")) // BATCH, 100, most))
    return Schedule(count, BATCH, checks=max(4, count // 2000))


def _unlabelled(run: Run) -> pd.DataFrame:
    most = UNLABELLED[run.settings.budget]
    extract = partial(batches.extract, run.study.unlabelled, run.folder / "unlabelled", most, SIDE)
    ranks.first_only(extract)
    return extract()


def _train_base_model(run: Run, path: Path) -> None:
    s, name, rows, extra = run.settings, path.stem, run.data.part("training"), _unlabelled(run)
    encoder, schedule = Encoder(s.budget != "smoke" and not run.study.start), _schedule(run, name)
    torch.manual_seed(s.seed)
    model = Autoencoder() if name == "autoencoder" else Classifier(1024 * (name != "semi"))
    if s.budget != "smoke":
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
        return [batches.as_printed(paths, SIDE), torch.tensor(drawn["anomaly"].to_numpy(np.int64))]

    def loss(frames: Tensor, classes: Tensor) -> Tensor:
        with half_precision(frames.device):
            code = model.encoder(frames)
            terms = [decoder.error(code, frames, CELLS[s.budget]).mean()] if decoder else []
            if isinstance(model, Classifier):
                terms.append(F.cross_entropy(model.logits(code[: len(classes)]), classes))
        return torch.stack(terms).sum()

    checked = _sample(run, CHECKED, "validation")

    def validate(candidate: Any) -> float:
        found = _outputs(run, [candidate["model"]], checked)[:, 0]
        if name == "autoencoder":
            return -float(found[~checked["anomaly"]].mean())
        return metrics.auroc(checked["anomaly"], found)

    learner = adam(parts.to(s.device), loss, 1e-3 if name == "autoencoder" else 5e-4, schedule)
    learner = replace(learner, patience=schedule.checks)  # runs to the end, and keeps the best
    curve = run.tuned(learner, path.name, model).fit(draw, validate, schedule, path, s.seed)
    origin = "random" if s.budget == "smoke" else "ImageNet"
    run.save(model, path, asdict(schedule) | {"encoder": origin, "validation": curve}, half=True)


def _train_meta_models(run: Run, loaded: list[tuple[Any, dict[str, Any]]]) -> None:
    """On validation frames: the networks are too sure of those that they trained on.

    `budget=paper` follows the paper, and takes a random subset of both kinds.
    """
    s, rows = run.settings, _sample(run, ensemble.MOST, "validation")
    outputs, true = _outputs(run, [model for model, _ in loaded], rows), rows["anomaly"]
    tries = SEARCHES[s.budget]
    thresholds = [metrics.best_threshold(true, column) for column in outputs.T]
    if s.budget == "paper":
        rows = _sample(run, ensemble.MOST, "training", "validation")
        outputs, true = _outputs(run, [model for model, _ in loaded], rows), rows["anomaly"]
    found = {n: ensemble.search(n, outputs, true.to_numpy(), tries, s.seed) for n in META_MODELS}
    record = run.record() | {
        "encoder": loaded[0][1]["encoder"],
        "unlabelled_frames": len(list(run.folder.glob("unlabelled/*.png"))),
        "thresholds": dict(zip(BASE_MODELS, thresholds, strict=True)),
        "batches": {n: one["batches"] for n, (_, one) in zip(BASE_MODELS, loaded, strict=True)},
    }
    ensemble.save_meta_models(run.folder, found, record)


def _sample(run: Run, most: int, *parts: str) -> pd.DataFrame:
    rows = run.data.part(*parts).sample(frac=1, random_state=0)
    return rows.groupby("anomaly").head(most // 2)


def _outputs(run: Run, models: list[nn.Module], rows: pd.DataFrame) -> np.ndarray:
    return batches.apply(partial(ensemble.outputs, models, device=run.settings.device), rows, SIDE)


def _score_elsewhere(run: Run) -> Result:
    """On the unseen test sources of the other hospital."""
    s, other = run.settings, "kvasir-capsule" if run.data.name == "see-ai" else "see-ai"
    rows = sets.load("phantom" if run.data.name == "phantom" else other, s.data_dir, s.out_dir).test
    rows, is_new = rows[rows["unseen"]], Neighbours().is_new
    found = _score(run.of("ensemble"), rows)
    normal = rows.loc[~rows["anomaly"], "image"]
    distinct = normal.map(lambda path: is_new(read_image(path))).reindex(
        rows.index, fill_value=False
    )
    return Result(found.table.assign(distinct=distinct), found.record)


def _score(run: Run, rows: pd.DataFrame | None = None) -> Result:
    whole, rows = (
        ensemble.load(run.weights(FILES[-1]).parent),
        run.data.test if rows is None else rows,
    )
    outputs = _outputs(run, whole.base_models, rows)
    thresholds = whole.record["thresholds"]
    table = rows[KEPT].assign(
        classifier=outputs[:, 0],
        tuned=outputs[:, 0] - thresholds["classifier"],
        autoencoder=outputs[:, 1] - thresholds["autoencoder"],
        semi=outputs[:, 2],
        **{name: ensemble.decide(whole.meta_models[name], outputs) - 0.5 for name in META_MODELS},
    )
    facts = {
        "parameters": dict(
            zip(BASE_MODELS, map(networks.parameters, whole.base_models), strict=True)
        ),
        "labels": run.data.table["label"].value_counts().to_dict(),
        "region": _region(whole.meta_models["forest"], outputs),
    }
    return Result(table, whole.record | facts)


def _region(forest: Any, outputs: np.ndarray, cells: int = 48) -> dict[str, Any]:
    """Where the forest says "anomaly" in Fig. 5's plane. There, `semi` follows `classifier`."""
    logits, errors = (np.linspace(x.min(), x.max(), cells) for x in outputs.T[:2])
    x, y = (axis.ravel() for axis in np.meshgrid(errors, logits))
    semi = np.interp(y, np.sort(outputs[:, 0]), np.sort(outputs[:, 2]))
    inside = (ensemble.decide(forest, np.c_[y, x, semi]) > 0.5).reshape(cells, cells)
    extent = [float(end) for axis in (errors, logits) for end in axis[[0, -1]]]
    return {"extent": extent, "rows": ["".join(np.where(row, "#", ".")) for row in inside]}


RECIPE = Recipe(_score, _train, FILES, starts=FILES[:-1])
ELSEWHERE = Recipe(_score_elsewhere, needs=("ensemble",))
