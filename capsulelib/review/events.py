"""From a row a frame to a ranked list of findings."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from capsulelib.data import change
from capsulelib.data.files import as_text
from capsulelib.review import scenes, table

BLEEDING = 0.01  # of a frame: the area that the book counts as an alarm
GAP = 5  # frames without a finding that an event may span
LONGEST = 250  # frames: with no classes, a long event is cut, so that no finding hides in another
# What a reader must not miss comes first: bleeding, then what bleeds or blocks, then the rest.
PRIORITY = {"blood": 3, "angiectasia": 2, "ulcer": 2, "polyp": 2, "foreign_body": 2}
PRIORITY |= {"erosion": 1, "erythema": 1}
PLACES = ["first", "last", "key"]


@dataclass(frozen=True)
class Rule:
    """How marked frames become events. The defaults were chosen on validation videos."""

    gap: int = GAP
    scene: float = 0.7  # a larger change of view begins another event
    stall: float = 0.25  # a smaller one joins the two ends of a longer gap, if the capsule stood
    switch: float = 4.0  # the log-likelihood that a change of class must gain
    margin: float = 0.5  # logits by which an event's best frame must pass the threshold


RULE = Rule()


def find(rows: pd.DataFrame, threshold: float = 0.5, rule: Rule = RULE) -> pd.DataFrame:
    """The events of `table.read`'s rows, the most urgent first.

    `first`, `last` and `key` are row numbers. `score` and `bleeding_fraction` are the highest.
    """
    if not table.classes(rows):
        return _without_classes(rows, threshold)
    found = candidates(rows, rule)
    found = found[logit(found["score"]) >= logit(threshold) + rule.margin]
    order = found.assign(priority=found["finding"].map(PRIORITY).fillna(0))
    return found.loc[order.sort_values(["priority", "score"], ascending=False).index].reset_index(
        drop=True
    )


def candidates(rows: pd.DataFrame, rule: Rule = RULE) -> pd.DataFrame:
    """Each run of marked frames that has one scene and one class, in order of time."""
    is_marked = (rows["anomaly"] == 1) & ~table.unusable(rows)
    marked, names = rows[is_marked], table.classes(rows)
    layout, apart = scenes.layouts(marked), np.diff(marked.index, prepend=-np.inf)
    # Where most frames of a gap are repeats, the detector lost sight of what was still there.
    repeats = np.diff(scenes.movement(rows)["repeat"].cumsum()[is_marked], prepend=0)
    same = change.between(layout, np.roll(layout, 1, axis=0)) < rule.stall
    begins = (
        ((apart > rule.gap + 1) & ~(same & (2 * repeats > apart)))
        | (np.diff(scenes.stretches(rows["frame"])[is_marked], prepend=0) > 0)
        | (scenes.cuts(layout) > rule.scene)
    )
    chances = marked[[f"p_{name}" for name in names]].to_numpy().clip(1e-4)
    chances = chances / chances.sum(1, keepdims=True)
    labels = smooth(np.log(chances), np.where(begins, 0, rule.switch))
    event = np.cumsum(begins | (np.diff(labels, prepend=-1) != 0))
    evidence = marked["anomaly_score"] * chances[np.arange(len(labels)), labels]
    marked = marked.assign(row=marked.index, label=np.array(names)[labels], evidence=evidence)
    return marked.groupby(event).agg(
        first=("row", "min"),
        last=("row", "max"),
        key=("evidence", "idxmax"),
        finding=("label", "first"),
        score=("anomaly_score", "max"),
        bleeding_fraction=("bleeding_fraction", "max"),
    )


def smooth(likelihoods: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """Viterbi's algorithm: each frame's likeliest class, where a change at i costs costs[i]."""
    best = likelihoods.copy()  # (frames, classes): of the best path that ends so
    for i in range(1, len(best)):
        best[i] += np.maximum(best[i - 1], best[i - 1].max() - costs[i])
    labels = best.argmax(1)
    for i in range(len(best) - 1, 0, -1):
        if best[i - 1, labels[i]] > best[i - 1].max() - costs[i]:
            labels[i - 1] = labels[i]
    return labels


def logit(score: pd.Series | float) -> np.ndarray:
    inside = np.clip(score, 5e-7, 1 - 5e-7)  # frames.csv has six decimals
    return np.log(inside / (1 - inside))


def events(
    score: np.ndarray,
    blood: np.ndarray,
    anomaly: np.ndarray | None = None,
    stretch: np.ndarray | None = None,
) -> pd.DataFrame:
    """For detectors with no classes: each event's `first`, `last` and `key` frame, and `urgency`.

    A frame is a finding if it is an `anomaly` (by default, its score is over a half), or its blood
    is over BLEEDING. Its urgency is that score plus the root of its share of blood; an event's is
    its key frame's. The most urgent event is first, and none spans two `scenes.stretches`.
    """
    found = np.flatnonzero((score > 0.5 if anomaly is None else anomaly) | (blood > BLEEDING))
    urgency = pd.Series((score + np.sqrt(blood))[found], found)
    numbers = urgency.index.to_series()
    runs = (numbers.diff() > GAP + 1).cumsum() + (0 if stretch is None else stretch[found])
    parts = [runs, (numbers - numbers.groupby(runs).transform("min")) // LONGEST]
    spans = numbers.groupby(parts).agg(first="min", last="max")
    spans = spans.assign(key=urgency.groupby(parts).idxmax(), urgency=urgency.groupby(parts).max())
    return spans.sort_values("urgency", ascending=False, kind="stable", ignore_index=True)


def _without_classes(rows: pd.DataFrame, threshold: float) -> pd.DataFrame:
    score, blood = rows[["anomaly_score", "bleeding_fraction"]].fillna(0).to_numpy().T
    anomaly = rows["anomaly"].to_numpy() == 1 if "anomaly" in rows else score > threshold
    found = events(score, blood, anomaly, scenes.stretches(rows["frame"]))[PLACES]
    spans = [slice(first, last + 1) for first, last, _ in found.to_numpy()]
    most = np.array([blood[span].max() for span in spans])
    return found.assign(
        finding=np.where(most > BLEEDING, "blood", "anomaly"),
        score=[score[span].max() for span in spans],
        bleeding_fraction=most,
    )


def named(found: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    """The table of events.csv: `find`'s, with the frames' names and times for row numbers."""
    at = {place: rows.iloc[found[place].to_numpy(int)] for place in PLACES}
    return found.assign(
        **{place: [as_text(name) for name in at[place]["frame"]] for place in PLACES},
        **{f"{place}_seconds": at[place]["seconds"].to_numpy() for place in PLACES},
        frames=found["last"] - found["first"] + 1,
    )
