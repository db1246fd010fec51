"""Depth maps and point clouds for a user's frames, on the int8 engine. Free of torch."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from capsulelib import engine
from capsulelib.data import view
from capsulelib.data.frames import Frame
from capsulelib.data.images import png
from capsulelib.data.view import View
from capsulelib.models import registry
from capsulelib.pipeline import folder
from capsulelib.pipeline.analysis import Analysis, Row
from capsulelib.tasks.depth import clouds, maps


class DepthEstimator:
    """`weights` is a .safetensors or .nca file, or a name in `registry.MODELS`."""

    def __init__(self, weights: str | Path | None = None, seed: int = 0) -> None:
        self.model, self.seed = engine.load(weights or registry.AUTOMATON, "depth"), seed

    def __call__(self, image: ArrayLike | View) -> np.ndarray:
        """Depth at the frame's size, where the nearest wall is 1. It is NaN outside the view."""
        return self.many([image])[0]

    def many(self, images: Sequence[ArrayLike | View]) -> list[np.ndarray]:
        """Several frames, on all cores."""
        frames = [view.of(image) for image in images]
        answers = engine.run(self.model, view.squares(frames, self.model.size), self.seed).logits
        return list(map(maps.depth, map(View.enlarge, frames, answers)))


class _Files(Analysis):
    """The analysis behind `capsule depth`."""

    columns = ("frame", "error")

    def __init__(self, estimator: DepthEstimator, ply: bool, field_of_view: float) -> None:
        view.focal_length(1, field_of_view)  # a bad angle is refused before a folder is made
        self.estimator, self.field_of_view = estimator, field_of_view
        self.folders = {"depth": ".png", "clouds": ".ply"} if ply else {"depth": ".png"}

    def rows(self, frames: list[Frame]) -> Iterator[Row]:
        images = [frame.image for frame in frames]
        for image, depth in zip(images, self.estimator.many(images), strict=True):
            levels = np.rint(np.nan_to_num(depth) * (65535 / maps.FARTHEST)).astype(np.uint16)
            row = {"depth": png(levels)}
            if "clouds" in self.folders:
                row["clouds"] = clouds.ply(image, depth, self.field_of_view)
            yield row

    def identity(self) -> list[str]:
        return [self.estimator.model.fingerprint]

    def options(self) -> dict[str, Any]:
        return {"seed": self.estimator.seed, "field_of_view": self.field_of_view}


def depth_files(
    input: str | Path,
    out: str | Path,
    estimator: DepthEstimator | None = None,
    ply: bool = False,
    field_of_view: float = view.FIELD_OF_VIEW,
    overwrite: bool = False,
) -> folder.Summary:
    """Write `out`/depth/<name>.png, with `ply` `out`/clouds/<name>.ply, and `out`/frames.csv."""
    analysis = _Files(estimator or DepthEstimator(), ply, field_of_view)
    return folder.run(input, out, analysis, overwrite=overwrite)
