"""The shipped models' instruction counts. `python -m capsulelib.device.counts` stores them anew."""

from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from tqdm import tqdm

from capsulelib import engine
from capsulelib.data import paths, view, wcebleedgen
from capsulelib.data.images import read_image
from capsulelib.device import shipped as on_chip
from capsulelib.device import toolchain
from capsulelib.device.emulate import KERNELS, emulate
from capsulelib.engine.calibration import shipped_frames
from capsulelib.experiment import results
from capsulelib.tasks.bleeding import shipped

STORED = results.ASSETS / "device" / "counts"
COMMAND = "python -m capsulelib.device.counts"
WEIGHTS = {
    "capsule": shipped.DEFAULT,
    "paper": shipped.FOLDER / "paper" / "fold0.safetensors",
    "depth": on_chip.PATHS["depth"],
    "screen": on_chip.PATHS["screen"],
}
GROUPS = {
    "bleeding": ["capsule"],
    "depth": ["depth"],
    "screen": ["screen"],
    "bleeding and depth": ["capsule", "depth"],
    "all three": ["capsule", "depth", "screen"],
}
FRAMES_A_SOURCE = 4
BUDGET = {"instructions": 8_000_000, "ram_bytes": 200 * 1024}  # of "capsule" on the vector unit


def common_frame(size: int) -> np.ndarray:
    """The phantom frame that every row of the comparison runs on: the same bytes everywhere."""
    return shipped_frames(size)[0]


def compiler() -> str:
    return toolchain.call([toolchain.COMPILER, "-dumpversion"]).stdout.decode().strip()


def measure(data: Path) -> results.Result:
    """Each model with each set of kernels on one frame; then a search for the worst frame."""
    models = {name: engine.load(path) for name, path in WEIGHTS.items()}
    runs = [
        (name, kernels, "phantom", "common", common_frame(model.size), 0)
        for name, model in models.items()
        for kernels in KERNELS
    ]
    trials = list(_trials(data, models["capsule"].size))
    runs += [(name, "pie", *trial) for name in GROUPS["all three"] for trial in trials]
    rows = []
    for name, kernels, source, frame, pixels, seed in tqdm(runs, "Emulating", unit="frame"):
        run = emulate(models[name], pixels, kernels, seed)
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
    """Each of GROUPS on the vector unit, every model on its worst frame. They share an arena."""
    costs = ["instructions", "blob_bytes", "ram_bytes"]
    worst = table.query("kernels == 'pie'").groupby("configuration")[costs].max()
    found = pd.DataFrame({group: worst.loc[names].sum() for group, names in GROUPS.items()}).T
    shared = worst["ram_bytes"] - worst["blob_bytes"]
    return found.assign(ram_bytes=found["blob_bytes"] + [shared[n].max() for n in GROUPS.values()])


def _trials(data: Path, size: int) -> Iterator[tuple[str, str, np.ndarray, int]]:
    """(source, frame, pixels, seed). Pixels decide a few branches, and the seed who fires."""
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
