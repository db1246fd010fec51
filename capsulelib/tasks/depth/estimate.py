"""Depth maps and point clouds for a user's frames, on the int8 engine. Free of torch."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from capsulelib import engine
from capsulelib.data import view
from capsulelib.data.images import png
from capsulelib.data.view import View
from capsulelib.pipeline import folder
from capsulelib.pipeline.analysis import Analysis, Output
from capsulelib.tasks.depth import clouds, maps


class DepthEstimator:
    """`weights` is a .safetensors or .nca file, or a name in `registry.MODELS`."""

    def __init__(self, weights: str | Path | None = None, seed: int = 0) -> None:
        self.model, self.seed = engine.load(weights or "joint", "depth"), seed

    def __call__(self, image: ArrayLike | View) -> np.ndarray:
        """Depth at the frame's size, where the nearest wall is 1. It is NaN outside the view."""
        return self.many([image])[0]

    def many(self, images: Sequence[ArrayLike | View]) -> list[np.ndarray]:
        """Several frames, on all cores."""
        if not len(images):
            return []
        frames = [view.of(image) for image in images]
        small = np.stack([frame.shrink(self.model.size) for frame in frames])
        answers = engine.run(self.model, small, self.seed).logits
        return list(map(maps.depth, map(View.enlarge, frames, answers)))


@dataclass(frozen=True)
class Estimating(Analysis):
    """The analysis behind `capsule depth`."""

    TIMED = False
    estimator: DepthEstimator
    ply: bool
    field_of_view: float

    def identity(self) -> list[str]:
        return [self.estimator.model.fingerprint]

    def options(self) -> dict[str, Any]:
        return {"seed": self.estimator.seed, "field_of_view": self.field_of_view}

    def folders(self) -> dict[str, str]:
        return {"depth": ".png", "clouds": ".ply"} if self.ply else {"depth": ".png"}

    def outputs(self, images: list[np.ndarray]) -> Iterator[Output]:
        for image, depth in zip(images, self.estimator.many(images), strict=True):
            levels = np.rint(np.nan_to_num(depth) * (65535 / maps.FARTHEST)).astype(np.uint16)
            cloud = [clouds.ply(image, depth, self.field_of_view)] if self.ply else []
            yield Output([], [png(levels), *cloud])


def depth_files(
    input: str | Path,
    out: str | Path,
    estimator: DepthEstimator | None = None,
    ply: bool = False,
    field_of_view: float = clouds.FIELD_OF_VIEW,
    overwrite: bool = False,
) -> folder.Summary:
    """Write `out`/depth/<name>.png, with `ply` `out`/clouds/<name>.ply, and `out`/frames.csv."""
    clouds.check(field_of_view)
    analysis = Estimating(estimator or DepthEstimator(), ply, field_of_view)
    return folder.run(input, out, analysis, overwrite=overwrite)
