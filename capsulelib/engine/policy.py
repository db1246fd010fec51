"""Which frames a capsule sends: the replay of firmware/app/triage.c. Free of torch."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from capsulelib import engine
from capsulelib.data import change
from capsulelib.engine.blob import ONE
from capsulelib.errors import CapsuleError
from capsulelib.models.nca import weights

TOP_CELLS = 32
REASONS = ("dropped", "alarm", "context", "heartbeat")


@dataclass(frozen=True)
class Policy:
    threshold: int  # a triage score from here up is an alarm
    before: int = 1  # frames of context that are sent with an alarm
    after: int = 1
    heartbeat: int = 100  # at least every N-th frame is sent; 0 for no such rule
    same: int = change.SAME  # a smaller difference from the last frame sent is a repeat

    def __post_init__(self) -> None:
        threshold, *counts = astuple(self)
        whole = all(isinstance(value, int) for value in astuple(self))
        if not whole or abs(threshold) >= 2**31 or not all(0 <= n < 2**31 for n in counts):
            raise CapsuleError(f"{self} needs whole numbers of 31 bits, and no negative count.")

    @classmethod
    def of(cls, triage: str | Path) -> "Policy":
        """The default policy, with the threshold that is stored in a triage model's file."""
        record = weights.load(triage).record
        if "threshold" not in record:
            raise CapsuleError(f"{triage} is not a triage model: its record has no threshold.")
        return cls(record["threshold"])


class Decision(NamedTuple):
    score: int
    reason: str  # one of REASONS
    backlog: int  # of the dropped frames just before, how many are sent after all


def scores(triage: engine.Model, frames: ArrayLike) -> np.ndarray:
    """For each uint8 frame, the sum of its map's highest cells, in the chip's integers."""
    logits = engine.run(triage.as_task("triage"), frames, stop=triage.stop).logits
    cells = np.rint(logits * (ONE / triage.logit_scale)).astype(int)
    return np.sort(cells.reshape(len(cells), -1))[:, -TOP_CELLS:].sum(1)


def decide(
    scores: Iterable[int], policy: Policy, layouts: Sequence[np.ndarray] | None = None
) -> Iterator[Decision]:
    """The decision on each frame of a recording, from its score and its `change.layout`.

    The last view is sent again only as its first alarm, or when the heartbeat is due. With no
    `layouts`, no frame is a repeat.
    """
    unsent = fresh = context = 0
    last, why = None, "dropped"  # the number of the last frame sent, and its reason
    for number, score in enumerate(scores):
        due = 0 < policy.heartbeat <= unsent + 1
        repeat = False
        if layouts is not None and last is not None:
            repeat = bool(change.difference(layouts[number], layouts[last]) < policy.same)
        fresh = 0 if repeat else fresh
        if score >= policy.threshold:
            reason, backlog, context = "alarm", min(fresh, policy.before), policy.after
        elif context:
            reason, backlog, context = "context", 0, context - 1
        else:
            reason, backlog = "heartbeat" if due else "dropped", 0
        if repeat and not due and (reason != "alarm" or why == "alarm"):
            reason = "dropped"
        if reason == "dropped":
            unsent, fresh = unsent + 1, fresh + (not repeat)
        else:
            unsent, fresh, last, why = 0, 0, number, reason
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
