"""A calibration file: thresholds for one camera, each with the weights that it belongs to."""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from capsulelib.data.files import write_whole
from capsulelib.errors import CapsuleError

FORMAT, VERSION = "capsulelib.calibration", 1


def save(path: Path, content: Mapping[str, Any]) -> None:
    """Write the file. Only an earlier calibration is replaced."""
    if path.exists():
        _read(path)
    whole = {"format": FORMAT, "format_version": VERSION, **content}
    write_whole(path, f"{json.dumps(whole, indent=1)}\n".encode())


def threshold(path: str | Path, role: str, weights: list[str]) -> float:
    """The threshold of "anomaly", "bleeding" or "triage", if it was fitted to these weights."""
    try:
        entry = _read(Path(path))[role]
        value, fitted = entry["threshold"], entry["weights"]
        if not math.isfinite(value):
            raise ValueError(value)
    except (KeyError, TypeError, ValueError) as error:
        raise CapsuleError(f"{path} has no threshold for the {role} model.") from error
    if fitted != weights:
        raise CapsuleError(f"{path} was fitted to other {role} weights: calibrate with these.")
    return value


def _read(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
        ours, newer = content["format"] == FORMAT, content["format_version"] > VERSION
    except (KeyError, TypeError, ValueError):
        ours = newer = False
    if not ours:
        raise CapsuleError(f"{path} is not a file from `capsule calibrate`.")
    if newer:
        raise CapsuleError(f"{path} has a newer format than {VERSION}: update capsulelib.")
    return content
