"""capsule segment: bleeding masks for a user's frames."""

import argparse

from capsulelib import commands
from capsulelib.errors import note


def register(subparsers: argparse._SubParsersAction) -> None:
    summary = "write a bleeding mask for each frame, and frames.csv"
    add = commands.on_frames(subparsers, "segment", summary, run)
    add("--weights", help="distilled (default), multiscale, joint, or a .safetensors or .nca file")
    commands.thresholds(add, "LOGIT", 0)
    add("--seed", type=int, default=0, help="of the cells' firing and noise")
    add(
        "--stop-threshold",
        type=float,
        metavar="CHANGE",
        help="the paper's rule, for its design: stop when hidden channels change less than this",
    )
    add(
        "--healthy-below",
        type=float,
        metavar="LOGIT",
        help="skip the finer scales of a frame whose coarse logits are all below this",
    )


def run(arguments: argparse.Namespace) -> int:
    from capsulelib.models.nca.config import Stop
    from capsulelib.tasks.bleeding.segment import Segmenter, segment_files

    stop = Stop(arguments.stop_threshold, healthy_below=arguments.healthy_below)
    segmenter = Segmenter(arguments.weights, stop, arguments.seed)
    if stop.threshold and max(level.steps for level in segmenter.model.levels) <= stop.earliest:
        note(
            f"--stop-threshold has no effect: this model's levels end by step {stop.earliest}, "
            "the earliest at which the rule can stop. Try --healthy-below."
        )
    weights = [segmenter.model.fingerprint]
    segmenter.threshold = commands.threshold(arguments, "bleeding", lambda: weights, 0)
    done = segment_files(arguments.input, arguments.out, segmenter, arguments.overwrite)
    return commands.report("Segmented", *done, arguments.out)
