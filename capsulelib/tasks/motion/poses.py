"""From matched points and a guess of their depth to the camera's motion.

A pose is 4 x 4, from the later camera to the earlier. x is right, y down and z ahead.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from capsulelib.tasks.motion import views
from capsulelib.tasks.motion.adjustment import Points, adjust
from capsulelib.tasks.motion.matching import FEWEST, SPACING, Matches

SPREAD = 0.3  # how far a guessed disparity may be off, as a share of itself
NOISE = 0.1  # pixels: no match is taken to be more exact than this
ROUGHLY, EXACTLY = 3.0, 1.0  # pixels from where a motion puts a point: for `ransac`, and `refine`
TOGETHER = 16  # pairs in one adjustment: more would not stay in the cache


class Step(NamedTuple):
    """Lengths are in units of the earlier frame's distance to the wall."""

    pose: np.ndarray
    wall: float  # the later frame's distance to the wall


STILL = Step(np.eye(4), 1.0)


class Fit(NamedTuple):
    step: Step
    agree: np.ndarray  # bool, for each match
    points: np.ndarray  # (2, n, 2): those that agree, in both views
    disparity: np.ndarray  # (2, n): theirs in both views, as their parallax corrects it


class Pair(NamedTuple):
    matches: Matches
    before: np.ndarray  # the earlier view's `nearness`
    after: np.ndarray


def ransac(matches: Matches, before: np.ndarray, after: np.ndarray) -> Fit | None:
    """OpenCV's perspective-n-point, which takes the depth as it is."""
    if len(matches.start) < matches.needed:
        return None
    disparity = views.at(before, matches.start)
    first, seen = (views.rays(points, matches.focal) for points in matches[:2])
    points, limit = first / disparity[:, None], ROUGHLY / matches.focal
    found, turn, shift, inliers = cv2.solvePnPRansac(
        points, seen[:, :2].copy(), np.eye(3), np.zeros(4), reprojectionError=limit
    )
    if not found or len(inliers) < matches.needed or not np.isfinite(shift).all():
        return None
    rotation, shift = cv2.Rodrigues(turn)[0], shift.ravel()
    both = np.stack([disparity, 1 / (points @ rotation[2] + shift[2]).clip(1e-3)])
    agree = np.zeros(len(points), bool)
    agree[inliers.astype(int)] = True
    return _fit(rotation, shift, matches, after, both, agree)


def refine(pairs: Sequence[Pair], spread: float = SPREAD) -> list[Fit | None]:
    """The motion of each of one camera's pairs by `adjust`, or None if too few matches agree."""
    fits: list[Fit | None] = [None] * len(pairs)
    enough = [i for i, (matches, _, _) in enumerate(pairs) if len(matches.start) >= matches.needed]
    for start in range(0, len(enough), TOGETHER):
        numbers = enough[start : start + TOGETHER]
        focal = pairs[numbers[0]].matches.focal
        found = adjust(_points([pairs[i] for i in numbers]), NOISE / focal, spread)
        for row, number in enumerate(numbers):
            matches, _, after = pairs[number]
            count = len(matches.start)
            agree = found.distance[row, :count] * focal < EXACTLY
            if agree.sum() >= matches.needed:
                motion = found.rotation[row], found.shift[row]
                fits[number] = _fit(*motion, matches, after, found.disparity[:, row, :count], agree)
    return fits


def linked(fits: Sequence[Fit | None]) -> list[Step | None]:
    """The steps of consecutive fits, each in the unit that the one before left off with.

    Two fits share a frame, and both measured its disparity. The ratio carries the scale along.
    """
    steps: list[Step | None] = []
    for earlier, this in zip([None, *fits], fits, strict=False):
        if earlier is None or this is None:
            steps.append(this and this.step)
            continue
        x, y = (earlier.points[1, :, None, i] - this.points[0, :, i] for i in (0, 1))
        old, new = np.nonzero(x * x + y * y < (0.7 * SPACING) ** 2)
        ratios = this.disparity[0, new] / earlier.disparity[1, old]
        scale = np.median(ratios) / earlier.step.wall if len(old) >= FEWEST else 1
        pose = this.step.pose.copy()
        pose[:3, 3] *= scale
        steps.append(Step(pose, this.step.wall * scale))
    return steps


def path(steps: Iterable[Step]) -> list[Step]:
    """Every frame against the first, which is included."""
    found = [STILL]
    for step in steps:
        pose, (last, unit) = step.pose.copy(), found[-1]
        pose[:3, 3] *= unit
        found.append(Step(last @ pose, unit * step.wall))
    return found


def degrees(pose: np.ndarray) -> np.ndarray:
    """The rotation vector: pitch, yaw and roll. A picture that turns anticlockwise has roll > 0."""
    return np.degrees(cv2.Rodrigues(pose[:3, :3])[0].ravel())


def _points(pairs: Sequence[Pair]) -> Points:
    counts = np.array([len(pair.matches.start) for pair in pairs])
    real = np.arange(counts.max()) < counts[:, None]
    first, seen = np.ones((2, 3, *real.shape))
    guess = np.ones(real.shape)
    for row, (matches, before, _) in enumerate(pairs):
        own = slice(counts[row])
        first[:, row, own] = views.rays(matches.start, matches.focal).T
        seen[:, row, own] = views.rays(matches.end, matches.focal).T
        guess[row, own] = views.at(before, matches.start)
    return Points(first, seen[:2], guess, real)


def _fit(
    rotation: np.ndarray,
    shift: np.ndarray,
    matches: Matches,
    after: np.ndarray,
    disparity: np.ndarray,
    agree: np.ndarray,
) -> Fit:
    pose = np.eye(4)
    pose[:3] = rotation.T @ np.column_stack([np.eye(3), -shift])
    wall = np.median((views.at(after, matches.end) / disparity[1])[agree])
    return Fit(Step(pose, float(wall)), agree, np.stack(matches[:2])[:, agree], disparity[:, agree])
