"""capsule review: a recording's findings, on one page."""

import argparse
from dataclasses import replace

from capsulelib import commands
from capsulelib.commands.score import WEIGHTS


def register(subparsers: argparse._SubParsersAction) -> None:
    summary = "find a recording's events, and write report.html, events.csv and frames.csv"
    add = commands.on_frames(subparsers, "review", summary, run, many=True)
    add("--weights", type=commands.anywhere, help=WEIGHTS)
    for name, command in (("bleeding", "segment"), ("depth", "depth")):
        help = f"as --weights of `capsule {command}`"
        add(f"--{name}-weights", type=commands.anywhere, metavar="FILE", help=help)
    commands.thresholds(add, "SCORE", 0.5)
    add("--device", default="cpu", help="of the anomaly model: cpu (default) or cuda")


def run(arguments: argparse.Namespace) -> int:
    from capsulelib.pipeline import calibration
    from capsulelib.review.analysis import Review
    from capsulelib.tasks.anomaly.detector import Scoring

    a = arguments
    review = Review(a.weights, a.device, a.bleeding_weights, a.depth_weights)
    score = commands.threshold(a, "anomaly", Scoring(a.weights, a.device).identity, 0.5)
    logit = 0.0
    if a.calibration:
        logit = calibration.threshold(a.calibration, "bleeding", review.segmenter.identity())
    return commands.analyse(
        "Reviewed", a, replace(review, threshold=score, bleeding_threshold=logit)
    )
