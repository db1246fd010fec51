"""What a command does to each frame."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from capsulelib.data.frames import Recording
from capsulelib.pipeline.outputs import Folder

BOX = ["left", "top", "right", "bottom"]  # columns in a frame's pixels


class Output(NamedTuple):
    cells: Sequence[object]  # one for each column
    files: Sequence[bytes] = ()  # one for each folder


class Analysis:
    """A subclass names its COLUMNS, and has `identity` and either `cells` or `outputs`."""

    COLUMNS: tuple[str, ...] = ()
    BEFORE_ERROR: int | None = None  # how many of them stand before `error`; by default all
    FILES: tuple[str, ...] = ()  # the files and folders that `finish` writes
    TIMED = True  # frames.csv has the column `seconds`
    SEQUENTIAL = False  # it needs every frame in order, so it runs on one thread and never resumes
    OVERLAP = 0  # so many frames before a batch are given with it, and their outputs are dropped

    def identity(self) -> list[str]:
        """Checksums of the weights."""
        raise NotImplementedError

    def options(self) -> dict[str, Any]:
        """Whatever else decides the results."""
        return {}

    def side(self) -> int | None:
        """The shorter side that a video's frames need. The decoder scales larger ones down."""
        return None

    def folders(self) -> dict[str, str]:
        """The folders in which every frame gets a file, and the suffix of those files."""
        return {}

    def cells(self, images: list[np.ndarray]) -> Sequence[Sequence[object]]:
        """A row for each image. Several threads call this at once."""
        raise NotImplementedError

    def outputs(self, images: list[np.ndarray]) -> Iterable[Output]:
        """A row and the files for each image."""
        return map(Output, self.cells(images))

    def finish(self, recording: Recording, folder: Folder) -> None:
        """Write whatever follows from the folder's frames.csv."""
