"""Many recordings at once, on Dask. Each is one task, which another worker can resume."""

import os
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from tqdm import tqdm

from capsulelib.data.frames import recordings, say_skipped
from capsulelib.data.paths import folded, name_of
from capsulelib.engine.native import cores
from capsulelib.errors import CapsuleError
from capsulelib.pipeline.analysis import Analysis
from capsulelib.pipeline.folder import Summary
from capsulelib.pipeline.folder import run as run_one

Outcome = Summary | str  # or why the whole recording failed
# Dask would have malloc hand each freed array back to the system, which makes the next one slow.
# It sets that in our own environment, so the caller's later child processes would inherit it too.
KEEP_HEAP = {"distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None}


def run(
    inputs: Sequence[str | Path],
    out: str | Path,
    analysis: Any,
    scheduler: str | None = None,
    workers: int | None = None,
    overwrite: bool = False,
) -> dict[Path, Outcome]:
    """Each folder's outcome. One input goes into `out`, and each of several into `out`/<its name>.

    Each video in a folder of videos is an input. The workers of a `scheduler` need capsulelib,
    and these same paths. With none, `workers` processes start here. A single input then needs no
    Dask, and its failure is raised.
    """
    if workers is not None and workers < 1:
        raise CapsuleError(f"workers is 1 or more, not {workers}.")
    given = [Path(os.path.abspath(input)) for input in inputs]
    folders = _folders(given, Path(out))
    if list(folders.values()) == given[:1] and not scheduler:
        return {Path(out): run_one(inputs[0], out, analysis, overwrite=overwrite)}
    for input in given:
        with suppress(CapsuleError):  # it becomes that input's outcome
            say_skipped(input)
    import dask
    from distributed import Client, KilledWorker, LocalCluster, as_completed

    analysis = replace(analysis)  # without any model that it has loaded
    replace(analysis).identity()  # bad weights fail here, and once
    with ExitStack() as stack:
        count = min(len(folders), workers or cores())
        stack.enter_context(dask.config.set(KEEP_HEAP))
        address = scheduler or stack.enter_context(
            LocalCluster(
                n_workers=count, threads_per_worker=1, memory_limit=None, dashboard_address=None
            )
        )
        try:
            client = stack.enter_context(Client(address, timeout=20, set_as_default=False))
        except (OSError, ValueError) as error:
            raise CapsuleError(f"No Dask scheduler answers at {scheduler}: {error}") from error
        tasks = {
            client.submit(_one, input, folder.absolute(), analysis, overwrite, pure=False): folder
            for folder, input in folders.items()
        }
        outcomes = {}
        for task in tqdm(as_completed(tasks, loop=client.loop), total=len(tasks), disable=None):
            try:
                outcomes[tasks[task]] = task.result()
            except KilledWorker:
                outcomes[tasks[task]] = "Every worker that took this recording died."
            except (CancelledError, OSError):
                outcomes[tasks[task]] = (
                    "The connection to the Dask scheduler was lost. The same command resumes."
                )
    return {folder: outcomes[folder] for folder in folders}


def _folders(inputs: list[Path], out: Path) -> dict[Path, Path]:
    found = []
    for input in inputs:
        top = Path() if len(inputs) == 1 else Path(_name(input))
        for path in recordings(input):
            below = "" if path == input else path.relative_to(input).with_name(_name(path))
            found.append((name_of(top / below), path))
    if twice := [name for name, n in Counter(folded(name) for name, _ in found).items() if n > 1]:
        raise CapsuleError(f"Two inputs are named {twice[0]}, and would share a folder of results.")
    return {out / name: path for name, path in found}


def _name(input: Path) -> str:
    """Without its extension. A DICOM file may have none, and dots in its name."""
    return input.name if input.is_dir() or input.suffix[1:].isdecimal() else input.stem


def _one(input: Path, out: Path, analysis: Analysis, overwrite: bool) -> Outcome:
    try:
        return run_one(input, out, analysis, progress=False, threads=1, overwrite=overwrite)
    except (CapsuleError, OSError) as error:
        return str(error)
