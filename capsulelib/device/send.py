"""Frames to a board and masks back, in the files that `capsule segment` writes."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image
from tqdm import trange

from capsulelib import outputs
from capsulelib.bleeding.segment import Segmentation, Segmenter
from capsulelib.data import view
from capsulelib.data.images import as_rgb
from capsulelib.device.board import Board
from capsulelib.errors import CapsuleError
from capsulelib.nca.config import NEVER, Stop

VERDICTS = {
    "agree": "the vector kernels agree with the portable ones, and are used",
    "differ": "the vector kernels DIFFER from the portable ones, and are not used",
    "crashed": "the board restarted after a CRASH, so the vector kernels are not used",
}


class BoardSegmenter(Segmenter):
    """A segmenter whose model is on a board. Only the small square travels."""

    def __init__(self, board: Board, index: int = 0, stop: Stop = NEVER, seed: int = 0) -> None:
        board.check(index)
        self.board, self.index, self.stop, self.seed = board, index, stop, seed

    def many(self, images: Sequence[ArrayLike]) -> list[Segmentation]:
        return [self._one(image) for image in images]

    def _one(self, image: ArrayLike) -> Segmentation:
        frame = as_rgb(image)
        self.board.write(view.shrink(frame, self.board.size))
        answer = self.board.run(self.index, self.seed, self.stop)
        mask = view.enlarge(answer.logits, frame) > 0
        return Segmentation(mask, float(mask.mean()), answer.steps)


def triage_files(board: Board, input: str | Path, out: str | Path) -> outputs.Summary:
    """Play a recording to the board, and write its decisions to `out`/frames.csv."""
    numbers = itertools.count()

    def work(images: list[np.ndarray]) -> Iterator[outputs.Output]:
        for image in images:
            board.write(view.shrink(image, board.size))
            yield outputs.Output(board.triage(first=next(numbers) == 0)[0], [])

    return outputs.write(input, out, ["screen_score", "decision", "backlog"], {}, work)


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
    """What the board found at boot, and how long a frame took it."""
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
