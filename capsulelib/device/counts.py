"""The shipped models' instruction counts. `python -m capsulelib.device.counts` stores them anew."""

from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from capsulelib import engine
from capsulelib.data import paths, view, wcebleedgen
from capsulelib.data.images import read_image
from capsulelib.device import toolchain
from capsulelib.device.emulate import KERNELS, emulate
from capsulelib.engine.calibration import shipped_frames
from capsulelib.experiment import results
from capsulelib.models import registry
from capsulelib.models.nca.config import Stop

STORED = results.ASSETS / "device" / "counts"
COMMAND = "python -m capsulelib.device.counts"
WEIGHTS = {name: registry.MODELS[name] for name in ("multiscale", "encapsulate", "joint")}
WEIGHTS["depth"] = registry.MODELS["multiscale-depth"]
GROUPS = {
    "bleeding": ["multiscale"],
    "depth": ["depth"],
    "bleeding and depth": ["multiscale", "depth"],
    "joint": ["joint"],
}
FRAMES_A_SOURCE = 4
BUDGET = {"instructions": 8_000_000, "ram_bytes": 200 * 1024}  # tests hold the segmenter to these


def common_frame(size: int) -> np.ndarray:
    """The stored phantom frame on which all models and kernels are compared."""
    return shipped_frames(size)[0]


def compiler() -> str:
    return toolchain.call([toolchain.COMPILER, "-dumpversion"]).stdout.decode().strip()


def measure(data: Path) -> results.Result:
    """Count each model with each set of kernels on one frame, then search for the worst frame."""
    models = {name: engine.load(path) for name, path in WEIGHTS.items()}
    runs: list[tuple[Any, ...]] = [
        (name, kernels, "phantom", "common", common_frame(model.size), 0)
        for name, model in models.items()
        for kernels in KERNELS
    ]
    searched = [name for name in (*GROUPS["bleeding and depth"], "joint")]
    trials = list(_trials(data, models[searched[0]].size))
    runs += [(name, "pie", *trial) for name in searched for trial in trials]
    runs += [
        ("joint", "pie", "phantom, stopped early", *found) for found in _stopped(models["joint"])
    ]
    rows = []
    for name, kernels, source, frame, pixels, *options in tqdm(runs, "Emulating", unit="frame"):
        run, seed = emulate(models[name], pixels, kernels, *options), options[0]
        costs = run.steps, run.instructions, run.ram_bytes, run.ram["weights"]
        rows.append((name, kernels, source, frame, seed, *costs))
    columns = "configuration kernels source frame seed steps instructions ram_bytes blob_bytes"
    table = pd.DataFrame(rows, columns=columns.split())
    record = {
        "data": list(table["source"].unique()),
        "weights": {k: path.relative_to(results.ASSETS).as_posix() for k, path in WEIGHTS.items()},
        "blobs": {name: model.fingerprint for name, model in models.items()},
        "compiler": compiler(),
        "command": COMMAND,
    }
    return results.Result(table, record)


def totals(table: pd.DataFrame) -> pd.DataFrame:
    """The cost of each of GROUPS on the vector unit, with every model on its own worst frame."""
    costs = ["instructions", "blob_bytes", "ram_bytes"]
    worst = table.query("kernels == 'pie'").groupby("configuration")[costs].max()
    groups = {group: names for group, names in GROUPS.items() if set(names) <= set(worst.index)}
    found = pd.DataFrame({group: worst.loc[names].sum() for group, names in groups.items()}).T
    shared = worst["ram_bytes"] - worst["blob_bytes"]  # models run in turn, in one arena
    found["ram_bytes"] = found["blob_bytes"] + [shared[names].max() for names in groups.values()]
    return found


def _stopped(model: engine.Model) -> Iterator[tuple[str, np.ndarray, int, Stop]]:
    """(frame, pixels, seed, stop) of a run that ends at each coarse level."""
    frames, found = shipped_frames(model.size), {}
    for stop in (Stop(healthy_below=logit / 2) for logit in range(-16, 17)):
        for number, steps in enumerate(engine.run(model, frames, stop=stop).steps):
            found[steps] = str(number), frames[number], 0, stop
    yield from (found[steps] for steps in sorted(found)[:-1])


def _trials(data: Path, size: int) -> Iterator[tuple[str, str, np.ndarray, int]]:
    """(source, frame, pixels, seed) of each run. Pixels and seed both change the count a little."""
    rng, shape = np.random.default_rng(0), (size, size, 3)
    for number, frame in enumerate(shipped_frames(size)[1:FRAMES_A_SOURCE], 1):
        yield "phantom", str(number), frame, 0
    for colour in product((0, 255), repeat=3):
        yield "pure colours, noise", f"#{bytes(colour).hex()}", np.full(shape, colour, np.uint8), 0
    yield "pure colours, noise", "noise", rng.integers(256, size=shape, dtype=np.uint8), 0
    for seed in range(1, FRAMES_A_SOURCE):
        yield "phantom, other seeds", "0", common_frame(size), seed
    if paths.has_files(data / "wcebleedgen"):
        table = wcebleedgen.read(data / "wcebleedgen")
        for row in table.groupby("bleeding").sample(FRAMES_A_SOURCE, random_state=0).itertuples():
            yield "WCEBleedGen", row.frame, view.shrink(read_image(row.image), size), 0


if __name__ == "__main__":
    measure(paths.data_dir()).save(STORED)
