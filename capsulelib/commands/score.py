"""capsule score: how unusual each of a user's frames is."""

import argparse

from capsulelib import commands

WEIGHTS = "mobilenet (default), joint, ensemble, or your file or folder"


def register(subparsers: argparse._SubParsersAction) -> None:
    summary = "write each frame's anomaly score, finding and box to frames.csv"
    add = commands.on_frames(subparsers, "score", summary, run, many=True)
    add("--weights", type=commands.anywhere, help=WEIGHTS)
    commands.thresholds(add, "SCORE", 0.5)
    add("--device", default="cpu", help="cpu (default) or cuda")


def run(arguments: argparse.Namespace) -> int:
    from capsulelib.tasks.anomaly.detector import Scoring

    a = arguments
    threshold = commands.threshold(a, "anomaly", Scoring(a.weights, a.device).identity, 0.5)
    return commands.analyse("Scored", a, Scoring(a.weights, a.device, threshold=threshold))
