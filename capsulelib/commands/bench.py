"""`capsule bench`: the engine against PyTorch and ONNX Runtime, and `review` against FFmpeg."""

import argparse
import importlib.util
import json
import sys
from types import ModuleType
from typing import Any


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "bench",
        help="time the int8 engine against PyTorch and ONNX Runtime, and review against FFmpeg",
        description="Time one frame of the paper's automaton on one thread, "
        "and whole commands on all cores. "
        "torch.compile needs a C++ compiler, and about a minute on its first run.",
    )
    parser.add_argument("--json", action="store_true", help="print the whole record as JSON")
    parser.add_argument("--repeats", type=int, default=5, help="rounds of timing (default: 5)")
    parser.add_argument(
        "--frames",
        type=int,
        default=5000,
        help="of review's video (default: 5000); 0 times no command",
    )
    parser.set_defaults(run=run)


def script(name: str) -> ModuleType:
    """A file of benchmarks/, which lies beside firmware/, in a checkout and in a wheel."""
    from capsulelib.engine import firmware_dir

    path = firmware_dir().with_name("benchmarks") / f"{name}.py"
    spec = importlib.util.spec_from_file_location(f"capsulelib.benchmarks.{name}", path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def run(arguments: argparse.Namespace) -> int:
    record = script("engine_speed").run(repeats=arguments.repeats)
    if arguments.frames > 0:
        ratios = script("review_speed").ratios
        record["commands"] = ratios(arguments.frames, repeats=arguments.repeats)
    if arguments.json:
        command = f"capsule bench --json --repeats {arguments.repeats} --frames {arguments.frames}"
        print(json.dumps({**record, "command": command}, indent=1))
        return 0
    print(f"{record['processor']}, one thread; {record['data']}")
    for name, seconds in record["seconds"].items():
        ratio = seconds / record["seconds"]["native"]
        print(f"{name:<14}{1000 * seconds:8.1f} ms{ratio:7.1f} x")
    if share := record["share_of_peak"]:
        print(f"The {record['kernels']} kernels reach {share:.0%} of the core's measured peak.")
    if "commands" in record:
        _print_ratios(record["commands"])
    return 0


def _print_ratios(record: dict[str, Any]) -> None:
    print(f"Whole commands, on {record['cores']} cores; {record['data']}")
    for name, seconds in record["seconds"].items():
        print(f"{name:<14}{seconds:8.2f} s")
    print(f"score of one image takes {record['score_over_segment']} times as long as segment.")
    if ratio := record["review_over_ffmpeg"]:
        print(f"review of {record['frames']:,} frames takes {ratio} times as long as ffmpeg.")
    else:
        print("Install ffmpeg to compare review with it.")
