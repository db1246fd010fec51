"""What `capsule bench` prints: the engine against its rivals, and whole commands."""

import json
from typing import Any

from capsulelib.benchmarks import engine_speed, review_speed


def report(repeats: int, frames: int, as_json: bool) -> None:
    record = engine_speed.run(repeats=repeats)
    if frames > 0:
        record["commands"] = review_speed.ratios(frames, repeats=repeats)
    if as_json:
        command = f"capsule bench --json --repeats {repeats} --frames {frames}"
        return print(json.dumps({**record, "command": command}, indent=1))
    print(f"{record['processor']}, one thread; {record['data']}")
    for name, seconds in record["seconds"].items():
        ratio = seconds / record["seconds"]["native"]
        print(f"{name:<14}{1000 * seconds:8.1f} ms{ratio:7.1f} x")
    if share := record["share_of_peak"]:
        print(f"The {record['kernels']} kernels reach {share:.0%} of the core's measured peak.")
    if "commands" in record:
        _print_ratios(record["commands"])


def _print_ratios(record: dict[str, Any]) -> None:
    print(f"Whole commands, on {record['cores']} cores; {record['data']}")
    for name, seconds in record["seconds"].items():
        print(f"{name:<14}{seconds:8.2f} s")
    print(f"score of one image takes {record['score_over_segment']} times as long as segment.")
    if ratio := record["review_over_ffmpeg"]:
        print(f"review of {record['frames']:,} frames takes {ratio} times as long as ffmpeg.")
    else:
        print("Install ffmpeg to compare review with it.")
