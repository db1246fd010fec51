"""Depth by distillation: a teacher labels frames, a filter drops flat maps, and students learn."""

from collections.abc import Callable
from dataclasses import asdict, replace
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn
from tqdm import tqdm

from capsulelib.data import datasets
from capsulelib.errors import CapsuleError
from capsulelib.experiment import augment
from capsulelib.experiment.cache import cached
from capsulelib.experiment.learner import adam
from capsulelib.experiment.results import Result
from capsulelib.experiment.runner import Recipe, Run
from capsulelib.models import networks
from capsulelib.models.nca.model import NCA
from capsulelib.models.pretrained import Dino
from capsulelib.tasks.depth import losses, maps, scenes, scoring, teachers
from capsulelib.tasks.depth.automata import ENCAPSULATE, MULTISCALE, SCHEDULES, STUDENTS
from capsulelib.tasks.depth.teachers import DepthHead, Teacher

SCENES = {"smoke": (8, 4), "cpu": (2400, 96), "paper": (20_000, 256)}  # training, validation
TEST_SCENES = {"smoke": 3, "cpu": 150, "paper": 600}
SIDE, SIZE = 96, 64  # of the frames as kept, and as a student sees them
FILES = {name: f"{name}.safetensors" for name in STUDENTS}
HEAD = "teacher.safetensors"


def teacher(run: Run) -> Teacher:
    """Depth Anything, or DINOv2 under the head that the run trains."""
    name, s = run.study.chosen, run.settings
    if name != teachers.PHANTOM:
        return teachers.DepthAnything(name, s.device)
    dino = Dino(s.mode != "train" or s.budget != "smoke", s.device)
    head = run.study.start and run.among_assets(HEAD) or run.weights(HEAD)  # it knows no camera
    return teachers.PhantomTeacher(dino, networks.load(head, DepthHead)[0])


def labels(run: Run) -> tuple[pd.DataFrame, np.ndarray]:
    """The frames, each with its map's `roughness` and whether it is `kept`; and the packed maps."""

    def label() -> dict[str, np.ndarray]:
        packed, paths, model = [], run.data.frames["image"], teacher(run)
        for first in tqdm(range(0, len(paths), 8), "Labelling", leave=False):
            images = datasets.pixels(paths[first:][:8], teachers.SIDE)
            answers = model(images)
            packed += [scenes.pack(*pair, SIDE) for pair in zip(images, answers, strict=True)]
        return {"labels": np.stack(packed)}

    packed = cached(run.folder / "labels.cache", label)["labels"]
    rough = np.array([maps.roughness(scenes.unpack(each)[1]) for each in packed])
    return run.data.frames.assign(roughness=rough, kept=rough > maps.FLAT), packed


def _scenes(run: Run) -> dict[str, Tensor]:
    counts = dict(zip(("training", "validation"), SCENES[run.settings.budget], strict=True))
    parts = cached(
        run.folder / "scenes.cache",
        lambda: {part: scenes.rendered(part, count) for part, count in counts.items()},
    )
    return {part: torch.from_numpy(packed) for part, packed in parts.items()}


def _train(run: Run, path: Path) -> None:
    (_train_head if path.name == HEAD else _train_student)(run, path)


def _train_head(run: Run, path: Path) -> None:
    """DINOv2 is slow, so each scene is randomised once, and its features are kept."""
    s, rendered = run.settings, _scenes(run)
    dino, seen = Dino(s.budget != "smoke", s.device), {}
    torch.manual_seed(s.seed)
    for part, packed in rendered.items():
        pairs = (scenes.randomise(chunk, 2 * teachers.SIZE, 1) for chunk in packed.split(64))
        frames, true = (torch.cat(parts) for parts in zip(*pairs, strict=True))
        seen[part] = (dino(frames.byte().numpy(), teachers.GRID), frames.byte(), true)
    head, schedule = DepthHead().to(s.device), SCHEDULES["teacher"][s.budget]

    def draw(n: int) -> list[Tensor]:
        rows = torch.randint(len(seen["training"][0]), (n,))
        return [x[rows] for x in seen["training"]]

    def loss(patches: Tensor, frames: Tensor, true: Tensor) -> Tensor:
        return losses.relative(head(nn.functional.dropout2d(patches, 0.1), frames), true)

    @torch.no_grad()
    def validate(model: nn.Module) -> float:
        patches, frames, true = (x.to(s.device) for x in seen["validation"])
        return -losses.relative(model(patches, frames), true).item()

    curve = adam(head, loss, 4e-3, schedule).fit(draw, validate, schedule, path, s.seed)
    run.save(
        head, path, asdict(schedule) | {"teacher": teachers.PHANTOM, "validation": curve}, True
    )


def _train_student(run: Run, path: Path) -> None:
    s, name, (frames, packed) = run.settings, path.stem, labels(run)
    usable = frames["kept"] | (s.budget == "smoke")  # an untrained teacher's maps are all flat
    training, validation = (
        torch.from_numpy(packed[usable & (frames["part"] == part)])
        for part in ("training", "validation")
    )
    if not len(training) or not len(validation):
        raise CapsuleError(f"{run.study.chosen} gives flat maps: too few frames are left to learn")
    rendered = {} if name == "encapsulate" else _scenes(run)
    torch.manual_seed(s.seed)
    checks = [scenes.randomise(validation, SIZE, 0)]
    if rendered:
        checks.append(scenes.randomise(rendered["validation"], SIZE, 1))
        checks.append(scenes.relight(scenes.off_centre(rendered["validation"], SIZE), 1))
        checks.append(scenes.relight(scenes.walls(validation, SIZE), 0.5))
    # The flatter half, with those that the filter dropped, lend their grain to walls.
    own = frames[frames["part"] == "training"]
    flat = torch.from_numpy(packed[own.index[own["roughness"] <= own["roughness"].median()]])

    def draw(n: int) -> list[Tensor]:
        if not rendered:  # the paper's: crops of the teacher's labels, and nothing else
            crops = augment.move(_some(training, n).float(), SIZE, least_view=0.6)
            return [255 * crops[:, :3].permute(0, 2, 3, 1), crops[:, 3]]
        real, drawn, few = training, rendered["training"], max(n // 8, 1)
        parts = (
            scenes.randomise(_some(real, 2 * few), SIZE, 0.5),
            scenes.relight(scenes.off_centre(_some(real, few), SIZE), 0.5),
            scenes.randomise(_some(drawn, 2 * few), SIZE, 1),
            scenes.relight(scenes.off_centre(_some(drawn, few), SIZE), 1),
            scenes.relight(scenes.walls(_some(flat, 2 * few), SIZE), 0.5),
        )
        return [torch.cat(each) for each in zip(*parts, strict=True)]

    schedule = SCHEDULES[name][s.budget]
    if run.study.start and rendered and s.budget != "smoke":  # it has less to learn
        schedule = replace(schedule, batches=schedule.batches // 4)
    learner = run.tuned(STUDENTS[name](schedule, s.device), path.name)
    curve = learner.fit(draw, _validator(checks, s.device), schedule, path, s.seed)
    run.save(
        learner.model, path, asdict(schedule) | {"teacher": run.study.chosen, "validation": curve}
    )


def _score(run: Run) -> Result:
    (name, model), s = run.study.teacher, run.settings
    test = run.data.part("seen", "unseen")[: 2 if s.budget == "smoke" else None]
    cases = chain(
        scoring.phantom_cases(range(TEST_SCENES[s.budget])),
        scoring.simcol3d_cases(s.data_dir),
        scoring.teacher_cases(test, model) if model else (),
    )
    students = {student: run.weights(file) for student, file in FILES.items()}
    return Result(scoring.score(scoring.predictors(students, model), cases), {"teacher": name})


def _score_flatness(run: Run) -> Result:
    frames, _ = labels(run.of("scores"))
    return Result(frames.drop(columns="image"), {"teacher": run.study.chosen})


def _some(packed: Tensor, n: int) -> Tensor:
    return packed[torch.randint(len(packed), (n,))]


def _validator(checks: list[tuple[Tensor, Tensor]], device: str) -> Callable[[nn.Module], float]:
    def validate(model: nn.Module) -> float:
        assert isinstance(model, NCA)
        answers = [(model.predict(frames.numpy(), device), true) for frames, true in checks]
        return -float(np.mean([losses.relative(torch.from_numpy(x), true) for x, true in answers]))

    return validate


_FILES, _SETTINGS = tuple(FILES.values()), [ENCAPSULATE, MULTISCALE, SCHEDULES, SCENES, TEST_SCENES]
RECIPES = {
    "scores": Recipe(_score, _train, _FILES, starts=_FILES, settings=_SETTINGS),
    "flatness": Recipe(_score_flatness, needs=("scores",)),
}
