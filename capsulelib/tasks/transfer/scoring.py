"""Each model on the test frames. A `score` over 0 is an alarm."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from capsulelib import engine
from capsulelib.data import view
from capsulelib.data.images import read_image, read_mask
from capsulelib.experiment.results import Result
from capsulelib.experiment.runner import Run
from capsulelib.models import detectors, findings, networks
from capsulelib.models.detectors import DinoHead, MobileNet
from capsulelib.models.findings import ANOMALY, CLASSES, LESIONS, UNUSABLE
from capsulelib.models.nca import weights
from capsulelib.pipeline.conformal import Neighbours
from capsulelib.tasks.transfer import automaton, frames, student, teacher
from capsulelib.tasks.transfer.sets import SIDES

KEPT = ["set", "frame", "source", "label", "anomaly"]


def detector(run: Run) -> Result:
    """Of "dino", "mobilenet", or "teacher", which is their mean."""
    device, test = run.settings.device, run.data.part("test")
    test = test[test["set"] != "wcebleedgen"].reset_index(drop=True)  # it is only for masks
    head, record = networks.load(run.of("dino").weights(teacher.FILE), DinoHead)
    if run.name != "dino":
        network, record = networks.load(run.of("mobilenet").weights(student.FILE), MobileNet)
    parts = []
    for _, rows in tqdm(test.groupby("source", sort=False), "Scoring", delay=5, leave=False):
        pixels, maps = frames.pixels(rows, student.SIDE), []
        if run.name != "mobilenet":
            maps.append(teacher.maps(head.to(device), frames.features(run, rows)).numpy())
        if run.name != "dino":
            maps.append(student.predict(network, pixels, device)[1])
        parts.append(_table(rows, pixels, *detectors.averaged(maps), run.data.boxes))
    return Result(pd.concat(parts, ignore_index=True), {} if run.name == "teacher" else record)


def _table(
    rows: pd.DataFrame,
    pixels: np.ndarray,
    logits: np.ndarray,
    maps: np.ndarray,
    boxes: pd.DataFrame,
) -> pd.DataFrame:
    table = rows[KEPT].assign(distinct=_distinct(rows, pixels), score=logits[:, ANOMALY].round(3))
    table[list(CLASSES)], table["usable"] = logits[:, LESIONS].round(2), logits[:, UNUSABLE] < 0
    true = rows.reset_index(drop=True).reset_index().merge(boxes[["frame", *SIDES]])
    drawn = np.reshape([findings.box(logits[i], maps[i]) for i in true["index"]], (-1, 2, 2))

    def in_box(x: Any, y: Any) -> pd.Series:
        inside = (true["left"] <= x) & (x <= true["right"])
        inside &= (true["top"] <= y) & (y <= true["bottom"])
        return table["frame"].map(inside.groupby(true["frame"]).any().astype(float))

    return table.assign(in_box=in_box(*drawn.mean(1).T), middle_in_box=in_box(0.5, 0.5))


def _distinct(rows: pd.DataFrame, pixels: np.ndarray) -> list[bool]:
    """The normal frames that `capsule calibrate` would count."""
    is_new = Neighbours().is_new
    return [not sick and is_new(x) for sick, x in zip(rows["anomaly"], pixels, strict=True)]


def distilled(run: Run) -> Result:
    """On the int8 engine, as `capsule segment` and the chip run it."""
    model = engine.load(path := run.weights(automaton.FILE))
    facts = weights.load(path).record | {"bytes": len(model.blob)}
    return Result(mask_table(run, engine.predictor(model)), facts)


def colour_rule(run: Run) -> Result:
    """Blood is where red is over 2.4 times green, and over 40."""

    def rule(pixels: np.ndarray) -> np.ndarray:
        red, green = pixels[..., 0], pixels[..., 1]
        return np.minimum(np.log((red + 1e-3) / (2.4 * green + 1e-3)), np.log((red + 1e-3) / 40))

    return Result(mask_table(run, rule), {})


def mask_table(run: Run, predict: Callable[[np.ndarray], np.ndarray]) -> pd.DataFrame:
    """The bleeding and the normal frames. Masks are scored at the frame's own size."""
    test, parts = run.data.part("test"), []
    test = test[(test["blood"] == 1) | ~test["anomaly"]]
    for _, rows in tqdm(test.groupby("source", sort=False), "Scoring", delay=5, leave=False):
        pixels = frames.pixels(rows, automaton.SIZE)
        figures = [_compare(*pair) for pair in zip(rows.itertuples(), predict(pixels), strict=True)]
        table = rows[KEPT].assign(distinct=_distinct(rows, pixels))
        parts.append(table.join(pd.DataFrame(figures, rows.index)))
    return pd.concat(parts, ignore_index=True)


def _compare(row: Any, logits: np.ndarray) -> dict[str, float]:
    large = view.enlarge(logits, read_image(row.image))
    mask, dice = large > 0, np.nan
    if row.mask:
        truth = read_mask(row.mask)
        dice = 2 * (mask & truth).sum() / (mask.sum() + truth.sum()) if truth.any() else np.nan
    return {"score": float(engine.alarm_logits(large[None])[0]), "area": mask.mean(), "dice": dice}
