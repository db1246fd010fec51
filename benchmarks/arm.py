"""Print the instructions that `joint` takes on 64-bit Arm, under QEMU."""

import struct
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from capsulelib import engine
from capsulelib.device import counter, toolchain
from capsulelib.engine import calls
from capsulelib.models.nca import probe
from capsulelib.models.nca.config import NEVER, Stop

KERNELS = ("portable", "neon")
COMPILER, QEMU = "aarch64-linux-gnu-gcc", "qemu-aarch64"
ARM = toolchain.Guest((QEMU, "-cpu", "neoverse-n1"), 172, 2**48)
toolchain.PACKAGES |= {COMPILER: "gcc-aarch64-linux-gnu libc6-dev-arm64-cross", QEMU: "qemu-user"}


def emulate(
    model: engine.Model, frame: ArrayLike, kernels: str = "neon", seed: int = 0, stop: Stop = NEVER
) -> tuple[np.ndarray, int]:
    """The logits of one uint8 (size, size, 3) frame, and the instructions that they took."""
    pixels = calls.checked_frames(np.asarray(frame)[None], model.size)
    request = struct.pack(
        "<2I4i3I", *calls.options(seed, stop), KERNELS.index(kernels), len(model.blob), model.lane
    )
    reply, count = counter.run(program(), request + model.blob + pixels.tobytes(), ARM)
    output = np.frombuffer(reply, np.int8).reshape(model.size, model.size)
    return calls.logits(output, model.logit_scale), count


@cache
def program() -> Path:
    """Built once a process, with the optimisation of the Python extension."""
    root, output = engine.firmware_dir(), toolchain.scratch() / "arm.elf"
    kernels = [root / "kernels" / f"{name}.c" for name in KERNELS]
    sources = [root / "boards" / "arm" / "main.c", *sorted(root.glob("core/*.c")), *kernels]
    flags = ["-O3", "-static", f"-I{root / 'core'}", f"-I{root / 'kernels'}"]
    toolchain.call([COMPILER, *flags, *sources, "-o", output])
    return output


if __name__ == "__main__":
    joint = engine.load("joint")
    for kernels in KERNELS:
        print(f"{kernels:<10}{emulate(joint, probe.frames(joint.size)[0], kernels)[1]:>12,}")
