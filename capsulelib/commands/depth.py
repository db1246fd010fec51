"""capsule depth: depth maps and point clouds for a user's frames."""

import argparse

from capsulelib import commands


def register(subparsers: argparse._SubParsersAction) -> None:
    add = commands.on_frames(subparsers, "depth", "write a depth map for each frame", run)
    add("--ply", action="store_true", help="also write a point cloud")
    across = "across the picture's width, for --ply; default: 110"
    add("--field-of-view", type=float, default=110.0, metavar="DEGREES", help=across)
    add("--weights", help="joint (default), multiscale-depth, or a .safetensors or .nca file")
    commands.seed(add)


def run(arguments: argparse.Namespace) -> int:
    from capsulelib.tasks.depth.estimate import DepthEstimator, depth_files

    a = arguments
    estimator = DepthEstimator(a.weights, a.seed)
    done = depth_files(a.input, a.out, estimator, a.ply, a.field_of_view, a.overwrite)
    return commands.report("Estimated the depth of", *done, a.out)
