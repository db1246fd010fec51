"""What a command does to each frame."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from capsulelib.data.frames import Frame, Recording
from capsulelib.pipeline.outputs import Folder

Row = dict[str, Any]  # a frame's cells by their columns, and its files' bytes by their folders
SCRATCH = "scratch"  # a row's bytes under this key reach `finish`, in `folder.scratch`


class Analysis:
    """A subclass names its `columns`, and gives the `rows` of a batch of frames."""

    # The columns of frames.csv. The pipeline fills `frame`, `seconds`, `error` and `copy`. With
    # that last one, a copy of the frame before is not analysed, and gets that frame's cells.
    columns: Sequence[str]
    folders: Mapping[str, str] = {}  # in which each frame gets a file, with that file's suffix
    files: Sequence[str] = ()  # the files and folders that `finish` writes
    side: int | None = None  # the decoder scales a video's picture down to this
    overlap = 0  # so many frames before a batch are given with it, and their rows are dropped
    sequential = False  # it needs every frame in order, so it runs on one thread and never resumes

    def identity(self) -> list[str]:
        """Checksums of the weights."""
        return []

    def options(self) -> dict[str, Any]:
        """Whatever else decides the results."""
        return {}

    def rows(self, frames: list[Frame]) -> Iterable[Row]:
        """A row for each frame. All have an `image`. Several threads call this at once."""
        raise NotImplementedError

    def finish(self, recording: Recording, folder: Folder) -> Sequence[str] | None:
        """Write whatever follows from the folder's frames.csv. It may return lines for the user."""
        return None
