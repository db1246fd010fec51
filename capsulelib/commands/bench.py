"""capsule bench: the engine against PyTorch and ONNX Runtime, and `review` against FFmpeg."""

import argparse
from typing import Any

from capsulelib import commands


def register(subparsers: Any) -> None:
    add = commands.command(subparsers, bench)
    add("--json", action="store_true", help="print the whole record as JSON")
    add("--repeats", type=int, default=5, help="rounds of timing; default: 5")
    add("--frames", type=int, default=5000, help="of review's video; default: 5000, and 0 for none")


def bench(a: argparse.Namespace) -> int:
    """time the int8 engine against PyTorch and ONNX Runtime, and review against FFmpeg"""
    from capsulelib.benchmarks.bench import report

    report(a.repeats, a.frames, a.json)
    return 0
