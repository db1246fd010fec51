"""Print the chip's mean instructions a frame over a folder of frames, with the early stop.

The desktop engine finds where each frame stops and whether it is sent, and one frame of each kind
is emulated.
"""

import argparse
import struct
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from capsulelib import engine
from capsulelib.data import datasets, paths
from capsulelib.device import counter
from capsulelib.device.emulate import emulate
from capsulelib.device.generate import generate
from capsulelib.device.virtual import build_virtual
from capsulelib.engine import policy


def watcher(model: engine.Model, folder: Path, sent: bool) -> Path:
    """The default firmware, built to take one frame. With `sent`, it sends any frame."""
    rule = policy.Policy(0, heartbeat=1 if sent else 0)
    project = generate(folder, [("joint", model)], policy=rule, bare_metal=True)
    watch = engine.firmware_dir() / "boards" / "emulator" / "watch.c"
    return build_virtual(project, [watch], ["-Wl,--wrap=app_run"])


def watched(program: Path, frame: np.ndarray) -> tuple[int, int]:
    """The instructions that the frame takes, and the bytes of stack."""
    reply, counted = counter.run(program, frame.tobytes())
    unseen, stack = struct.unpack("<2I", reply)
    return counted + unseen, stack


def kinds(model: engine.Model, frames: np.ndarray) -> pd.DataFrame:
    """How many `frames` stop after so many `steps` and are `sent` at once, and what each costs.

    `engine` is the run to its stop. `firmware` adds the score, the mask's area, and the remaining
    levels of a frame that is sent.
    """
    decisions = policy.decide(policy.scores(model, frames), policy.Policy(0))
    each = pd.DataFrame({"steps": engine.run(model, frames, stop=model.stop).steps})
    each["sent"] = [decision.reason != "dropped" for decision in decisions]
    rows = []
    for sent, alike in each.groupby("sent"):
        with tempfile.TemporaryDirectory() as folder:
            program = watcher(model, Path(folder), sent)
            for steps, kind in alike.groupby("steps"):
                frame = frames[kind.index[0]]
                alone = emulate(model, frame, stop=model.stop).instructions
                rows.append((steps, sent, len(kind), alone, watched(program, frame)[0]))
    return pd.DataFrame(rows, columns=["steps", "sent", "frames", "engine", "firmware"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--weights", default="joint")
    arguments = parser.parse_args()

    model = engine.load(arguments.weights)
    if not model.joint:
        parser.error(f"{arguments.weights} is no joint model, and so has no early stop of its own")
    files = filter(paths.is_image, paths.find_files(arguments.folder))
    frames = datasets.pixels(files, model.size)
    table = kinds(model, frames)
    alone, whole = np.average(table[["engine", "firmware"]], axis=0, weights=table["frames"])
    print(table.to_string(index=False))
    print(f"A full pass takes {emulate(model, frames[0]).instructions:,} instructions.")
    print(f"The mean of {len(frames):,} frames with the early stop is {alone:,.0f}.")
    print(f"With the firmware's own work, and the full pass for frames sent, it is {whole:,.0f}.")
