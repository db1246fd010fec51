"""capsule segment: bleeding masks for a user's frames."""

import argparse

from capsulelib import commands
from capsulelib.errors import note


def register(subparsers: argparse._SubParsersAction) -> None:
    summary = "write a bleeding mask for each frame, and frames.csv"
    add = commands.on_frames(subparsers, "segment", summary, run)
    add("--weights", help="joint (default), multiscale, or a .safetensors or .nca file")
    commands.thresholds(add, "LOGIT", 0)
    commands.seed(add)
    commands.stops(add)


def run(arguments: argparse.Namespace) -> int:
    from capsulelib.models.nca.config import Stop
    from capsulelib.pipeline import folder
    from capsulelib.tasks.bleeding.segment import Segmenter

    stop = Stop(arguments.stop_threshold, healthy_below=arguments.healthy_below)
    segmenter = Segmenter(arguments.weights, stop, arguments.seed)
    if stop.threshold and max(level.steps for level in segmenter.model.levels) <= stop.earliest:
        note(
            f"--stop-threshold has no effect: this model's levels end by step {stop.earliest}, "
            "the earliest at which the rule can stop. Try --healthy-below."
        )
    segmenter.threshold = commands.threshold(arguments, "bleeding", segmenter.identity, 0)
    done = folder.run(arguments.input, arguments.out, segmenter, overwrite=arguments.overwrite)
    return commands.report("Segmented", *done, arguments.out)
