"""What each way of stopping costs, and what it loses, on the bleeding recording."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from tqdm import tqdm

from capsulelib.data import kvasir, view
from capsulelib.data.files import sha256
from capsulelib.data.images import read_image
from capsulelib.data.paths import find_images, has_files
from capsulelib.experiment.results import Result
from capsulelib.experiment.runner import Run
from capsulelib.models.nca import stopping
from capsulelib.models.nca.config import NEVER, Stop
from capsulelib.models.nca.model import NCA
from capsulelib.tasks.bleeding.auxiliary import BLEEDING_VIDEOS
from capsulelib.tasks.bleeding.batches import SIZE, Batches
from capsulelib.tasks.bleeding.metrics import compare
from capsulelib.tasks.bleeding.models import load_automaton
from capsulelib.tasks.bleeding.sets import Dataset, read_pair

VIDEO, SOURCE = BLEEDING_VIDEOS[1], "b4"  # WCEBleedGen's b4 is this video's blood, in fold 0
THRESHOLDS = (0.005, 0.01, 0.02, 0.05, 0.1, 0.2)  # the paper's text has 0.1, its code 0.01
FIXED_STEPS = (5, 10, 14, 20, 30, 40, 60)
HEALTHY_BELOW = (-7, -6, -5, -4, -3, -2, -1, 0)
AFFORDABLE = 0.01  # as on the recording
CHUNK = 4

# policy, setting, frame, logits, steps, cell updates
Answer = tuple[str, float, int, np.ndarray, int, int]


@dataclass(frozen=True)
class Recording:
    name: str
    table: pd.DataFrame  # `number` in the video, and whether it is labelled `bleeding`
    images: list[np.ndarray]
    masks: dict[int, np.ndarray]  # by row, for the bleeding frames that have one

    @property
    def frames(self) -> torch.Tensor:
        return torch.tensor(np.stack([view.shrink(image, SIZE) for image in self.images])).float()


def kvasir_recording(data_dir: Path, dataset: Dataset) -> Recording:
    """The labelled frames of the video. A blood frame takes the mask of its WCEBleedGen copy."""
    found = find_images(data_dir / "kvasir-capsule") + find_images(data_dir / "recordings")
    paths = {path.stem: path for path in found}
    rows = kvasir.labels(data_dir / "kvasir-capsule").query("video == @VIDEO")
    rows = rows.assign(bleeding=rows["label"] == kvasir.BLOOD)
    table = rows.groupby("number", as_index=False)["bleeding"].any()
    table = table[[f"{VIDEO}_{n}" in paths for n in table["number"]]].reset_index(drop=True)
    images = [read_image(paths[f"{VIDEO}_{n}"]) for n in table["number"]]
    copies = [read_pair(row) for row in dataset.table.query("source == @SOURCE").itertuples()]
    thumbnails = np.stack([view.shrink(image, 16) for image, _ in copies]).astype(float)
    masks = {}
    for row in table.index[table["bleeding"]]:
        distance = np.abs(thumbnails - view.shrink(images[row], 16)).mean((1, 2, 3))
        if distance.min() < 3:  # grey levels: the two sets were resized and compressed apart
            images[row], masks[row] = copies[distance.argmin()]
    return Recording(f"Kvasir-Capsule video {VIDEO}", table, images, masks)


def fold_recording(dataset: Dataset) -> Recording:
    """For other data than the paper's video: the frames that model 0 did not see, in order."""
    rows = dataset.table.query("fold == 0").reset_index(drop=True)
    images, masks = zip(*map(read_pair, rows.itertuples()), strict=True)
    gaps = (rows["source"] != rows["source"].shift()).cumsum()  # a new source follows no frame
    table = pd.DataFrame({"number": rows.index + gaps, "bleeding": rows["bleeding"]})
    return Recording(f"{dataset.name}, fold 0", table, list(images), dict(enumerate(masks)))


def recording(data_dir: Path, dataset: Dataset) -> Recording:
    if dataset.name == "wcebleedgen" and has_files(data_dir / "kvasir-capsule"):
        return kvasir_recording(data_dir, dataset)
    return fold_recording(dataset)


def choose_exit(model: NCA, batches: Batches) -> float:
    """The highest `healthy_below` that costs at most AFFORDABLE of the validation frames' Dice."""
    frames, masks = batches.plain(batches.validation)

    def dice(stop: Stop) -> float:
        found = stopping.run(model, torch.from_numpy(frames).float(), stop).logits > 0
        return pd.DataFrame(map(compare, found, masks))["dice"].mean()

    least = dice(NEVER) - AFFORDABLE
    safe = [below for below in HEALTHY_BELOW if dice(Stop(healthy_below=below)) >= least]
    return max(safe, default=min(HEALTHY_BELOW))


def score(run: Run) -> Result:
    """Every stopping policy, for model 0 of both automata."""
    paths = [run.of(name).weights("fold0.safetensors") for name in run.recipe.needs]
    single, multiscale = map(load_automaton, paths)
    frames = recording(run.settings.data_dir, run.data)
    below = choose_exit(multiscale, Batches(run.data, 0))
    record = {"recording": frames.name, "sha256": sha256(paths), "healthy_below": below}
    return Result(measure(single, multiscale, frames), record)


def measure(single: NCA, multiscale: NCA, recording: Recording) -> pd.DataFrame:
    """One row a model, policy, setting and frame."""
    frames, rows = recording.frames, []
    follows = (recording.table["number"].diff() == 1).to_numpy()
    trials = [
        ("encapsulate", _one_level(single, frames)),
        ("encapsulate", _carried(single, frames, follows, cold=14, warm=5)),
        ("multiscale", _cascade(multiscale, frames)),
        (
            "multiscale",
            _carried(multiscale, frames, follows, multiscale.config.levels[0].steps, warm=1),
        ),
    ]
    for model, answers in trials:
        for policy, setting, i, logits, steps, updates in tqdm(answers, model, unit=" answers"):
            mask = view.enlarge(logits, recording.images[i]) > 0
            scores = compare(mask, recording.masks.get(i, np.zeros_like(mask)))
            rows.append((model, policy, setting, i, steps, updates, scores["dice"], scores["area"]))
    columns = ["model", "policy", "setting", "row", "steps", "updates", "dice", "area"]
    table = pd.DataFrame(rows, columns=columns).join(recording.table, on="row")
    return table.sort_values(columns[:4], ignore_index=True).drop(columns="row")


def _one_level(model: NCA, frames: torch.Tensor) -> Iterator[Answer]:
    """Stopping only cuts a run short, so one whole run holds the answers of all these policies."""
    whole = model.config.steps
    updates = np.cumsum([stopping.fired(model.config, 0, step, 0) for step in range(whole)])
    for first in range(0, len(frames), CHUNK):
        run = stopping.evolve(model, frames[first : first + CHUNK])
        logits, changes = zip(*((model.read(s).numpy(), c) for s, c in run), strict=True)
        ends = {("rule", t): stopping.stops(np.stack(changes), Stop(t)) for t in THRESHOLDS}
        for policy, steps in [("full", whole), *(("fixed", steps) for steps in FIXED_STEPS)]:
            ends[policy, steps] = np.full(len(changes[0]), steps)
        for (policy, setting), stops in ends.items():
            for i, end in enumerate(stops):
                yield policy, setting, first + i, logits[end - 1][i], end, updates[end - 1]


def _cascade(model: NCA, frames: torch.Tensor) -> Iterator[Answer]:
    policies = [("exit", below, Stop(healthy_below=below)) for below in HEALTHY_BELOW]
    for policy, setting, stop in [("full", model.config.steps, NEVER), *policies]:
        for first in range(0, len(frames), 4 * CHUNK):
            run = stopping.run(model, frames[first : first + 4 * CHUNK], stop)
            for i, logits in enumerate(run.logits):
                yield policy, setting, first + i, logits, run.steps[i], run.updates[i]


def _carried(
    model: NCA, frames: torch.Tensor, follows: np.ndarray, cold: int, warm: int
) -> Iterator[Answer]:
    """The first level takes `warm` steps from the previous frame's state; after a gap, `cold`."""
    afresh, onwards, carry = stopping.shortened(model, cold), stopping.shortened(model, warm), None
    for i, frame in enumerate(frames[:, None]):
        run = (
            stopping.run(onwards, frame, carry=carry) if follows[i] else stopping.run(afresh, frame)
        )
        carry = run.carry
        yield "carry", warm, i, run.logits[0], run.steps[0], run.updates[0]
