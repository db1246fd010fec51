"""Writing that survives a kill, and names that survive a spreadsheet."""

from pathlib import Path


def write_whole(path: Path, content: bytes) -> None:
    """Afterwards `path` holds its old content or the new, never a part."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(path.name + ".partial")
    partial.write_bytes(content)
    partial.replace(path)


def as_text(name: str) -> str:
    """A relative path that no spreadsheet takes for a formula. It names the same file."""
    return f"./{name}" if name.lstrip().startswith(("=", "+", "-", "@")) else name
