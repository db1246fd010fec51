"""What motion is measured on. Nothing learns: constants are chosen on the validation part.

| part       | scenes from | stills                                   | recordings        |
| validation | 19,000      | kvasir.VALIDATION; SEE-AI block % 4 == 2 | kvasir.VALIDATION |
| test       | 19,700      | videos only in split_1; block % 4 == 1   | recordings/       |
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from tqdm import tqdm

from capsulelib.data import frames as inputs
from capsulelib.data import kvasir, phantom, seeai
from capsulelib.data.files import write_whole
from capsulelib.data.images import png
from capsulelib.data.paths import has_files, name_of
from capsulelib.errors import CapsuleError
from capsulelib.experiment.cache import cached

FIRST_SCENE = {"validation": 19_000, "test": 19_700}
PUBLIC = ("kvasir-capsule", "kvasir-capsule+see-ai")  # either name means the table above
SQUEEZES = (0.0, 0.1)
RENDERED = 160  # pixels


@dataclass(frozen=True)
class Size:
    scenes: int
    positions: int  # of a flight, half a millimetre apart
    stills: int  # of each set


SIZES = {"smoke": Size(1, 5, 2), "cpu": Size(14, 33, 100), "paper": Size(140, 81, 2000)}


@dataclass(frozen=True)
class Dataset:
    """`frames` has `frame`, `image`, `source`, `number`, `label` and `part`, in order of time."""

    name: str
    frames: pd.DataFrame


def flights(out_dir: Path, part: str, size: Size) -> Dataset:
    """Each scene with a still wall and a moving one. `truth` gives their depth and poses."""
    rows = []
    seeds = range(FIRST_SCENE[part], FIRST_SCENE[part] + size.scenes)
    for seed in tqdm(seeds, "Rendering flights", delay=2, leave=False):
        for squeeze in SQUEEZES:
            source = f"{seed}-{squeeze}-{size.positions}"
            folder = out_dir / "motion" / "flights" / source
            _render(folder, seed, squeeze, size.positions)
            label = phantom.CATEGORIES[seed % len(phantom.CATEGORIES)]
            rows += [
                (f"{source}/{i}.png", folder / f"{i}.png", source, i, label, squeeze)
                for i in range(size.positions)
            ]
    columns = ["frame", "image", "source", "number", "label", "squeeze"]
    return Dataset("phantom", pd.DataFrame(rows, columns=columns).assign(part=part))


def truth(image: Path) -> dict[str, np.ndarray]:
    """The `depth` and `pose` of all frames in that flight."""
    return cached(image.with_name("truth.cache"), dict)


def present(data_dir: Path) -> bool:
    return all(has_files(data_dir / name) for name in ("kvasir-capsule", "see-ai", "recordings"))


def stills(data_dir: Path, part: str) -> Dataset:
    """Frames of two cameras. Their `label` names the set."""
    videos, blocks = kvasir.read(data_dir / "kvasir-capsule"), seeai.read(data_dir / "see-ai")
    trained = kvasir.split_0_videos(data_dir / "kvasir-capsule")
    unseen = (videos["split"] == 1) & ~videos["video"].isin(trained)
    videos = videos[unseen if part == "test" else videos["video"].isin(kvasir.VALIDATION)]
    blocks = blocks[blocks["block"] % 4 == (1 if part == "test" else 2)]
    sets = [
        videos.assign(source=videos["video"], label="Kvasir-Capsule"),
        blocks.assign(source=blocks["block"].astype(str), label="SEE-AI"),
    ]
    rows = pd.concat(sets)[["frame", "image", "source", "label"]].reset_index(drop=True)
    return Dataset("kvasir-capsule+see-ai", rows.assign(number=0, part=part))


def sampled(frames: pd.DataFrame, size: Size) -> pd.DataFrame:
    """Stills at random, as many of each `label`."""
    sets = (each for _, each in frames.groupby("label"))
    chosen = (each.sample(min(size.stills, len(each)), random_state=0) for each in sets)
    return pd.concat(chosen, ignore_index=True)


def recordings(data_dir: Path, part: str) -> Dataset:
    if part == "test":
        rows = kvasir.read(data_dir / "kvasir-capsule", data_dir / "recordings")
    else:
        rows = kvasir.read(data_dir / "kvasir-capsule").query("video in @kvasir.VALIDATION")
    rows = rows.rename(columns={"video": "source"}).drop(columns="split")
    return Dataset("kvasir-capsule", rows.assign(part=part).reset_index(drop=True))


def own(root: Path) -> Dataset:
    """A folder of consecutive frames, or one such folder a recording. They need no labels."""
    if not root.is_dir() or not (paths := inputs.stills(root)):
        raise CapsuleError(f"dataset is auto, phantom or a folder of frames, and {root} is none.")
    names = [path.relative_to(root) for path in paths]
    rows = pd.DataFrame({"frame": map(name_of, names), "image": paths, "label": root.name})
    rows["source"] = [name_of(name.parent) for name in names]
    return Dataset(root.name, rows.assign(number=rows.groupby("source").cumcount(), part="test"))


def _render(folder: Path, seed: int, squeeze: float, positions: int) -> None:
    def make() -> dict[str, np.ndarray]:
        views = [phantom.render(seed, i, RENDERED, squeeze=squeeze) for i in range(positions)]
        for i, view in enumerate(views):
            write_whole(folder / f"{i}.png", png(view.image))
        return {name: np.stack([getattr(v, name) for v in views]) for name in ("depth", "pose")}

    cached(folder / "truth.cache", make)
