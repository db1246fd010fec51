"""Writing that survives a kill, and names that survive a spreadsheet."""

from collections.abc import Iterable
from pathlib import Path


def write_whole(path: Path, content: bytes | Iterable[bytes]) -> None:
    """Afterwards `path` holds its old content or the new, never a part."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(path.name + ".partial")
    try:
        with open(partial, "wb") as file:
            file.writelines([content] if isinstance(content, bytes) else content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)  # what a full disk left


def as_text(name: str) -> str:
    """A relative path that no spreadsheet takes for a formula. It names the same file."""
    return f"./{name}" if name.lstrip().startswith(("=", "+", "-", "@")) else name
