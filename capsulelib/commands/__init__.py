"""One module a subcommand, and what they share. Each imports its work only when it runs."""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from capsulelib.experiment.settings import Settings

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
    add("--overwrite", action="store_true", help="replace an earlier run of this command in DIR")
    if many:
        add("--scheduler", metavar="ADDRESS", help="of a Dask cluster that shares these paths")
        add("--workers", type=int, metavar="N", help="for several inputs here; default: one a core")
    return add


def anywhere(weights: str) -> str:
    """A path that a worker in another folder finds too. The name of shipped weights stays."""
    return weights if weights == "ensemble" else str(Path(weights).absolute())


def training(subparsers: argparse._SubParsersAction, name: str, summary: str, run: Run) -> Add:
    add = command(subparsers, name, f"{summary}; a run that is stopped resumes", run)
    add("--budget", choices=("smoke", "cpu", "paper"), default="cpu")
    add("--data-dir", help="default: CAPSULE_DATA, then the user's cache folder")
    add("--out", type=Path, default=Path("runs"), help="default: runs")
    add("--seed", type=int, default=0)
    add("--device", default="cpu", help="cpu (default) or cuda")
    return add


def settings(arguments: argparse.Namespace) -> "Settings":
    """From the options that `training` adds."""
    from capsulelib.experiment.settings import check

    a = arguments
    return check("train", a.data_dir, a.budget, a.device, a.seed, a.out)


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
