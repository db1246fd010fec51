"""Frames to a board and masks back, in the files that `capsule segment` writes."""

import itertools
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image
from tqdm import trange

from capsulelib.data import view
from capsulelib.data.images import as_rgb
from capsulelib.device.board import Board
from capsulelib.engine import purpose
from capsulelib.errors import CapsuleError
from capsulelib.models.nca.config import NEVER, Stop
from capsulelib.pipeline import folder
from capsulelib.pipeline.analysis import Analysis
from capsulelib.tasks.bleeding.segment import Segmentation, Segmenter, Segmenting

VERDICTS = {
    "agree": "the vector kernels agree with the portable ones, and are used",
    "differ": "the vector kernels DIFFER from the portable ones, and are not used",
    "crashed": "the board restarted after a CRASH, so the vector kernels are not used",
}


class BoardSegmenter(Segmenter):
    """A segmenter whose model is on a board. Frames are shrunk before they are sent."""

    def __init__(self, board: Board, index: int = 0, stop: Stop = NEVER, seed: int = 0) -> None:
        board.check(index)
        name = board.models[index].name
        purpose.check(purpose.in_name(name), "bleeding", f"Model {index} of the board, {name!r},")
        self.board, self.index, self.stop, self.seed = board, index, stop, seed

    def many(self, images: Sequence[ArrayLike]) -> list[Segmentation]:
        return [self._one(image) for image in images]

    def analysis(self) -> Analysis:
        return _BoardSegmenting(self)

    def _one(self, image: ArrayLike) -> Segmentation:
        frame = as_rgb(image)
        self.board.write(view.shrink(frame, self.board.size))
        answer = self.board.run(self.index, self.seed, self.stop)
        mask = view.enlarge(answer.logits, frame) > 0
        return Segmentation(mask, float(mask.mean()), answer.steps)


class _BoardSegmenting(Segmenting):
    SEQUENTIAL = True  # there is one serial line

    def identity(self) -> list[str]:
        return []


class _Triage(Analysis):
    """The board's decision on each frame. The board remembers the frames before."""

    COLUMNS, TIMED, SEQUENTIAL = ("screen_score", "decision", "backlog"), False, True

    def __init__(self, board: Board) -> None:
        self.board, self.numbers = board, itertools.count()

    def identity(self) -> list[str]:
        return []

    def cells(self, images: list[np.ndarray]) -> list[Sequence[object]]:
        decisions: list[Sequence[object]] = []
        for image in images:
            self.board.write(view.shrink(image, self.board.size))
            decisions.append(self.board.triage(first=next(self.numbers) == 0)[0])
        return decisions


def triage_files(board: Board, input: str | Path, out: str | Path) -> folder.Summary:
    """Play a recording to the board, and write its decisions to `out`/frames.csv."""
    return folder.run(input, out, _Triage(board))


def capture(board: Board, count: int, folder: Path) -> Path:
    """Save `count` frames of the board's camera in a new folder."""
    if count < 1:
        raise CapsuleError(f"Capture one frame or more, not {count}.")
    if folder.exists():
        raise CapsuleError(f"{folder} exists, and pictures cannot be taken again: choose another.")
    for number in trange(count, desc="Capturing", unit="frame", disable=None):
        picture = Image.fromarray(board.capture())
        folder.mkdir(parents=True, exist_ok=True)
        picture.save(folder / f"{number:06d}.png")
    return folder


def report(board: Board) -> str:
    """The self-check's verdict on each model, and its cycles a frame, as text."""
    lines = []
    for index, model in enumerate(board.models):
        refused = f"REFUSED by the engine, with nca_status {model.status}"
        verdict = refused if model.status else VERDICTS[model.vector_kernels]
        lines.append(f"Model {index}, {model.name!r}: {verdict}.")
        for kernels, cycles in (
            ("vector", model.vector_cycles),
            ("portable", model.portable_cycles),
        ):
            if cycles and board.mhz:
                time = f"{cycles / board.mhz / 1000:,.1f} ms at {board.mhz} MHz"
                lines.append(f"  {kernels}: {cycles:,} cycles a frame, {time}")
    return "\n".join(lines)
