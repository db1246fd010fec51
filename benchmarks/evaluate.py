"""Time `capsule evaluate` against reading its files: `python benchmarks/evaluate.py`."""

import argparse
import json
import os
import subprocess
import sys
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from PIL import Image

from capsulelib.data import phantom
from capsulelib.data.files import write_whole
from capsulelib.data.images import png

SIDE, CLIP, SOURCES = 336, 20, 20
READ = """
import sys, pathlib, numpy, PIL.Image
for path in pathlib.Path(sys.argv[1]).rglob("*.??g"):
    numpy.asarray(PIL.Image.open(path))
"""


def ratio(frames: int = 10_000) -> dict[str, Any]:
    """Two fresh processes: one scores a folder of masks, and one decodes every file with Pillow."""
    with TemporaryDirectory() as name:
        write(data := Path(name, "data"), frames)
        command = ["evaluate", str(data / "set"), "--masks", f"mine={data / 'mine'}"]
        seconds = {
            "read": _seconds("-c", READ, data),
            "evaluate": _seconds("-m", "capsulelib", *command, "--out", Path(name, "out")),
        }
    return {
        "data": f"synthetic: {CLIP} phantom frames of {SIDE} x {SIDE}, repeated",
        "frames": frames,
        "cpu_seconds": seconds,
        "evaluate_over_reading": round(seconds["evaluate"] / seconds["read"], 2),
    }


def write(root: Path, frames: int) -> None:
    """Each frame as a JPEG, with a true and a predicted mask. Every other one bleeds."""
    clip = []
    for i in range(CLIP):
        view = phantom.render(i, 0, SIDE, "healthy" if i % 2 else "blood")
        Image.fromarray(view.image).save(jpeg := BytesIO(), "JPEG", quality=95)
        masks = (png(mask * np.uint8(255)) for mask in (view.mask, np.roll(view.mask, 9, 0)))
        clip.append((jpeg.getvalue(), *masks))
    for i in range(frames):
        name = f"patient {i * SOURCES // frames}/{i:06d}"
        paths = f"set/images/{name}.jpg", f"set/masks/{name}.png", f"mine/{name}.png"
        for path, content in zip(paths, clip[i % CLIP], strict=True):
            write_whole(root / path, content)


def _seconds(*arguments: str | Path) -> float:
    before = sum(os.times()[2:4])
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
    return round(sum(os.times()[2:4]) - before, 2)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=10_000)
    print(json.dumps(ratio(parser.parse_args().frames), indent=1))
