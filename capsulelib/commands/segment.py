"""capsule segment: bleeding masks for a user's frames."""

import argparse
import sys
from pathlib import Path


def register(subparsers: argparse._SubParsersAction) -> None:
    summary = "write a bleeding mask for each frame, and frames.csv"
    parser = subparsers.add_parser("segment", help=summary, description=summary)
    parser.add_argument("input", metavar="INPUT", help="an image, a folder or a video")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    parser.add_argument("--weights", help="a .safetensors or .nca file; default: the shipped model")
    parser.add_argument("--seed", type=int, default=0, help="of the cells' firing and noise")
    parser.add_argument(
        "--stop-threshold",
        type=float,
        metavar="CHANGE",
        help="the paper's rule: stop when the hidden channels change less than this",
    )
    parser.add_argument(
        "--healthy-below",
        type=float,
        metavar="LOGIT",
        help="skip the finer scales of a frame whose coarse logits are all below this",
    )
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    from capsulelib.bleeding.segment import Segmenter, segment_files
    from capsulelib.nca.config import Stop

    stop = Stop(arguments.stop_threshold, healthy_below=arguments.healthy_below)
    segmenter = Segmenter(arguments.weights, stop, arguments.seed)
    frames, errors = segment_files(arguments.input, arguments.out, segmenter)
    print(
        f"Segmented {frames - errors} of {frames} frames into {arguments.out}. Not for diagnosis."
    )
    if errors:
        print(f"capsule: see the error column of {arguments.out / 'frames.csv'}", file=sys.stderr)
    return 1 if errors else 0
