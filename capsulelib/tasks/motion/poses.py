"""From matched points and a guess of their depth to the camera's motion.

A pose is 4 x 4, from the later camera to the earlier. x is right, y down and z ahead.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from capsulelib.tasks.motion import views
from capsulelib.tasks.motion.matching import FEWEST, SPACING, Matches

SPREAD = 0.3  # how far a guessed disparity may be off, as a share of itself
NOISE = 0.1  # pixels: no match is taken to be more exact than this
ROUGHLY, EXACTLY = 3.0, 1.0  # pixels from where a motion puts a point: for `ransac`, and `refine`
ROUNDS = 8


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


def estimate(
    flow: Matches, corners: Matches, before: np.ndarray, after: np.ndarray, spread: float = SPREAD
) -> Fit | None:
    """The motion that explains the matches, or None if too few agree on one.

    `before` and `after` are the views' `nearness`. All matches vote on a rough motion. The flow is
    the more exact, so its points among the winners refine that, if they are enough.
    """
    if not (rough := ransac(flow.joined(corners), before, after)):
        return None
    return refine(flow.only(rough.agree[: len(flow.start)]), before, after, spread) or rough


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
    return _fit(rotation, shift, matches, after, both, np.isin(np.arange(len(points)), inliers))


def refine(
    matches: Matches, before: np.ndarray, after: np.ndarray, spread: float = SPREAD
) -> Fit | None:
    """A bundle adjustment of two views, with a prior on each point's disparity.

    A wrong disparity moves a point only along its epipolar line, so an error in that direction
    counts for less.
    """
    if len(matches.start) < matches.needed:
        return None
    first, seen = (views.rays(points, matches.focal) for points in matches[:2])
    guess, seen = views.at(before, matches.start).astype(float), seen[:, :2]
    rotation, shift, disparity = _roll(first[:, :2], seen), np.zeros(3), guess
    for _ in range(ROUNDS):  # of Gauss and Newton
        turned = first @ rotation.T
        place, slopes = _project(turned, disparity, shift)  # (n, 2), (n, 2, 6)
        line = slopes[..., 3:] @ shift * (guess / disparity)[:, None]  # where a nearer point goes
        error = seen - place + line * (disparity / guess - 1)[:, None]
        noise = max(NOISE / matches.focal, np.median(np.hypot(*(seen - place).T)))
        along = line / ((line * line).sum(1) + (noise / spread) ** 2)[:, None]
        trust = np.eye(2) - along[:, :, None] * line[:, None]  # (n, 2, 2)
        misfit = np.einsum("ni,nij,nj->n", error, trust, error) / noise**2
        weighted = (trust @ slopes / (1 + misfit / 2)[:, None, None]).reshape(-1, 6).T  # Cauchy's
        normal = weighted @ slopes.reshape(-1, 6) + 1e-6 * np.eye(6)
        update = np.linalg.solve(normal, weighted @ error.ravel())
        rotation, shift = cv2.Rodrigues(update[:3])[0] @ rotation, shift + update[3:]
        disparity = guess * (1 + (along * (error - slopes @ update)).sum(1)).clip(0.1, 4)
        if np.abs(update).max() < 2e-4:
            break
    moved = first @ rotation.T + disparity[:, None] * shift
    ahead = moved[:, 2].clip(1e-3)
    agree = np.hypot(*(seen - moved[:, :2] / ahead[:, None]).T) * matches.focal < EXACTLY
    if agree.sum() < matches.needed:
        return None
    return _fit(rotation, shift, matches, after, np.stack([disparity, disparity / ahead]), agree)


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


def _fit(
    rotation: np.ndarray,
    shift: np.ndarray,
    matches: Matches,
    after: np.ndarray,
    disparity: np.ndarray,
    agree: np.ndarray,
) -> Fit:
    pose = np.eye(4)
    pose[:3] = rotation.T @ np.c_[np.eye(3), -shift]
    wall = np.median((views.at(after, matches.end) / disparity[1])[agree])
    return Fit(Step(pose, float(wall)), agree, np.stack(matches[:2])[:, agree], disparity[:, agree])


def _roll(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """The rotation about the optical axis that best turns one set of points into the other."""
    one, other = ((points - points.mean(0)) @ [1, 1j] for points in (start, end))
    return cv2.Rodrigues(np.array([0, 0, np.angle(np.vdot(one, other))]))[0]


def _project(
    turned: np.ndarray, disparity: np.ndarray, shift: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Where points appear, and how that changes with a small turn and with the shift."""
    moved = turned + disparity[:, None] * shift
    near = 1 / moved[:, 2].clip(0.1)
    u, v = moved[:, 0] * near, moved[:, 1] * near
    (x, y, z), d = turned.T * near, disparity * near
    slopes = [[-u * y, z + u * x, -y, d, 0 * d, -u * d], [-z - v * y, v * x, x, 0 * d, d, -v * d]]
    return np.column_stack([u, v]), np.array(slopes).transpose(2, 0, 1)
