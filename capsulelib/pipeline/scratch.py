"""Bytes that a run keeps until it ends, in a file that has no name and so outlives no process."""

import os
import tempfile
from pathlib import Path
from typing import IO

MOST = 2**29  # bytes


class Scratch:
    """Whatever is kept here can be made again, so what does not fit is dropped."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.file: IO[bytes] | None = None
        self.places: dict[str, tuple[int, int]] = {}

    def put(self, name: str, content: bytes) -> None:
        self.file = self.file or tempfile.TemporaryFile(dir=self.folder)
        start = self.file.seek(0, os.SEEK_END)
        if start + len(content) <= MOST:
            self.places[name] = start, self.file.write(content)

    def get(self, name: str) -> bytes | None:
        if not self.file or name not in self.places:
            return None
        start, size = self.places[name]
        self.file.seek(start)
        return self.file.read(size)

    def close(self) -> None:
        if self.file:
            self.file.close()
