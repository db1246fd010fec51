"""capsule review: a recording's findings, on one page."""

import argparse

from capsulelib import commands
from capsulelib.commands.score import WEIGHTS


def register(subparsers: argparse._SubParsersAction) -> None:
    summary = "find a recording's events, and write report.html, events.csv and frames.csv"
    add = commands.on_frames(subparsers, "review", summary, run, many=True)
    add("--weights", type=commands.anywhere, help=WEIGHTS)
    add(
        "--bleeding-weights",
        type=commands.anywhere,
        metavar="FILE",
        help="as --weights of `capsule segment`",
    )
    add(
        "--depth-weights",
        type=commands.anywhere,
        metavar="FILE",
        help="as --weights of `capsule depth`",
    )
    add("--segment-all", action="store_true", help="also frames where the detector sees no blood")
    add("--device", default="cpu", help="of the anomaly model: cpu (default) or cuda")


def run(arguments: argparse.Namespace) -> int:
    from capsulelib.review.analysis import Review

    a = arguments
    review = Review(a.weights, a.device, a.bleeding_weights, a.depth_weights, a.segment_all)
    return commands.analyse("Reviewed", a, review)
