"""One module a subcommand, and what they share. Each imports its work only when it runs."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

from capsulelib.errors import note

Run = Callable[[argparse.Namespace], int]
Add = Callable[..., Any]  # a parser's `add_argument`


def command(subparsers: argparse._SubParsersAction, name: str, summary: str, run: Run) -> Add:
    parser = subparsers.add_parser(name, help=summary, description=summary)
    parser.set_defaults(run=run)
    return parser.add_argument


def on_frames(
    subparsers: argparse._SubParsersAction, name: str, summary: str, run: Run, many: bool = False
) -> Add:
    """A command that reads a user's frames. With `many`, it takes several recordings."""
    add = command(subparsers, name, summary, run)
    add("input", metavar="INPUT", nargs="+" if many else None, help="an image, a folder or a video")
    add("--out", type=Path, required=True, metavar="DIR")
    add("--overwrite", action="store_true", help="replace an earlier run in DIR")
    if many:
        add("--scheduler", metavar="ADDRESS", help="of a Dask cluster that shares these paths")
        add("--workers", type=int, metavar="N", help="for several inputs here; default: one a core")
    return add


def seed(add: Add) -> None:
    add("--seed", type=int, default=0, help="of the cells' firing and noise")


def stops(add: Add) -> None:
    """The two rules that end an automaton's run early."""
    paper = "the paper's rule, for its design: stop when hidden channels change less than this"
    coarse = "skip the finer scales of a frame whose coarse logits are all below this"
    add("--stop-threshold", type=float, metavar="CHANGE", help=paper)
    add("--healthy-below", type=float, metavar="LOGIT", help=coarse)


def thresholds(add: Add, metavar: str, default: float) -> None:
    add("--calibration", type=Path, metavar="FILE", help="thresholds from `capsule calibrate`")
    add("--threshold", type=float, metavar=metavar, help=f"set by hand; default: {default}")


def threshold(
    arguments: argparse.Namespace, role: str, weights: Callable[[], list[str]], default: float
) -> float:
    """From --threshold, else from --calibration, which must be that of these `weights`."""
    from capsulelib.pipeline import calibration

    if arguments.threshold is None and arguments.calibration:
        return calibration.threshold(arguments.calibration, role, weights())
    return default if arguments.threshold is None else arguments.threshold


def anywhere(weights: str) -> str:
    """A path that a worker in another folder finds too. The name of shipped weights stays."""
    from capsulelib.models.registry import MODELS

    return weights if weights in MODELS else str(Path(weights).absolute())


def analyse(did: str, arguments: argparse.Namespace, analysis: Any) -> int:
    """Run a command of `on_frames(many=True)`. A recording that fails does not stop the others."""
    from capsulelib.pipeline import cluster

    a, status = arguments, 0
    outcomes = cluster.run(a.input, a.out, analysis, a.scheduler, a.workers, a.overwrite)
    for folder, outcome in outcomes.items():
        if isinstance(outcome, str):
            note(f"{folder.name}: {outcome}")
        status |= 1 if isinstance(outcome, str) else report(did, *outcome, folder)
    return status


def report(did: str, frames: int, errors: int, out: Path) -> int:
    """Say what was done, and return the exit status."""
    print(f"{did} {frames - errors} of {frames} frames into {out}. Not for diagnosis.")
    if errors:
        note(f"see the error column of {out / 'frames.csv'}")
    return 1 if errors else 0
