"""Argument parsing. A command imports its work only when it runs, so that --help is quick."""

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from capsulelib.errors import note

Run = Callable[[argparse.Namespace], int]
Add = Callable[..., Any]  # a parser's `add_argument`


def command(subparsers: Any, run: Run, name: str = "", summary: str = "") -> Add:
    """By default a command has the name and the docstring of its function."""
    name, summary = name or run.__name__, summary or str(run.__doc__)
    parser = subparsers.add_parser(name, help=summary, description=summary)
    parser.set_defaults(run=run)
    return parser.add_argument


def group(subparsers: Any, name: str, summary: str) -> Any:
    """A command that has commands of its own."""
    parser = subparsers.add_parser(name, help=summary, description=summary)
    return parser.add_subparsers(required=True, metavar="STEP")


def seed(add: Add) -> None:
    add("--seed", type=int, default=0, help="of the cells' firing and noise")


def stops(add: Add) -> None:
    """The two rules that end an automaton's run early."""
    paper = "the paper's rule, for its design: stop when hidden channels change less than this"
    coarse = "skip the finer scales of a frame whose coarse logits are all below this"
    add("--stop-threshold", type=float, metavar="CHANGE", help=paper)
    add("--healthy-below", type=float, metavar="LOGIT", help=coarse)


def report(did: str, frames: int, errors: int, out: Path, remarks: Sequence[str] = ()) -> int:
    """Say what was done, and return the exit status."""
    for remark in remarks:
        print(remark)
    print(f"{did} {frames - errors} of {frames} frames into {out}. Not for diagnosis.")
    if errors:
        note(f"See the error column of {out / 'frames.csv'}. To try them again, pass --overwrite.")
    return 1 if errors else 0
