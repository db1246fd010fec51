"""Segment bleeding in a user's frames, on the int8 engine. Free of torch."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image
from tqdm import tqdm

from capsulelib import engine
from capsulelib.bleeding import shipped
from capsulelib.data import view
from capsulelib.data.frames import Frame, count_frames, iter_frames
from capsulelib.data.images import as_rgb
from capsulelib.errors import CapsuleError
from capsulelib.files import as_text
from capsulelib.nca.config import NEVER, Stop

COLUMNS = ("frame", "bleeding_fraction", "steps", "error")
BATCH_FRAMES, BATCH_BYTES = 64, 2**26  # held in memory at a time, whichever comes first


class Segmentation(NamedTuple):
    mask: np.ndarray  # bool, the frame's size
    bleeding_fraction: float  # of the whole frame
    steps: int


class Summary(NamedTuple):
    frames: int
    errors: int


class Segmenter:
    """`weights` is a .safetensors or .nca file; by default the shipped "capsule" model."""

    def __init__(self, weights: str | Path | None = None, stop: Stop = NEVER, seed: int = 0):
        self.model, self.stop, self.seed = engine.load(weights or shipped.DEFAULT), stop, seed

    def __call__(self, image: ArrayLike) -> Segmentation:
        """One frame of any size: RGB, RGBA or grey, in 8 or 16 bits."""
        return self.many([image])[0]

    def many(self, images: Sequence[ArrayLike]) -> list[Segmentation]:
        """Several frames, on all cores."""
        if not len(images):
            return []
        frames = [as_rgb(image) for image in images]
        small = np.stack([view.shrink(frame, self.model.size) for frame in frames])
        run = engine.run(self.model, small, self.seed, self.stop)
        masks = (view.enlarge(x, frame) > 0 for x, frame in zip(run.logits, frames, strict=True))
        return [
            Segmentation(mask, float(mask.mean()), int(steps))
            for mask, steps in zip(masks, run.steps, strict=True)
        ]


def segment_files(
    input: str | Path, out: str | Path, segmenter: Segmenter | None = None
) -> Summary:
    """Write `out`/masks/<name>.png and `out`/frames.csv for an image, a folder or a video.

    A frame that cannot be done gets a row with its `error`, and the others go on.
    """
    source, out = Path(input).resolve(), Path(out).resolve()
    if out.is_relative_to(source) or source.is_relative_to(out / "masks"):
        raise CapsuleError(f"the masks in {out} would mix with the frames: choose another folder")
    if (out / "masks").exists() and not (out / "frames.csv").exists():
        raise CapsuleError(f"{out / 'masks'} holds masks of another origin: choose another folder")
    frames = tqdm(iter_frames(input), total=count_frames(input), unit="frame", disable=None)
    segmenter = segmenter or Segmenter()
    out.mkdir(parents=True, exist_ok=True)
    done = errors = 0
    with open(out / "frames.csv", "w", newline="", encoding="utf-8", errors="replace") as file:
        rows = csv.writer(file)
        rows.writerow(COLUMNS)
        for batch in _batches(_without_clashes(frames)):
            found = iter(segmenter.many([f.image for f in batch if f.image is not None]))
            for name, image, error in batch:
                path = out / "masks" / _mask_name(name)
                if image is None:
                    rows.writerow([as_text(name), "", "", as_text(error or "")])
                    errors += 1
                    continue
                mask, fraction, steps = next(found)
                path.parent.mkdir(parents=True, exist_ok=True)
                Image.fromarray(mask.astype(np.uint8) * 255).save(path)
                rows.writerow([as_text(name), f"{fraction:.6f}", steps, ""])
            done += len(batch)
    return Summary(done, errors)


def _mask_name(frame: str) -> Path:
    return Path(frame).with_suffix(".png")


def _without_clashes(frames: Iterable[Frame]) -> Iterator[Frame]:
    """a.jpg and a.png would share one mask: the later one becomes an error."""
    owners: dict[Path, str] = {}
    for frame in frames:
        if frame.image is not None:
            owner = owners.setdefault(_mask_name(frame.name), frame.name)
            if owner != frame.name:
                frame = Frame(frame.name, None, f"Its mask would replace that of {owner}.")
        yield frame


def _batches(frames: Iterable[Frame]) -> Iterator[list[Frame]]:
    batch: list[Frame] = []
    for frame in frames:
        batch.append(frame)
        held = sum(f.image.nbytes for f in batch if f.image is not None)
        if len(batch) == BATCH_FRAMES or held > BATCH_BYTES:
            yield batch
            batch = []
    yield batch
