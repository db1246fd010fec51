"""Time `capsule review` and `score` as a user runs them: `python -m capsulelib.review.bench`."""

import json
import os
import subprocess
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import av
import numpy as np
from PIL import Image

from capsulelib.data import phantom
from capsulelib.data.files import write_whole
from capsulelib.engine.bench import processor
from capsulelib.engine.native import cores
from capsulelib.errors import CapsuleError
from capsulelib.experiment.results import ASSETS

STORED = ASSETS / "review" / "bench.json"
SIDE, CLIP = 336, 100  # a video is one clip, over and over


def measure(frames: int = 50_000, clip: int = CLIP) -> dict[str, Any]:
    kinds = ["healthy"] * 8 + ["blood", "lesion"]
    images = [phantom.render(i // 10, i, SIDE, kinds[i // 10 % 10]).image for i in range(clip)]
    runs = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "jpeg").mkdir()
        for number, image in enumerate(islice(cycle(images), frames // 10)):
            Image.fromarray(image).save(folder / "jpeg" / f"{number}.jpg", quality=95)
        trials = [("score", "JPEG files", frames // 10, folder / "jpeg")]
        for count in (frames // 10, frames):
            trials.append(
                ("review", "H.264 video", count, _video(folder / f"{count}.mp4", images, count))
            )
        for command, kind, count, input in trials:
            cost = _cost(command, input, "--out", folder / f"{command}-{count}")
            runs.append({"command": command, "input": kind, "frames": count, **cost})
    return {
        "format_version": 1,
        "command": "python -m capsulelib.review.bench",
        "data": f"synthetic: {clip} phantom frames of {SIDE} x {SIDE}, repeated",
        "processor": processor(),
        "cores": cores(),
        "runs": runs,
    }


def _video(path: Path, images: list[np.ndarray], count: int) -> Path:
    """The clip is encoded once, and its packets are repeated."""
    with av.open(path, "w") as video:
        stream: Any = video.add_stream("libx264", rate=5, options={"bf": "0"})
        stream.codec_context.width = stream.codec_context.height = SIDE
        frames = [av.VideoFrame.from_ndarray(image, "rgb24") for image in images]
        packets = [packet for frame in [*frames, None] for packet in stream.encode(frame)]
        for number, packet in enumerate(islice(cycle(packets), count)):
            copy = av.Packet(bytes(packet))
            copy.stream, copy.time_base, copy.is_keyframe = (
                stream,
                packet.time_base,
                packet.is_keyframe,
            )
            copy.pts, copy.dts, copy.duration = number, number, 1
            video.mux(copy)
    return path


def _cost(*arguments: str | Path) -> dict[str, float]:
    start = time.perf_counter()
    with subprocess.Popen([sys.executable, "-m", "capsulelib", *arguments]) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise CapsuleError(f"capsule {arguments[0]} failed.")
    peak = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return {"seconds": round(time.perf_counter() - start, 1), "peak MiB": round(peak)}


if __name__ == "__main__":
    write_whole(STORED, f"{json.dumps(measure(), indent=1)}\n".encode())
