"""capsule review: a recording's findings, on one page."""

import argparse
from dataclasses import replace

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
    commands.thresholds(add, "SCORE", 0.5)
    add("--device", default="cpu", help="of the anomaly model: cpu (default) or cuda")


def run(arguments: argparse.Namespace) -> int:
    from capsulelib.pipeline import calibration
    from capsulelib.review.analysis import Review
    from capsulelib.tasks.anomaly.detector import Scoring

    a = arguments
    review = Review(a.weights, a.device, a.bleeding_weights, a.depth_weights, a.segment_all)
    threshold = commands.threshold(a, "anomaly", Scoring(a.weights, a.device).identity, 0.5)
    review = replace(review, threshold=threshold)
    if a.calibration:
        fitted = calibration.threshold(
            a.calibration, "bleeding", [review.segmenter.model.fingerprint]
        )
        review = replace(review, bleeding_threshold=fitted)
    return commands.analyse("Reviewed", a, review)
