"""capsule score: how unusual each of a user's frames is."""

import argparse

from capsulelib import commands

WEIGHTS = (
    "a detector's .safetensors, an ensemble's folder, or `ensemble`; default: the shipped detector"
)


def register(subparsers: argparse._SubParsersAction) -> None:
    summary = "write each frame's anomaly score to frames.csv"
    add = commands.on_frames(subparsers, "score", summary, run, many=True)
    add("--weights", type=commands.anywhere, help=WEIGHTS)
    add("--device", default="cpu", help="cpu (default) or cuda")


def run(arguments: argparse.Namespace) -> int:
    from capsulelib.tasks.anomaly.detector import Scoring

    return commands.analyse("Scored", arguments, Scoring(arguments.weights, arguments.device))
