"""capsule evaluate: any models on the same frames, as one table."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

from capsulelib import commands
from capsulelib.errors import CapsuleError

DATASET = "a public set's name, a labelled folder, or a CSV table of frames"


def register(subparsers: Any) -> None:
    add = commands.command(subparsers, evaluate)
    add("dataset", metavar="DATASET", help=DATASET)
    add("--out", type=Path, required=True, metavar="DIR")
    add("--overwrite", action="store_true", help="replace another run's results in DIR")
    many = {"action": "extend", "nargs": "+", "default": []}
    add("--models", **many, metavar="NAME", help="shipped ones, or `shipped` for all that fit")
    add("--weights", **many, metavar="[NAME=]FILE", help="yours; or the folder of a trained model")
    add("--masks", **many, metavar="NAME=DIR", help="another tool's masks or label files")
    add("--scores", **many, metavar="NAME=FILE.csv", help="with the columns frame and score")
    add("--threshold", **many, metavar="NAME=VALUE", help="default: 0.5, or a logit of 0")
    add("--predicted", **many, metavar="NAME=LABEL", help="a row's lesion, if not as the truth's")
    add("--split", type=Path, metavar="FILE.csv", help="your own; see `capsule data split`")
    parts = ("test", "validation", "training", "all")
    add("--part", choices=parts, help="default: the test, if the data has one")
    reading(add)
    add("--device", default="cpu", help="cpu (default) or cuda")


def reading(add: commands.Add) -> None:
    add("--label", help="the lesion among the labels: blood, 2, 1,3 or '#ff0000'")
    add("--normal", default="", metavar="CLASSES", help="default: normal,healthy")
    add("--data-dir", help="default: CAPSULE_DATA, else your cache folder")


def evaluate(a: argparse.Namespace) -> int:
    """score shipped models, weights and other tools' predictions on the same frames"""
    from capsulelib.evaluation import evaluate, rows

    kinds = {rows.WEIGHTS: a.models + a.weights, rows.MASKS: a.masks, rows.SCORES: a.scores}
    options = ("label", "normal", "split", "part", "data_dir", "device", "overwrite")
    table, _ = evaluate(
        a.dataset,
        rows.named((kind, text) for kind, texts in kinds.items() for text in texts),
        a.out,
        thresholds=_by_row(a.threshold, float, "--threshold is NAME=NUMBER"),
        predicted=_by_row(a.predicted, str, "--predicted is NAME=LABEL"),
        **{name: getattr(a, name) for name in options},
    )
    shown = "dice iou false_alarms dice_by_source auroc balanced recall difference".split()
    print(table.filter(shown).round(3).rename_axis(None).to_string(na_rep="-"))
    print(f"Scored {table['frames'].iloc[0]:,} frames into {a.out}. Not for diagnosis.")
    return 0


def _by_row(texts: list[str], kind: Callable[[str], Any], form: str) -> dict[str, Any]:
    try:
        return {name: kind(value) for name, value in (text.split("=", 1) for text in texts)}
    except ValueError as error:
        raise CapsuleError(f"{form}, not {' '.join(texts)}.") from error
