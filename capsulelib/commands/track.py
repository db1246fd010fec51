"""capsule track: the camera's motion through a recording."""

import argparse

from capsulelib import commands


def register(subparsers: argparse._SubParsersAction) -> None:
    summary = "estimate the motion between frames, and write each tracked stretch's path"
    add = commands.on_frames(subparsers, "track", summary, run, many=True)
    add("--ply", action="store_true", help="also fuse each stretch into one point cloud")
    add(
        "--field-of-view",
        type=float,
        default=110.0,
        metavar="DEGREES",
        help="across the picture's width; default: 110",
    )
    add("--weights", type=commands.anywhere, metavar="FILE", help="as for `capsule depth`")


def run(arguments: argparse.Namespace) -> int:
    from capsulelib.tasks.motion.track import Tracking

    a = arguments
    status = commands.analyse("Compared", a, Tracking(a.weights, a.ply, a.field_of_view))
    print("Where `tracked` is 0, tracking was lost. Each path has its own, relative scale.")
    return status
