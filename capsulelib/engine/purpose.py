"""Which task an automaton was trained for. Any of them runs on any frame, and gives numbers."""

from collections.abc import Iterable, Mapping
from typing import Any

from capsulelib.errors import CapsuleError

COMMANDS = {"train": "bleeding", "train-depth": "depth", "train-anomaly": "triage"}
# A blob has no record. These are the size, steps and channels of each level of the recipes.
SHAPES = {
    ((64, 80, 18),): "bleeding",
    ((8, 5, 32), (16, 4, 32), (32, 2, 32), (64, 1, 16)): "bleeding",
    ((64, 80, 22),): "depth",
    ((8, 8, 32), (16, 4, 32), (32, 3, 16), (64, 1, 16)): "depth",
    ((16, 4, 32), (32, 3, 32), (64, 1, 16)): "triage",
}
# A task as a user may name it. An automaton's anomaly map is the one that triage scores.
TASKS = {"bleeding": "bleeding", "anomaly": "triage", "triage": "triage", "depth": "depth"}


def task_named(word: str) -> str:
    """The task that a user means by `word`."""
    if word not in TASKS:
        raise CapsuleError(f"A task is one of {', '.join(TASKS)}, not {word!r}.")
    return TASKS[word]


def of(levels: Iterable[Any], record: Mapping[str, Any]) -> str | None:
    """By the command that trained it, or else by its shape. None for a design of the user's."""
    words = str(record.get("command", "")).split()
    if len(words) > 1 and words[1] in COMMANDS:
        return COMMANDS[words[1]]
    return SHAPES.get(tuple((level.size, level.steps, level.channels) for level in levels))


def named(name: str, task: str | None) -> str:
    """A model's name on a board, which knows nothing else about its task."""
    return name if task in (None, "bleeding", in_name(name)) else f"{name} ({task})"


def in_name(name: str) -> str | None:
    """The task in a name that `named` gave."""
    word = name.removesuffix(")").rpartition("(")[2]
    return word if word in COMMANDS.values() else None


def check(found: str | None, wanted: str | None, name: object) -> None:
    """Refuse a model that is known to be for another task."""
    if found and wanted and found != wanted:
        raise CapsuleError(f"{name} is a {found} model, and a {wanted} model is needed.")
