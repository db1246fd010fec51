"""The motion between a user's frames. Free of torch."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from capsulelib import engine
from capsulelib.data import change
from capsulelib.data.pixels import as_rgb
from capsulelib.data.view import FIELD_OF_VIEW
from capsulelib.models import registry
from capsulelib.tasks.motion import matching, poses, views
from capsulelib.tasks.motion.poses import Step


class Motion(NamedTuple):
    """A frame against the one before."""

    step: Step | None  # None where tracking is lost
    change: float  # 0 for the same view, 1 for nothing in common


@dataclass(frozen=True)
class Automaton:
    """A depth automaton on the int8 engine, as a `views.Depth`."""

    model: engine.Model

    @classmethod
    def load(cls, weights: str | Path | None = None) -> "Automaton":
        return cls(engine.load(weights or registry.TRACKER, "depth"))

    def __call__(self, squares: Sequence[np.ndarray]) -> np.ndarray:
        small = [views.resized(square, self.model.size) for square in squares]
        return engine.run(self.model, np.stack(small)).logits


def track(
    images: Sequence[ArrayLike], depth: views.Depth | None, field_of_view: float = FIELD_OF_VIEW
) -> list[Motion]:
    """The motion of each frame after the first. With no `depth`, the wall is taken to be flat.

    Tracking is lost where the frames change their size.
    """
    found = []
    for _, run in groupby(map(as_rgb, images), np.shape):
        seen = views.of(list(run), field_of_view)
        near = views.nearness(seen, depth)
        flows, corners = (map(match, seen, seen[1:]) for match in (matching.flow, matching.corners))
        fits = list(map(poses.estimate, flows, corners, near, near[1:]))
        layouts = np.stack([change.layout(each.square) for each in seen])
        changes = change.between(layouts[1:], layouts[:-1]).clip(max=1).tolist()
        found += [Motion(None, 1.0), *map(Motion, poses.linked(fits), changes)]
    return found[1:]
