"""The quantised model and its bytes. firmware/core/blob.c reads the same layout."""

import hashlib
import zlib
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from capsulelib.data.files import write_whole
from capsulelib.engine import _native, purpose
from capsulelib.errors import CapsuleError
from capsulelib.models.nca.config import IMAGE, Stop

MAGIC = b"NCA8"
VERSION = 1  # and one more for a joint model, which an earlier engine would stop too soon
LANES = 16
TOP = 127  # activations lie in [-TOP, TOP]
MAPS = {"bleeding": 0, "triage": 1, "depth": 2}  # a joint model's, as in firmware/core/nca.h
ONE = 65536  # real numbers are stored in units of 1 / ONE
MAX_SUM = 2**19 - 2**14
MAX_BYTES = 2**20


def whole_vectors(count: int) -> int:
    return -(-count // LANES) * LANES


@dataclass(frozen=True, eq=False)
class Layer:
    """output = (bias + weights · input) >> shift, with one shift for every 16 outputs."""

    weights: np.ndarray  # int8 (outputs, inputs)
    bias: np.ndarray  # int32 (outputs,)
    shift: np.ndarray  # uint8 (outputs / 16,)


@dataclass(frozen=True, eq=False)
class Stage:
    """A level in integers. A cell's lanes are the output, hidden channels, the image, padding."""

    size: int
    steps: int
    channels: int
    fire: int  # cells of 256
    dither_bits: int
    zero: np.ndarray  # int8 (stride,): what stands for 0.0
    unit: np.ndarray  # uint32 (stride,): the real size of one integer step
    banks: Layer  # (2 × stride, 9)
    hidden: Layer  # (units, 3 × stride)
    update: Layer  # (lanes that are not the image, units)


@dataclass(frozen=True, eq=False)
class Model:
    size: int  # side of the frames that go in, and of the map that comes out
    levels: tuple[Stage, ...]
    reflect: bool
    logit_scale: int
    mix: np.ndarray  # int32 (3, 4): weights of R, G and B, then a bias
    curve: np.ndarray  # int16 (256,)
    noise: np.ndarray  # int32 (stride of level 0, 2): gain and offset
    task: str | None = None  # as `purpose.of` tells it; no part of the blob
    healthy_below: int | None = None  # a joint model's logit for `Stop`, × ONE. No other has one

    @property
    def joint(self) -> bool:
        """Whether the state holds all three maps of `MAPS`."""
        return self.healthy_below is not None

    @property
    def lane(self) -> int:
        """The lane that a run gives. Of a joint model, that of its `task`."""
        return MAPS.get(self.task or "", 0) if self.joint else 0

    @property
    def stop(self) -> Stop:
        """For a run that needs no depth: a joint model ends early where it sees nothing."""
        return (
            Stop() if self.healthy_below is None else Stop(healthy_below=self.healthy_below / ONE)
        )

    def as_task(self, task: str) -> "Model":
        """A joint model whose runs give the map of `task`. Any other model stays as it is."""
        task = purpose.task_named(task)
        return replace(self, task=task) if self.joint else self

    @cached_property
    def blob(self) -> bytes:
        body = _section([len(self.levels), IMAGE, self.reflect, self.joint], "u1", 4)
        body += _section([self.logit_scale, self.healthy_below or 0], "<i4", 12)
        body += _section(self.mix, "<i4") + _section(self.curve, "<i2")
        for v in self.levels:
            shape = [v.size, v.steps, v.channels, len(v.hidden.bias), v.fire, v.dither_bits]
            body += _section(shape, "<u2") + _section(v.zero, "i1") + _section(v.unit, "<u4")
            for layer in (v.banks, v.hidden, v.update):
                groups = layer.weights.reshape(len(layer.shift), LANES, -1).transpose(0, 2, 1)
                body += _section(groups, "i1") + _section(layer.bias, "<i4")
                body += _section(layer.shift, "u1")
        body += _section(self.noise, "<i4")
        return (
            MAGIC
            + _section([VERSION + self.joint, 16 + len(body), zlib.crc32(body)], "<u4", 4)
            + body
        )

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(self.blob).hexdigest()

    def save(self, path: str | Path) -> None:
        write_whole(Path(path), self.blob)


def _section(values: list[int] | np.ndarray, dtype: DTypeLike, multiple: int = LANES) -> bytes:
    stored = np.asarray(values).astype(dtype)
    if not np.array_equal(stored, values):
        raise CapsuleError(f"The model holds a number that a blob cannot store as {stored.dtype}.")
    return stored.tobytes() + bytes(-stored.nbytes % multiple)


def parse(blob: bytes) -> Model:
    """The model in a blob. The C engine checks it, so Python accepts just what the chip does."""
    try:
        _native.check(blob)
    except ValueError as error:
        raise CapsuleError(f"The engine refuses the model: {error}.") from error
    at = 32

    def take(dtype: DTypeLike, *shape: int) -> np.ndarray:
        nonlocal at
        array = np.frombuffer(blob, dtype, int(np.prod(shape)), at).reshape(shape)
        at += whole_vectors(array.nbytes)
        return array

    def layer(outputs: int, inputs: int) -> Layer:
        groups = whole_vectors(outputs) // LANES
        weights = take("i1", groups, inputs, LANES).transpose(0, 2, 1).reshape(-1, inputs)
        return Layer(weights, take("<i4", groups * LANES), take("u1", groups))

    count, fixed, reflect, is_joint = blob[16:20]
    mix, curve, levels = take("<i4", 3, 4), take("<i2", 256), []
    for _ in range(count):
        size, steps, channels, units, fire, bits = take("<u2", 6).tolist()
        stride = whole_vectors(channels)
        zero, unit = take("i1", stride), take("<u4", stride)
        layers = layer(2 * stride, 9), layer(units, 3 * stride), layer(channels - fixed, units)
        levels.append(Stage(size, steps, channels, fire, bits, zero, unit, *layers))
    noise = take("<i4", len(levels[0].zero), 2)
    scale, below = np.frombuffer(blob, "<i4", 2, 20).tolist()
    task, below = ("joint", below) if is_joint else (purpose.of(levels, {}), None)
    return Model(size, tuple(levels), bool(reflect), scale, mix, curve, noise, task, below)
