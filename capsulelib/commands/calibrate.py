"""capsule calibrate: thresholds for a user's camera."""

import argparse
from pathlib import Path

from capsulelib import commands
from capsulelib.commands.score import WEIGHTS


def register(subparsers: argparse._SubParsersAction) -> None:
    summary = "fit the thresholds to your camera, from its healthy frames"
    add = commands.command(subparsers, "calibrate", summary, run)
    add("healthy", nargs="+", metavar="HEALTHY", help="folders or videos, of several patients")
    add("--out", type=Path, required=True, metavar="FILE")
    add("--false-alarms", type=float, default=0.05, metavar="SHARE", help="default: 0.05")
    add("--weights", help=WEIGHTS)
    add("--bleeding-weights", metavar="FILE", help="as --weights of `capsule segment`")
    add("--triage-weights", metavar="FILE", help="as --triage of `capsule firmware generate`")
    add("--force", action="store_true", help="accept frames that look diseased, and are not")


def run(arguments: argparse.Namespace) -> int:
    from capsulelib.pipeline import calibration, conformal
    from capsulelib.review.calibrate import calibrate

    a = arguments
    calibration.check_replaceable(a.out)
    models = a.weights, a.bleeding_weights, a.triage_weights
    found = calibrate(a.healthy, a.false_alarms, *models, force=a.force)
    calibration.save(a.out, found)
    print(
        f"{found['distinct_frames']:,} of {found['frames']:,} frames count: neighbours that look "
        f"alike count as one. {100 * a.false_alarms:g}% false alarms need "
        f"{conformal.needed(a.false_alarms)}, and hold only for patients like these."
    )
    for role in ("anomaly", "bleeding", "triage"):
        print(f"{role} threshold: {found[role]['threshold']:g}")
    print(f"Wrote {a.out}. Pass it as --calibration.")
    return 0
