"""Teacher, labels, filter, students. Whatever is already in the run's folder is kept."""

import warnings
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn
from tqdm import tqdm

from capsulelib.data import view
from capsulelib.data.images import read_image
from capsulelib.errors import CapsuleError
from capsulelib.experiment import augment, results
from capsulelib.experiment.cache import cached
from capsulelib.experiment.learner import adam
from capsulelib.models import networks
from capsulelib.models.nca.model import NCA
from capsulelib.models.pretrained import Dino, Unavailable
from capsulelib.tasks.depth import automata, losses, maps, scenes, teachers
from capsulelib.tasks.depth.automata import SCHEDULES
from capsulelib.tasks.depth.teachers import DepthHead, Teacher

SCENES = {"smoke": (8, 4), "cpu": (2400, 96), "paper": (20_000, 256)}  # training, validation
SIDE, SIZE = 96, 64  # of the frames as kept, and as a student sees them
TEACHER_SIDE = 224


@dataclass(frozen=True)
class Experiment:
    data: str
    frames: pd.DataFrame  # as `sets.load` gives them
    out_dir: Path
    teacher_name: str = "auto"  # or "dinov2-phantom", or a model on the hub or in a folder
    budget: str = "cpu"
    seed: int = 0
    device: str = "cpu"

    @cached_property
    def chosen(self) -> str:
        """ "auto" is Depth Anything V2 where it can be had, and else our own teacher."""
        if self.teacher_name != "auto":
            return self.teacher_name
        if self.budget != "smoke":
            try:
                teachers.DepthAnything()
                return teachers.DEPTH_ANYTHING
            except Unavailable:
                warnings.warn(f"no Depth Anything V2: using {teachers.PHANTOM}", stacklevel=2)
        return teachers.PHANTOM

    @cached_property
    def folder(self) -> Path:
        """Named after all that decides a result, so that no two experiments mix."""
        local = Path(self.chosen).glob("*.safetensors")
        files = [*self.frames["image"], *sorted(local)]
        digest = results.digest(self.chosen + self.frames[["frame", "part"]].to_json(), files)
        return self.out_dir / "depth" / f"{self.data}-{digest}-{self.budget}-seed{self.seed}"

    @cached_property
    def teacher(self) -> Teacher:
        if self.chosen != teachers.PHANTOM:
            return teachers.DepthAnything(self.chosen, self.device)
        dino, path = Dino(self.budget != "smoke", self.device), self.folder / "teacher.safetensors"
        if not path.exists():
            self._train_head(dino, path)
        return teachers.PhantomTeacher(dino, networks.load(path, DepthHead)[0])

    @cached_property
    def labels(self) -> np.ndarray:
        """Every frame with the teacher's map, as `scenes.pack` gives them."""

        def label() -> dict[str, np.ndarray]:
            packed, paths = [], self.frames["image"]
            for first in tqdm(range(0, len(paths), 8), "Labelling", leave=False):
                images = [view.shrink(read_image(p), TEACHER_SIDE) for p in paths[first:][:8]]
                answers = self.teacher(np.stack(images))
                packed += [scenes.pack(*pair, SIDE) for pair in zip(images, answers, strict=True)]
            return {"labels": np.stack(packed)}

        return cached(self.folder / "labels.cache", label)["labels"]

    @cached_property
    def filtered(self) -> pd.DataFrame:
        """`frames` with each map's `roughness`, and whether the filter `kept` it."""
        rough = np.array([maps.roughness(scenes.unpack(packed)[1]) for packed in self.labels])
        return self.frames.assign(roughness=rough, kept=rough > maps.FLAT)

    def path(self, name: str) -> Path:
        """The weights of the student "capsule" or "paper", trained now unless it was before."""
        if name not in ("capsule", "paper"):
            raise CapsuleError(f"there is no depth model {name!r}; there are capsule, paper")
        path = self.folder / f"{name}.safetensors"
        if not path.exists():
            self._train_student(name, path)
        return path

    def record(self, name: str | None = None) -> dict[str, Any]:
        given = {"dataset": self.data.removesuffix("+see-ai"), "teacher": self.chosen}
        given |= {"budget": self.budget, "seed": self.seed}  # type: ignore[dict-item]
        record = {"data": self.data, **given, "command": results.command("train-depth", given)}
        return record | (asdict(SCHEDULES[name][self.budget]) if name else {})

    @cached_property
    def _scenes(self) -> dict[str, Tensor]:
        counts = dict(zip(("training", "validation"), SCENES[self.budget], strict=True))
        parts = cached(
            self.folder / "scenes.cache",
            lambda: {part: scenes.rendered(part, count) for part, count in counts.items()},
        )
        return {part: torch.from_numpy(packed) for part, packed in parts.items()}

    def _train_head(self, dino: Dino, path: Path) -> None:
        """DINOv2 is slow, so each scene is randomised once, and its features are kept."""
        torch.manual_seed(self.seed)
        seen = {}
        for part, packed in self._scenes.items():
            pairs = (scenes.randomise(chunk, 2 * teachers.SIZE, 1) for chunk in packed.split(64))
            frames, true = (torch.cat(parts) for parts in zip(*pairs, strict=True))
            seen[part] = (dino(frames.byte().numpy(), teachers.GRID), frames.byte(), true)
        head, schedule = DepthHead().to(self.device), SCHEDULES["teacher"][self.budget]

        def draw(n: int) -> list[Tensor]:
            rows = torch.randint(len(seen["training"][0]), (n,))
            return [x[rows].to(self.device) for x in seen["training"]]

        def loss(patches: Tensor, frames: Tensor, true: Tensor) -> Tensor:
            return losses.relative(head(nn.functional.dropout2d(patches, 0.1), frames), true)

        @torch.no_grad()
        def validate(model: nn.Module) -> float:
            patches, frames, true = (x.to(self.device) for x in seen["validation"])
            return -losses.relative(model(patches, frames), true).item()

        curve = adam(head, loss, 4e-3, schedule).fit(draw, validate, schedule, path, self.seed)
        networks.save(head, path, self.record("teacher") | {"validation": curve}, half=True)

    def _train_student(self, name: str, path: Path) -> None:
        training, validation = (self._kept(part) for part in ("training", "validation"))
        torch.manual_seed(self.seed)
        checks = [scenes.randomise(validation, SIZE, 0)]
        if name == "capsule":
            checks.append(scenes.randomise(self._scenes["validation"], SIZE, 1))

        def draw(n: int) -> list[Tensor]:
            if name == "paper":  # crops of the teacher's labels, and nothing else
                crops = augment.move(_some(training, n).float(), SIZE, least_view=0.6)
                batch = [255 * crops[:, :3].permute(0, 2, 3, 1), crops[:, 3]]
            else:
                real = scenes.randomise(_some(training, n // 2), SIZE, 0.5)
                drawn = scenes.randomise(_some(self._scenes["training"], n // 2), SIZE, 1)
                batch = [torch.cat(pair) for pair in zip(real, drawn, strict=True)]
            return [x.to(self.device) for x in batch]

        schedule = SCHEDULES[name][self.budget]
        learner = getattr(automata, name)(schedule, self.device)
        curve = learner.fit(draw, _validator(checks, self.device), schedule, path, self.seed)
        networks.save(learner.model, path, self.record(name) | {"validation": curve})

    def _kept(self, part: str) -> Tensor:
        rows = self.filtered["part"] == part
        if self.budget != "smoke":  # an untrained teacher's maps are all flat
            rows &= self.filtered["kept"]
        if not rows.any():
            raise CapsuleError(f"{self.chosen} gives a flat map for every {part} frame")
        return torch.from_numpy(self.labels[rows])


def _some(packed: Tensor, n: int) -> Tensor:
    return packed[torch.randint(len(packed), (n,))]


def _validator(checks: list[tuple[Tensor, Tensor]], device: str) -> Callable[[nn.Module], float]:
    def validate(model: nn.Module) -> float:
        assert isinstance(model, NCA)
        answers = [(model.predict(frames.numpy(), device), true) for frames, true in checks]
        return -float(np.mean([losses.relative(torch.from_numpy(x), true) for x, true in answers]))

    return validate
