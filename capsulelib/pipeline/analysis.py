"""What a command does to each frame."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

BOX = ["left", "top", "right", "bottom"]  # columns in a frame's pixels


class Output(NamedTuple):
    cells: Sequence[object]  # one for each column
    files: Sequence[bytes] = ()  # one for each folder


class Analysis:
    """A subclass names its COLUMNS, and has `identity` and either `cells` or `outputs`."""

    COLUMNS: tuple[str, ...] = ()
    BEFORE_ERROR: int | None = None  # how many of them stand before `error`; by default all
    FILES: tuple[str, ...] = ()  # that `finish` writes, apart from report.html
    TIMED = True  # frames.csv has the column `seconds`
    SEQUENTIAL = False  # it needs every frame in order, so it runs on one thread and never resumes
    OVERLAP = 0  # so many frames before a batch are given with it, and their outputs are dropped

    def identity(self) -> list[str]:
        """Checksums of the weights. A folder that other weights wrote is refused."""
        raise NotImplementedError

    def options(self) -> dict[str, Any]:
        """Whatever else decides the results. A run with other options starts again."""
        return {}

    def released(self) -> "Analysis":
        """This analysis with the first release's default weights, to resume that one's folders."""
        return self

    def side(self) -> int | None:
        """The shorter side that a video's frames need. The decoder scales larger ones down."""
        return None

    def folders(self) -> dict[str, str]:
        """The folders in which each frame gets a file, and the suffix of those files."""
        return {}

    def cells(self, images: list[np.ndarray]) -> Sequence[Sequence[object]]:
        """A row for each image. Several threads call this at once."""
        raise NotImplementedError

    def outputs(self, images: list[np.ndarray]) -> Iterable[Output]:
        """A row and the files for each image."""
        return map(Output, self.cells(images))

    def finish(self, input: Path, out: Path) -> None:
        """Write whatever follows from `out`/frames.csv."""


def row(analysis: Analysis, frame: str, seconds: str, cells: Sequence[Any], error: str) -> list:
    """A row of frames.csv, or its header. Later columns follow `error`, so that none moves."""
    before = cells[: analysis.BEFORE_ERROR]
    return [frame, *[seconds] * analysis.TIMED, *before, error, *cells[len(before) :]]


def complete(analysis: Any) -> Analysis:
    """An Analysis from any object that has COLUMNS, `identity`, `cells` and `finish`."""
    if isinstance(analysis, Analysis):
        return analysis
    whole = Analysis()
    vars(whole).update(
        {k: getattr(analysis, k) for k in ("COLUMNS", "identity", "cells", "finish")}
    )
    return whole
