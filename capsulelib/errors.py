"""What the user is told: one exception, and notes."""

import sys
from collections.abc import Sequence


class CapsuleError(Exception):
    """A message that names the cause and the fix. The command line prints it and exits with 2."""


def note(message: str) -> None:
    """Tell the user how their input was read."""
    print(f"capsule: {message}", file=sys.stderr, flush=True)


def some(names: Sequence[object], most: int = 5) -> str:
    """The first few names, and how many more there are."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(str, names[:most])) + more
