"""Which frames a capsule sends: the replay of firmware/app/triage.c. Free of torch."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import astuple, dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from capsulelib import engine
from capsulelib.data import change
from capsulelib.engine.blob import ONE
from capsulelib.errors import CapsuleError
from capsulelib.models import registry
from capsulelib.models.nca import weights
from capsulelib.models.nca.config import Stop

TOP_CELLS = 32
SAME_SCORE = 2 * TOP_CELLS  # a repeat's score may be so much lower: two steps of int8 a cell
MOST_REPEATS = 3  # alarms in a row that may be dropped
REASONS = ("dropped", "alarm", "context", "heartbeat")


@dataclass(frozen=True)
class Policy:
    threshold: int  # a triage score from here up is an alarm
    before: int = 1  # frames of context that are sent with an alarm
    after: int = 1
    heartbeat: int = 100  # at least every N-th frame is sent; 0 for no such rule
    same: int = change.SAME  # a smaller difference between two layouts is the same view

    def __post_init__(self) -> None:
        threshold, *counts = astuple(self)
        whole = all(isinstance(value, int) for value in astuple(self))
        if not whole or abs(threshold) >= 2**31 or not all(0 <= n < 2**31 for n in counts):
            raise CapsuleError(f"{self} needs whole numbers of 31 bits, and no negative count.")

    @classmethod
    def of(cls, triage: str | Path) -> "Policy":
        """The default policy, with the threshold that is stored in a triage model's file."""
        record = weights.load(registry.find(triage)).record
        if "threshold" not in record:
            raise CapsuleError(f"{triage} is not a triage model: its record has no threshold.")
        return cls(record["threshold"])


class Decision(NamedTuple):
    score: int
    reason: str  # one of REASONS
    backlog: int  # of the dropped frames just before, how many are sent after all


def scores(triage: engine.Model, frames: ArrayLike, stop: Stop | None = None) -> np.ndarray:
    """For each uint8 frame, the sum of its map's highest cells, in the chip's integers.

    By default a joint model stops early, as it does in the default firmware.
    """
    logits = engine.run(triage.as_task("triage"), frames, stop=stop or triage.stop).logits
    cells = np.rint(logits * (ONE / triage.logit_scale)).astype(int)
    return np.sort(cells.reshape(len(cells), -1))[:, -TOP_CELLS:].sum(1)


def early_stop(triage: engine.Model, policy: Policy, bleeding_threshold: float = 0) -> Stop:
    """A joint model's stop is tuned to thresholds of 0. It keeps that margin below lower ones."""
    if triage.stop.healthy_below is None:
        return triage.stop
    alarm_threshold = policy.threshold / TOP_CELLS * triage.logit_scale / ONE
    lowered = triage.stop.healthy_below + min(0, alarm_threshold, bleeding_threshold)
    return replace(triage.stop, healthy_below=lowered)


def decide(
    scores: Iterable[int], policy: Policy, layouts: Sequence[np.ndarray] | None = None
) -> Iterator[Decision]:
    """The decision on each frame of a recording, from its score and its `change.layout`.

    Within a run of alarms, one is dropped as a repeat if it has the view and the score of the last
    one sent, but never more than MOST_REPEATS in a row. With no `layouts`, there are no repeats.
    """
    unsent = context = 0
    kept = None  # the number and the score of the last alarm sent, while its run lasts
    for number, score in enumerate(scores):
        due, backlog = 0 < policy.heartbeat <= unsent + 1, 0
        if score < policy.threshold:
            reason = "context" if context else "heartbeat" if due else "dropped"
            context, kept = max(context - 1, 0), None
        elif (
            kept
            and layouts is not None
            and unsent < MOST_REPEATS
            and not due
            and 0 <= kept[1] - score <= SAME_SCORE
            and change.difference(layouts[number], layouts[kept[0]]) < policy.same
        ):
            reason = "dropped"
        else:
            reason, backlog = "alarm", 0 if kept else min(unsent, policy.before)
            context, kept = policy.after, (number, score)
        unsent = unsent + 1 if reason == "dropped" else 0
        yield Decision(int(score), reason, backlog)


def sent(
    scores: Iterable[int], policy: Policy, layouts: Sequence[np.ndarray] | None = None
) -> np.ndarray:
    """Whether each frame is sent, at once or later."""
    found: list[bool] = []
    for _, reason, backlog in decide(scores, policy, layouts):
        found[len(found) - backlog :] = [True] * backlog
        found.append(reason != "dropped")
    return np.array(found, bool)
