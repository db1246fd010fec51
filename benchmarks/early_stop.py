"""Print the chip's mean instructions a frame over a folder of frames, with the early stop.

The desktop engine finds where each frame stops, and one frame of each kind is emulated.
"""

import argparse
from pathlib import Path

import numpy as np

from capsulelib import engine
from capsulelib.data import datasets, paths
from capsulelib.device.emulate import emulate

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--weights", default="joint")
    arguments = parser.parse_args()

    model = engine.load(arguments.weights)
    files = filter(paths.is_image, paths.find_files(arguments.folder))
    frames = datasets.pixels(files, model.size)
    steps, total = engine.run(model, frames, stop=model.stop).steps, 0
    print("steps  frames  instructions")
    for taken, first, count in zip(
        *np.unique(steps, return_index=True, return_counts=True), strict=True
    ):
        instructions = emulate(model, frames[first], stop=model.stop).instructions
        total += count * instructions
        print(f"{taken:5}{count:8,}{instructions:14,}")
    print(f"A full pass takes {emulate(model, frames[0]).instructions:,} instructions.")
    print(f"The mean of {len(frames):,} frames with the early stop is {total / len(frames):,.0f}.")
