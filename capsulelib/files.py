"""Writing that survives a kill."""

from pathlib import Path


def write_whole(path: Path, content: bytes) -> None:
    """Afterwards `path` holds its old content or the new, never a part."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(path.name + ".partial")
    partial.write_bytes(content)
    partial.replace(path)
