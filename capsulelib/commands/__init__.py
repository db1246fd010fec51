"""One module a subcommand, and what they share. Each imports its work only when it runs."""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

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


def thresholds(add: Add, metavar: str, default: float) -> None:
    add("--calibration", type=Path, metavar="FILE", help="thresholds from `capsule calibrate`")
    add("--threshold", type=float, metavar=metavar, help=f"set by hand; default: {default}")


def threshold(
    arguments: argparse.Namespace, role: str, weights: Callable[[], list[str]], default: float
) -> float:
    """From --threshold, else from --calibration, which must be that of these `weights`."""
    from capsulelib.pipeline import calibration

    if arguments.threshold is not None:
        return arguments.threshold
    return (
        calibration.threshold(arguments.calibration, role, weights())
        if arguments.calibration
        else default
    )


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
            print(f"capsule: {folder.name}: {outcome}", file=sys.stderr)
        status |= 1 if isinstance(outcome, str) else report(did, *outcome, folder)
    return status


def report(did: str, frames: int, errors: int, out: Path) -> int:
    """Say what was done, and return the exit status."""
    print(f"{did} {frames - errors} of {frames} frames into {out}. Not for diagnosis.")
    if errors:
        print(f"capsule: see the error column of {out / 'frames.csv'}", file=sys.stderr)
    return 1 if errors else 0
