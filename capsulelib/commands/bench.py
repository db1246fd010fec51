"""`capsule bench`: the engine against PyTorch and ONNX Runtime."""

import argparse
import json
from typing import Any


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "bench",
        help="time the int8 engine against PyTorch and ONNX Runtime",
        description="Time one frame of the paper's automaton on one thread. "
        "torch.compile needs a C++ compiler, and about a minute on its first run.",
    )
    parser.add_argument("--json", action="store_true", help="print the whole record as JSON")
    parser.add_argument("--repeats", type=int, default=5, help="rounds of timing (default: 5)")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    from capsulelib.engine import bench

    record = bench.run(repeats=arguments.repeats)
    if arguments.json:
        command = f"capsule bench --json --repeats {arguments.repeats}"
        print(json.dumps({**record, "command": command}, indent=1))
        return 0
    print(f"{record['processor']}, one thread; {record['data']}")
    for name, seconds in record["seconds"].items():
        ratio = seconds / record["seconds"]["native"]
        print(f"{name:<14}{1000 * seconds:8.1f} ms{ratio:7.1f} x")
    if share := record["share_of_peak"]:
        print(f"The {record['kernels']} kernels reach {share:.0%} of the core's measured peak.")
    return 0
