"""Fit every model's threshold to a camera, from its healthy frames alone."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from capsulelib import engine
from capsulelib.data import view
from capsulelib.data.files import sha256
from capsulelib.data.frames import count_frames, iter_frames
from capsulelib.engine import policy
from capsulelib.errors import note
from capsulelib.pipeline import conformal
from capsulelib.tasks.anomaly.detector import Detector
from capsulelib.tasks.bleeding.segment import Segmenter


def calibrate(
    healthy: Sequence[str | Path],
    false_alarms: float = 0.05,
    weights: str | Path | None = None,
    bleeding_weights: str | Path | None = None,
    triage_weights: str | Path | None = None,
) -> dict[str, Any]:
    """The content of a calibration file, from images, folders or videos with no lesion."""
    conformal.needed(false_alarms)
    detector, segmenter = Detector(weights), Segmenter(bleeding_weights)
    triage, is_new = engine.load(triage_weights or "joint"), conformal.Neighbours().is_new
    rows, frames = [], 0
    for image in _images(healthy):
        frames += 1
        if is_new(image) and (finding := detector.findings([image])[0]).usable:
            sent = policy.scores(triage, [view.shrink(image, triage.size)])[0]
            rows.append((round(finding.score, 6), segmenter.alarm_logit(image), sent))
    anomaly, bleeding, sending = (
        conformal.threshold(scores, false_alarms) for scores in np.reshape(rows, (-1, 3)).T
    )
    return {
        "false_alarms": false_alarms,
        "frames": frames,
        "distinct_frames": len(rows),
        "anomaly": {"threshold": anomaly, "weights": sha256(detector.files)},
        "bleeding": {"threshold": bleeding, "weights": [segmenter.model.fingerprint]},
        # The chip's alarm is a score from its threshold up, and not one over it.
        "triage": {"threshold": int(sending) + 1, "weights": [triage.fingerprint]},
    }


def _images(inputs: Sequence[str | Path]) -> Iterator[np.ndarray]:
    for input, total in [(input, count_frames(input)) for input in inputs]:
        for frame in tqdm(iter_frames(input), Path(input).name, total, unit="frame", disable=None):
            if frame.image is None:
                note(f"Skipped {frame.name}: {frame.error}")
            else:
                yield frame.image
