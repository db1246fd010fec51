"""Time `review` and `score` as a user runs them: `python benchmarks/review_speed.py`."""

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
from capsulelib.benchmarks import processor
from PIL import Image, ImageDraw
from tqdm import tqdm

from capsulelib.data import phantom
from capsulelib.data.files import ASSETS, write_whole
from capsulelib.engine import native
from capsulelib.errors import CapsuleError

STORED = ASSETS / "review" / "bench.json"
SIDE, CLIP = 336, 100  # a video is one clip, over and over
FRAMES = 5000
WINDOW, PICTURE = (1280, 720), 576  # of a viewer's export
CAPSULE = (sys.executable, "-m", "capsulelib")


def ratios(
    frames: int = FRAMES,
    clip: int = CLIP,
    repeats: int = 3,
    track: bool = True,
    others: bool = False,
) -> dict[str, Any]:
    """`review` of a video against FFmpeg's decoding it, and `score` of an image against `segment`.

    With `track`, that command on the video is set against `review`. Each short command is given
    its least time of `repeats`. With `others`, a fifth as many frames are reviewed as a folder of
    JPEGs, as a viewer's export, and as a video that shows each six times.
    """
    images, rounds = _clip(clip), []
    with tempfile.TemporaryDirectory() as folder:
        video = _video(Path(folder, "video.mp4"), images, frames)
        Image.fromarray(images[0]).save(image := Path(folder, "image.jpg"), quality=95)
        for _ in tqdm(range(repeats), "Timing", leave=False, disable=None):
            rounds += [(command, _capsule(command, image)) for command in ("segment", "score")]
            if shutil.which("ffmpeg"):
                rounds.append(("ffmpeg", _ffmpeg(video)))
        rounds += [
            (command, _capsule(command, video)) for command in ["review", *["track"] * track]
        ]
        inputs = _others(Path(folder), images, max(1, frames // 5)) if others else {}
        for name, input in inputs.items():
            rounds.append((f"review_{name}", _capsule("review", input)))
            if shutil.which("ffmpeg"):
                rounds.append((f"ffmpeg_{name}", _ffmpeg(input)))
    costs = {
        kind: {name: min(c[kind] for n, c in rounds if n == name) for name, _ in rounds}
        for kind in ("seconds", "cpu_seconds", "peak_mib")
    }

    def over(one: str, other: str) -> float | None:
        seconds = costs["seconds"]
        return round(seconds[one] / seconds[other], 2) if {one, other} <= set(seconds) else None

    return {
        "data": f"synthetic: {len(images)} phantom frames of {SIDE} x {SIDE}, repeated",
        "cores": native.cores(),
        "frames": frames,
        **costs,
        "review_over_ffmpeg": over("review", "ffmpeg"),
        "track_over_review": over("track", "review"),
        "score_over_segment": over("score", "segment"),
        **{f"{name}_over_ffmpeg": over(f"review_{name}", f"ffmpeg_{name}") for name in inputs},
    }


def _clip(count: int) -> list[np.ndarray]:
    kinds = ["healthy"] * 8 + ["blood", "lesion"]
    numbers = tqdm(range(count), "Rendering", leave=False, disable=None)
    return [phantom.render(i // 10, i, SIDE, kinds[i // 10 % 10]).image for i in numbers]


def _others(folder: Path, images: list[np.ndarray], count: int) -> dict[str, Path]:
    (folder / "jpegs").mkdir()
    for number, image in enumerate(islice(cycle(images), count)):
        Image.fromarray(image).save(folder / "jpegs" / f"{number}.jpg", quality=90)
    sixfold = [image for image in images for _ in range(6)]
    return {
        "jpegs": folder / "jpegs",
        "export": _video(folder / "export.mp4", list(map(_exported, images)), count),
        "copies": _video(folder / "copies.mp4", sixfold, 6 * count, rate=30),
    }


def _exported(image: np.ndarray) -> np.ndarray:
    """The frame in a viewer's window, with a side panel and text."""
    window = Image.new("RGB", WINDOW)
    window.paste(Image.fromarray(image).resize((PICTURE, PICTURE)), (200, 72))
    draw = ImageDraw.Draw(window)
    draw.rectangle((980, 0, *WINDOW), "#303848")
    draw.text((1000, 40), "DOE, JANE", font_size=28)
    draw.text((20, 20), "00:41:07", font_size=24)
    return np.asarray(window)


def _video(path: Path, images: list[np.ndarray], count: int, rate: int = 5) -> Path:
    """The clip is encoded once, and its packets are repeated."""
    with av.open(path, "w") as video:
        stream: Any = video.add_stream("libx264", rate=rate, options={"bf": "0"})
        stream.codec_context.height, stream.codec_context.width, _ = images[0].shape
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


def _ffmpeg(input: Path) -> dict[str, float]:
    source = input / "%d.jpg" if input.is_dir() else input
    return _cost("ffmpeg", "-v", "error", "-i", source, "-f", "null", "-")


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
    return {
        "seconds": round(time.perf_counter() - start, 3),
        "cpu_seconds": round(usage.ru_utime + usage.ru_stime, 3),
        "peak_mib": round(peak),
    }


if __name__ == "__main__":
    how = {"command": "python benchmarks/review_speed.py", "processor": processor()}
    record = json.dumps({"format_version": 1, **how, **ratios(track=False, others=True)}, indent=1)
    write_whole(STORED, f"{record}\n".encode())
    print(record)
