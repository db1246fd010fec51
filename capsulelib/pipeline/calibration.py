"""A calibration file: thresholds for one camera, each with the weights that it belongs to."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from capsulelib.data.files import write_whole
from capsulelib.errors import CapsuleError

FORMAT, VERSION = "capsulelib.calibration", 1
# A score, a logit, and a sum in the chip's integers.
THRESHOLDS = {
    "anomaly": ("a number from 0 to 1", lambda value: 0 <= value <= 1),
    "bleeding": ("a finite number", lambda value: abs(value) < 2**31),
    "triage": ("a whole number", lambda value: abs(value) < 2**31 and value % 1 == 0),
}


def check_replaceable(path: Path) -> None:
    """Only an earlier calibration is replaced."""
    if path.exists():
        _read(path)


def save(path: Path, content: Mapping[str, Any]) -> None:
    check_replaceable(path)
    whole = {"format": FORMAT, "format_version": VERSION, **content}
    write_whole(path, f"{json.dumps(whole, indent=1)}\n".encode())


def threshold(path: str | Path, role: str, weights: list[str]) -> float:
    """The threshold of "anomaly", "bleeding" or "triage", if it was fitted to these weights."""
    entry, (wanted, is_valid) = _read(Path(path)).get(role), THRESHOLDS[role]
    if not isinstance(entry, dict):
        raise CapsuleError(f'{path}: the field "{role}" must hold a "threshold" and "weights".')
    value, fitted = entry.get("threshold"), entry.get("weights")
    if isinstance(value, bool) or not isinstance(value, int | float) or not is_valid(value):
        found = json.dumps(value) if "threshold" in entry else "missing"
        raise CapsuleError(f'{path}: "{role}.threshold" must be {wanted}, and is {found}.')
    if not isinstance(fitted, list) or not fitted:
        raise CapsuleError(f'{path}: "{role}.weights" must be a list of checksums.')
    if fitted != weights:
        raise CapsuleError(
            f"{path} was fitted to other {role} weights, whose checksum begins with "
            f"{str(fitted[0])[:12]}: name those weights, or calibrate again."
        )
    return value


def _read(path: Path) -> dict[str, Any]:
    foreign = f"{path} is not a file from `capsule calibrate`"
    try:
        content = json.loads(path.read_bytes())
    except ValueError as error:  # it names the line
        raise CapsuleError(f"{foreign}, or is damaged: {error}.") from error
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise CapsuleError(f'{foreign}: its field "format" is not "{FORMAT}".')
    if type(version := content.get("format_version")) is not int or version < 1:
        raise CapsuleError(f'{path}: "format_version" must be a whole number from 1 up.')
    if version > VERSION:
        raise CapsuleError(f"{path} has a newer format than {VERSION}: update capsulelib.")
    return content
