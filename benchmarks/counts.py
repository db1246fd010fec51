"""Store the shipped automata's instructions and RAM on the chip, counted under QEMU.

With names, such as `python benchmarks/counts.py joint`, only those are counted again.
"""

import sys
from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
from tqdm import tqdm

from capsulelib import engine
from capsulelib.data.files import ASSETS
from capsulelib.device import toolchain
from capsulelib.device.emulate import KERNELS, emulate
from capsulelib.engine.blob import TOP, Layer
from capsulelib.experiment import results
from capsulelib.models import registry
from capsulelib.models.nca import probe
from capsulelib.models.nca.config import NEVER, Stop

STORED = ASSETS / "device" / "counts"
COMMAND = "python benchmarks/counts.py"
MODELS = ("joint", "multiscale", "multiscale-depth", "encapsulate")
COLUMNS = "configuration kernels source frame seed steps instructions ram_bytes blob_bytes".split()


def compiler() -> str:
    return toolchain.call([toolchain.COMPILER, "-dumpversion"]).stdout.decode().strip()


def count(name: str, model: engine.Model) -> Iterator[tuple]:
    """Both sets of kernels on a common frame, then a search for the worst frame of a cascade."""
    common = probe.frames(model.size)[0]

    def row(source, frame, pixels=common, kernels="pie", seed=0, model=model, stop=NEVER):
        run = emulate(model, pixels, kernels, seed, stop)
        costs = run.steps, run.instructions, run.ram_bytes, run.ram["weights"]
        return name, kernels, source, frame, seed, *costs

    for kernels in KERNELS:
        yield row("phantom", "common", kernels=kernels)
    if len(model.levels) == 1:
        return
    for colour in product((0, 255), repeat=3):  # a colour that saturates takes a longer branch
        yield row("pure colours", f"#{bytes(colour).hex()}", np.full_like(common, colour))
    if any(level.fire < 256 for level in model.levels):
        for seed in (1, 2, 3):
            yield row("phantom, other seeds", "0", seed=seed)
    for level in range(1, len(model.levels) - 1 if model.joint else 0):
        ending = healthy_after(model, level)
        yield row("phantom, stopped early", "0", model=ending, stop=Stop(healthy_below=1))


def healthy_after(model: engine.Model, last: int) -> engine.Model:
    """A model of the same shape, and so the same cost, whose logits first fall in level `last`."""
    levels = []
    for index, level in enumerate(model.levels):
        weights, bias, shift = vars(level.update).values()
        push = np.full_like(bias, 2 * TOP if index < last else -2 * TOP)
        levels.append(replace(level, update=Layer(0 * weights, push, 0 * shift)))
    return replace(model, levels=tuple(levels))


def store(names: list[str]) -> None:
    old = results.load(STORED)
    models = {name: engine.load(name) for name in names}
    rows = (row for name, model in models.items() for row in count(name, model))
    new = pd.DataFrame(list(tqdm(rows, "Emulating", unit=" frames")), columns=COLUMNS)
    both = {name: new if name in names else old.table for name in MODELS}
    table = pd.concat(rows[rows["configuration"] == name] for name, rows in both.items())
    blobs = old.record["blobs"] | {name: model.fingerprint for name, model in models.items()}
    record = {
        "data": list(table["source"].unique()),
        "weights": {name: registry.MODELS[name].relative_to(ASSETS).as_posix() for name in MODELS},
        "blobs": {name: blobs[name] for name in MODELS},
        "compiler": compiler(),
        "command": COMMAND,
    }
    results.Result(table, record).save(STORED)


if __name__ == "__main__":
    if not set(sys.argv[1:]) <= set(MODELS):
        sys.exit(f"The models that are counted are {', '.join(MODELS)}.")
    store(sys.argv[1:] or list(MODELS))
