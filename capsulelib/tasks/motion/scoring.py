"""The four measurements. Each gives a table with a row for every `method` and `depth`."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from capsulelib.data import change, kvasir, view
from capsulelib.data.images import read_image
from capsulelib.errors import CapsuleError
from capsulelib.experiment.results import Result
from capsulelib.experiment.runner import Run
from capsulelib.tasks.motion import matching, metrics, poses, sets, tracker, views, warps
from capsulelib.tasks.motion.poses import Fit, Step

STRIDES = (1, 2, 4)  # every n-th frame of a flight
EVERY = 10  # of a recording's pairs, one in so many is also tracked backwards and in a triple
SPREADS = {"true": 0.03, "automaton": poses.SPREAD, "constant": 0.5}

Method = tuple[str, str]  # and its depth


class Clip:
    """Frames of one camera, on which every method runs."""

    def __init__(self, images: Sequence[np.ndarray], depth: views.Depth) -> None:
        self.seen = views.of(images)
        self.near = {"automaton": views.nearness(self.seen, depth)}
        self.near["constant"] = views.nearness(self.seen, None)

    def fits(self, i: int, j: int) -> dict[Method, Fit | None]:
        flow, corners = (f(self.seen[i], self.seen[j]) for f in (matching.flow, matching.features))
        found = {}
        for name, near in self.near.items():
            found["flow", name] = poses.fit(flow, near[i], near[j], SPREADS[name])
            found["ORB", name] = poses.ransac(corners, near[i], near[j])
        return found

    def steps(self, i: int, j: int) -> dict[Method, Step | None]:
        found = {method: fit and fit.step for method, fit in self.fits(i, j).items()}
        return found | {("no motion", "none"): poses.STILL}


def flights(run: Run) -> Result:
    """A row a flight and stride: the share of its pairs that is `tracked`, and its `drift`."""
    rows, depth = [], tracker.Automaton.load()
    for source, frames in tqdm(run.data.frames.groupby("source"), "Flights", leave=False):
        clip, true = (
            Clip([*map(read_image, frames["image"])], depth),
            sets.truth(frames["image"].iloc[0]),
        )
        clip.near["true"] = list(map(views.relative, 1 / true["depth"], clip.seen))
        about = {"source": source, **frames[["label", "squeeze"]].iloc[0]}
        for stride in STRIDES:
            for (method, name), steps in _paths(clip, stride):
                drift = metrics.drift(steps, true["pose"][::stride])
                found = {"tracked": np.mean(list(map(bool, steps))), "drift": drift}
                rows.append(about | {"stride": stride, "method": method, "depth": name} | found)
    return _result(rows, depth)


def _paths(clip: Clip, stride: int) -> Iterator[tuple[Method, Sequence[Step | None]]]:
    fits = [clip.fits(*pair) for pair in pairwise(range(0, len(clip.seen), stride))]
    for method in fits[0]:
        each = [pair[method] for pair in fits]
        yield method, poses.linked(each) if method[0] == "flow" else [f and f.step for f in each]
    ahead = np.eye(4)
    ahead[2, 3] = 1
    yield ("straight ahead", "none"), [Step(ahead, 1)] * len(fits)
    yield ("no motion", "none"), [poses.STILL] * len(fits)


def stills(run: Run) -> Result:
    """Each frame turned, zoomed, and beside one of another source. `true` is degrees or zoom."""
    rows, depth, frames = [], tracker.Automaton.load(), run.data.frames
    rng = np.random.default_rng(run.settings.seed)
    for frame in tqdm(frames.to_dict("records"), "Stills", leave=False):
        image, degrees = read_image(frame["image"]), rng.uniform(-45, 45)
        zoom = 1 + rng.choice([-1, 1]) * rng.uniform(0.05, 0.2)
        pairs = {
            ("turn", degrees): warps.pair(image, rng, degrees=degrees),
            ("zoom", zoom): warps.pair(image, rng, zoom=zoom),
        }
        others = frames[(frames["source"] != frame["source"]) & (frames["label"] == frame["label"])]
        if len(others):  # as they are, so that the camera's own marks could mislead
            both = image, read_image(rng.choice(others["image"]))
            pairs["unrelated", np.nan] = [view.shrink(each, warps.SIDE) for each in both]
        about = {name: frame[name] for name in ("frame", "source", "label")}
        for (kind, true), images in pairs.items():
            for method, step in Clip(images, depth).steps(0, 1).items():
                rows.append(about | {"kind": kind, "true": true} | _cells(method, step))
    return _result(rows, depth)


def recordings(run: Run) -> Result:
    """A row for each frame that follows the one before.

    `back` is how far tracking backwards disagrees, and `triple` how far one step over two does.
    """
    rows, depth, frames = [], tracker.Automaton.load(), run.data.frames
    begins = frames.groupby("source")["number"].diff() != 1
    for _, part in tqdm(frames.groupby(begins.cumsum()), "Recordings", leave=False):
        if len(part) < 2:
            continue
        clip = Clip([*map(read_image, part["image"])], depth)
        earlier: dict[Method, Step | None] = {}
        for i, about in enumerate(part[["frame", "source"]].to_dict("records")[1:], 1):
            steps, checks = clip.steps(i - 1, i), {}
            if earlier and i % EVERY == 2:
                checks = {"back": clip.steps(i, i - 1), "triple": clip.steps(i - 2, i)}
            for method, step in steps.items():
                rows.append(about | _cells(method, step))
                if earlier and checks:
                    back, triple = (check[method] for check in checks.values())
                    rows[-1] |= _loop("back", [step, back], poses.STILL)
                    rows[-1] |= _loop("triple", [earlier[method], step], triple)
            earlier = steps
    return _result(rows, depth)


def repeats(run: Run) -> Result:
    """Whether each frame is a `repeat`, and its `lesion`, from 1 or 0 for none."""
    frames = run.data.frames
    layouts = np.stack([change.layout(view.shrink(read_image(path))) for path in frames["image"]])
    begins = ~(frames.groupby("source")["number"].diff() <= 5)
    table = frames[["frame", "source", "label"]].assign(
        lesion=kvasir.lesions(frames.rename(columns={"source": "video"})),
        change=np.where(begins, np.nan, change.between(layouts, np.roll(layouts, 1, axis=0))),
        repeat=change.repeats(layouts, begins.cumsum().to_numpy()),
    )
    return Result(table, {"same": change.SAME})


def _cells(method: Method, step: Step | None) -> dict[str, Any]:
    cells = {"method": method[0], "depth": method[1], "tracked": bool(step)}
    if step:
        turn = poses.degrees(step.pose)
        cells |= {"roll": turn[2], "turn": np.linalg.norm(turn), "advance": step.pose[2, 3]}
    return cells


def _loop(name: str, steps: list[Step | None], direct: Step | None) -> Mapping[str, float]:
    """By how much two ways to one frame differ, in degrees and in shares of the wall's distance."""
    if direct is None or None in steps:
        return {}
    gap = np.linalg.inv(direct.pose) @ poses.path(filter(None, steps))[-1].pose
    sizes = np.linalg.norm([poses.degrees(gap), gap[:3, 3]], axis=1)
    return {f"{name}_degrees": sizes[0], f"{name}_shift": sizes[1]}


def _result(rows: list[dict[str, Any]], depth: tracker.Automaton) -> Result:
    if not rows:
        raise CapsuleError("Motion needs two or more consecutive frames.")
    return Result(pd.DataFrame(rows), {"depth_weights": depth.model.fingerprint})
