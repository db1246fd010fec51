"""Depth maps and point clouds for a user's frames, on the int8 engine. Free of torch."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from capsulelib import engine, outputs
from capsulelib.data import view
from capsulelib.data.images import as_rgb
from capsulelib.depth import clouds, maps, shipped


class DepthEstimator:
    """`weights` is a .safetensors or .nca file; by default the shipped "capsule" model."""

    def __init__(self, weights: str | Path | None = None, seed: int = 0) -> None:
        self.model, self.seed = engine.load(weights or shipped.DEFAULT), seed

    def __call__(self, image: ArrayLike) -> np.ndarray:
        """Depth at the frame's size, where the nearest wall is 1. It is NaN outside the view."""
        return self.many([image])[0]

    def many(self, images: Sequence[ArrayLike]) -> list[np.ndarray]:
        """Several frames, on all cores."""
        if not len(images):
            return []
        frames = [as_rgb(image) for image in images]
        small = np.stack([view.shrink(frame, self.model.size) for frame in frames])
        answers = engine.run(self.model, small, self.seed).logits
        return [maps.depth(view.enlarge(*pair)) for pair in zip(answers, frames, strict=True)]


def depth_files(
    input: str | Path,
    out: str | Path,
    estimator: DepthEstimator | None = None,
    ply: bool = False,
    field_of_view: float = clouds.FIELD_OF_VIEW,
) -> outputs.Summary:
    """Write `out`/depth/<name>.png, with `ply` `out`/clouds/<name>.ply, and `out`/frames.csv."""
    estimator = estimator or DepthEstimator()
    clouds.check(field_of_view)

    def work(images: list[np.ndarray]) -> Iterator[outputs.Output]:
        for image, depth in zip(images, estimator.many(images), strict=True):
            levels = np.rint(np.nan_to_num(depth) * (65535 / maps.FARTHEST)).astype(np.uint16)
            cloud = [clouds.ply(image, depth, field_of_view)] if ply else []
            yield outputs.Output([], [outputs.png(levels), *cloud])

    folders = {"depth": ".png", "clouds": ".ply"} if ply else {"depth": ".png"}
    return outputs.write(input, out, [], folders, work)
