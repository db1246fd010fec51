"""Score any models, ours and other tools', on the same frames: `capsule evaluate`."""

from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import pandas as pd

from capsulelib.data import paths
from capsulelib.data.masks import Label
from capsulelib.errors import note
from capsulelib.evaluation import report, rows, scoring, sets, summary
from capsulelib.evaluation.rows import Given

__all__ = ["Evaluation", "Given", "evaluate"]


class Evaluation(NamedTuple):
    table: pd.DataFrame  # a row a model
    frames: pd.DataFrame  # a row a model and frame


def evaluate(
    dataset: str | Path,
    models: Mapping[str, Any] | None = None,
    out: str | Path | None = None,
    *,
    label: Label = None,
    normal: str = "",
    split: str | Path | None = None,
    part: str | None = None,
    thresholds: Mapping[str, float] | None = None,
    data_dir: str | Path | None = None,
    device: str = "cpu",
) -> Evaluation:
    """Score `models`, by default the shipped ones. With `out`, also write the tables and plots.

    A model is a shipped one's name; the path of weights, of masks or of a CSV file of scores; a
    function from a uint8 RGB frame to its mask or score; or those answers by the frame's name.
    The name "shipped" stands for all shipped models that fit the data.
    """
    data, out = paths.data_dir(data_dir), None if out is None else Path(out)
    given = {name: Given.of(model) for name, model in (models or {"shipped": "shipped"}).items()}
    if out:
        report.check(out, [dataset, *(each.value for each in given.values())])
    with TemporaryDirectory() as rendered:
        name, frames = sets.tested(str(dataset), data, Path(rendered), label, normal, split, part)
        context = rows.Context(name, frames, label, device, thresholds or {})
        opened = rows.open_all(given, context)
        scored = scoring.score(opened, frames)
        table = summary.table(scored).assign(trained_on=scoring.trained_on(opened, frames, data))
        if frames["source"].nunique() < 2:
            note("There are no intervals: no sub-folder or groups.csv tells the patients apart.")
        if out:
            report.write(out, name, table, scored, opened, frames)
    return Evaluation(table, scored)
