"""Time `capsule review` and `score` as a user runs them: `python -m capsulelib.review.bench`."""

import json
import os
import shutil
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
from tqdm import tqdm

from capsulelib.data import phantom
from capsulelib.data.files import ASSETS, write_whole
from capsulelib.engine.native import cores
from capsulelib.errors import CapsuleError

STORED = ASSETS / "review" / "bench.json"
SIDE, CLIP = 336, 100  # a video is one clip, over and over
FRAMES = 5000
CAPSULE = (sys.executable, "-m", "capsulelib")


def ratios(frames: int = FRAMES, clip: int = CLIP, repeats: int = 3) -> dict[str, Any]:
    """`review` of a video against FFmpeg's decoding it, and `score` of an image against `segment`.

    `track` of that video is set against `review`. Each of the short commands is given its least
    time of `repeats`.
    """
    with tempfile.TemporaryDirectory() as name:
        return _ratios(Path(name), _clip(clip), frames, repeats)[0]


def measure(frames: int = 2 * FRAMES, clip: int = CLIP, repeats: int = 3) -> dict[str, Any]:
    """The stored record: `ratios` on half of `frames`, and `runs` that show how the cost grows."""
    images = _clip(clip)
    with tempfile.TemporaryDirectory() as name:
        compared, half = _ratios(folder := Path(name), images, frames // 2, repeats)
        (folder / "jpeg").mkdir()
        for number, image in enumerate(islice(cycle(images), frames // 10)):
            Image.fromarray(image).save(folder / "jpeg" / f"{number}.jpg", quality=95)
        scored = _capsule("score", folder / "jpeg")
        whole = _capsule("review", _video(folder / "whole.mp4", images, frames))
    # Only now: it imports torch, and a child's peak memory is at least its parent's.
    from capsulelib.engine.bench import processor

    return {
        "format_version": 1,
        "command": "python -m capsulelib.review.bench",
        "processor": processor(),
        **compared,
        "runs": [
            {"command": "score", "input": "JPEG files", "frames": frames // 10, **scored},
            {"command": "review", "input": "H.264 video", "frames": frames // 2, **half},
            {"command": "review", "input": "H.264 video", "frames": frames, **whole},
        ],
    }


def _ratios(
    folder: Path, images: list[np.ndarray], frames: int, repeats: int
) -> tuple[dict[str, Any], dict[str, float]]:
    """The record, and the cost of its review."""
    video = _video(folder / "video.mp4", images, frames)
    Image.fromarray(images[0]).save(image := folder / "image.jpg", quality=95)
    seconds: dict[str, float] = {}
    for _ in tqdm(range(repeats), "Timing", leave=False, disable=None):
        costs = {command: _capsule(command, image) for command in ("segment", "score")}
        if shutil.which("ffmpeg"):
            costs["ffmpeg"] = _cost("ffmpeg", "-v", "error", "-i", video, "-f", "null", "-")
        seconds = {k: min(v["seconds"], seconds.get(k, np.inf)) for k, v in costs.items()}
    review = _capsule("review", video)
    track = _capsule("track", video)["seconds"]
    decoding = seconds.get("ffmpeg")
    return {
        "data": f"synthetic: {len(images)} phantom frames of {SIDE} x {SIDE}, repeated",
        "cores": cores(),
        "frames": frames,
        "seconds": seconds | {"review": review["seconds"], "track": track},
        "review_over_ffmpeg": round(review["seconds"] / decoding, 2) if decoding else None,
        "track_over_review": round(track / review["seconds"], 2),
        "score_over_segment": round(seconds["score"] / seconds["segment"], 2),
    }, review


def _clip(count: int) -> list[np.ndarray]:
    kinds = ["healthy"] * 8 + ["blood", "lesion"]
    numbers = tqdm(range(count), "Rendering", leave=False, disable=None)
    return [phantom.render(i // 10, i, SIDE, kinds[i // 10 % 10]).image for i in numbers]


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


def _capsule(command: str, input: Path) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as out:
        return _cost(*CAPSULE, command, input, "--out", out)


def _cost(*command: str | Path) -> dict[str, float]:
    start = time.perf_counter()
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise CapsuleError(f"{' '.join(map(str, command))} failed.")
    peak = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return {"seconds": round(time.perf_counter() - start, 3), "peak MiB": round(peak)}


if __name__ == "__main__":
    write_whole(STORED, f"{json.dumps(measure(), indent=1)}\n".encode())
