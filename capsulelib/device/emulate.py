"""Run the cross-compiled engine under QEMU, and count its instructions. No board is involved."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from capsulelib.device import counter, toolchain
from capsulelib.engine import blob, calls
from capsulelib.engine.native import chip_sources, firmware_dir
from capsulelib.errors import CapsuleError
from capsulelib.models.nca.config import NEVER, Stop

KERNELS = ("portable", "pie")
REPLY = struct.Struct("<6I")  # `reply` of firmware/boards/emulator/main.c


@dataclass(frozen=True)
class Emulation:
    instructions: int  # from the frame's pixels to its map; an ee.* instruction is one
    ram: dict[str, int]  # bytes of arena, weights, frame, map, stack and code
    output: NDArray[np.int8]  # (size, size)
    logits: NDArray[np.float32]  # (size, size)
    steps: int
    updates: int

    @property
    def ram_bytes(self) -> int:
        return sum(self.ram.values())


def emulate(
    model: blob.Model,
    frame: ArrayLike,
    kernels: str = "pie",
    seed: int = 0,
    stop: Stop = NEVER,
) -> Emulation:
    """Run one uint8 (size, size, 3) frame. A joint model's count and RAM cover all three maps."""
    if kernels not in KERNELS:
        raise CapsuleError(f"The chip's kernels are {' and '.join(KERNELS)}, not {kernels!r}.")
    pixels = calls.checked_frames(np.asarray(frame)[None], model.size)
    blob.parse(model.blob)  # for its message, should the engine refuse the model
    request = struct.pack("<4I4i", kernels == "pie", len(model.blob), *calls.options(seed, stop))
    reply, counted = counter.run(_program(), request + model.blob + pixels.tobytes())
    steps, updates, unseen, arena, stack, code = REPLY.unpack_from(reply)
    maps = np.frombuffer(reply, np.int8, offset=REPLY.size).reshape(-1, model.size, model.size)
    output = maps[model.lane]
    ram = {
        "arena": arena,
        "weights": len(model.blob),
        "frame": pixels.nbytes,
        "map": maps.nbytes,
        "stack": stack,
        "code": code,
    }
    logits = calls.logits(output, model.logit_scale)
    return Emulation(counted + unseen, ram, output, logits, steps, updates)


def together(runs: Sequence[Emulation]) -> tuple[int, dict[str, int]]:
    """The instructions and RAM of models that run in turn. They share all but their weights."""
    ram = {part: max(run.ram[part] for run in runs) for part in runs[0].ram}
    ram["weights"] = sum(run.ram["weights"] for run in runs)
    return sum(run.instructions for run in runs), ram


@cache
def _program() -> Path:
    toolchain.require()
    main = firmware_dir() / "boards" / "emulator" / "main.c"
    return toolchain.compile_for_qemu([main, *chip_sources()], toolchain.scratch() / "engine.elf")
