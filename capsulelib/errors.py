"""What the user is told: one exception, and notes."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager


class CapsuleError(Exception):
    """A message that names the cause and the fix. The command line prints it and exits with 2."""


@contextmanager
def reading(what: object) -> Iterator[None]:
    """On a damaged file, readers raise every kind. It becomes a message that names the file."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        if isinstance(error, CapsuleError) and str(what) in str(error):
            raise
        reason = f"it lacks {error}" if type(error) is KeyError else getattr(error, "strerror", "")
        reason = " ".join(str(reason or error).split()).rstrip(".")
        raise CapsuleError(f"Cannot read {what}: {reason or 'it is damaged'}.") from error


def note(message: str) -> None:
    """Tell the user how their input was read."""
    print(f"capsule: {message}", file=sys.stderr, flush=True)


def some(names: Sequence[object], most: int = 5) -> str:
    """The first few names, and how many more there are."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(str, names[:most])) + more
