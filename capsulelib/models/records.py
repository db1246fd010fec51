"""The record that weights and results carry: what was trained, on which data, and how."""

from typing import Any

# Version 1 of those files has other words for these models, columns and keys.
VERSION_1_WORDS = {
    "borrowed_frames": "auxiliary_frames",
    "capsule": "multiscale",
    "capsule-int8": "multiscale-int8",
    "cut": "logit_threshold",
    "cuts": "thresholds",
    "draft_area": "draft_auroc",
    "paper": "encapsulate",
    "paper-int8": "encapsulate-int8",
    "rehearse": "distil",
    "screen": "triage",
    "shared": "pretraining",
    "spotter": "patch-classifier",
}


def migrated_word(word: str) -> str:
    return VERSION_1_WORDS.get(word, word)


def migrated(record: dict[str, Any]) -> dict[str, Any]:
    """A stored record, in today's words."""
    return {migrated_word(k): migrated_word(v) if k == "model" else v for k, v in record.items()}
