"""Fit every model's threshold to a camera, from its healthy frames alone."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from capsulelib import engine
from capsulelib.data.files import sha256
from capsulelib.data.frames import Recording
from capsulelib.data.view import View
from capsulelib.engine import policy
from capsulelib.errors import CapsuleError, note
from capsulelib.models import registry
from capsulelib.models.nca.config import NEVER
from capsulelib.pipeline import conformal
from capsulelib.tasks.anomaly.detector import Detector
from capsulelib.tasks.bleeding.segment import Segmenter

# An unlike camera moves many healthy frames a little over the default threshold. Lesions lie far
# over it. So a set may have many frames that alarm, but only a few that look plainly diseased.
PLAIN_SCORE, PLAIN_BLOOD = 0.9, 0.5  # a score, and a share of the frame; half if it alarms too
MOST_ALARMS, MOST_PLAIN = 0.45, 0.06  # shares of the set
NAMED = 10  # frames


def calibrate(
    healthy: Sequence[str | Path],
    false_alarms: float = 0.05,
    weights: str | Path | None = None,
    bleeding_weights: str | Path | None = None,
    triage_weights: str | Path | None = None,
    force: bool = False,
) -> dict[str, Any]:
    """The content of a calibration file, from images, folders or videos with no lesion.

    A set that is plainly not healthy is refused, unless `force` is set.
    """
    conformal.needed(false_alarms)
    detector, segmenter = Detector(weights), Segmenter(bleeding_weights)
    triage = engine.load(triage_weights or registry.AUTOMATON)
    rows, frames, is_new = [], 0, conformal.Neighbours().is_new
    for name, image in _images(healthy):
        frames += 1
        if is_new(image):
            frame = View(image)
            score, blood = round(detector(frame), 6), segmenter(frame).bleeding_fraction
            sent = policy.scores(triage, [frame.shrink(triage.size)], NEVER)[0]
            rows.append((name, score, blood, segmenter.alarm_logit(frame), sent))
    scores = pd.DataFrame(rows, columns=["frame", "anomaly", "blood", "bleeding", "triage"])
    anomaly, bleeding, sending = (
        conformal.threshold(scores[role], false_alarms)
        for role in ("anomaly", "bleeding", "triage")
    )
    check_healthy(scores, force)
    return {
        "false_alarms": false_alarms,
        "frames": frames,
        "distinct_frames": len(rows),
        "anomaly": {"threshold": anomaly, "weights": sha256(detector.files)},
        "bleeding": {"threshold": bleeding, "weights": segmenter.identity()},
        # The chip's alarm is a score from its threshold up, and not one over it.
        "triage": {"threshold": int(sending) + 1, "weights": [triage.fingerprint]},
    }


def check_healthy(scores: pd.DataFrame, force: bool = False) -> None:
    """Name the frames that look diseased, by their `anomaly` and `blood`. Raise for too many."""
    count, is_alarm = len(scores), scores["anomaly"] > 0.5
    is_bloody = scores["blood"] > np.where(is_alarm, PLAIN_BLOOD / 2, PLAIN_BLOOD)
    is_plain = is_bloody | (scores["anomaly"] > PLAIN_SCORE)
    alarms, plain = is_alarm.sum(), is_plain.sum()
    luck = count**0.5 / 2  # a small set strays further from its camera's share
    diseased = plain > MOST_PLAIN * count + luck or alarms > MOST_ALARMS * count + luck
    suspicion = is_plain + scores["anomaly"] + is_plain * scores["blood"]
    worst = scores.loc[suspicion.nlargest(NAMED if diseased else min(NAMED, plain)).index]
    listed = "".join(
        f"\n  {row.frame}: score {row.anomaly:.2f}, blood on {row.blood:.0%}"
        for row in worst.itertuples()
    )
    found = f"Of {count:,} distinct frames, {alarms:,} alarm, and {plain:,} look plainly diseased."
    if diseased and not force:
        raise CapsuleError(
            f"These frames do not look healthy, and thresholds from them would hide lesions. "
            f"{found} Take out those with lesions, or pass --force if there are none. "
            f"The worst:{listed}"
        )
    if listed:
        note(f"{found} Check that these are healthy:{listed}")


def _images(inputs: Sequence[str | Path]) -> Iterator[tuple[Path, np.ndarray]]:
    recordings = [Recording.of(input) for input in inputs]
    for recording in recordings:
        recording.count()  # a video that cannot be opened is refused before the long work
    for recording in recordings:
        for frame in recording.pictures():
            path = recording.path
            yield path if frame.name == path.name else path / frame.name, frame.image
