"""Another tool's answers, in the order of the frames. A missing one is an error."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from tqdm import tqdm

from capsulelib.data import labels, names, pairs
from capsulelib.data.images import image_shape
from capsulelib.data.masks import read_as_saved
from capsulelib.data.paths import below, find_files
from capsulelib.data.runs import Runs
from capsulelib.data.tables import read_table, refuse
from capsulelib.errors import CapsuleError, note, some
from capsulelib.evaluation.meaning import Meaning, Survey

MOST_RUNS = 4096  # a picture with more is read again, so that memory does not grow with noise
NUMBER = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"


def in_order(
    owners: dict[int, int], given: Sequence[str], frames: Sequence[str], where: object
) -> list[int]:
    """For each frame, its number among the names `given`. `owners` is from `names.match`."""
    others = [given[i] for i in sorted(set(range(len(given))) - set(owners.values()))]
    if missing := [frame for i, frame in enumerate(frames) if i not in owners]:
        raise CapsuleError(
            f"{where} has no prediction for {len(missing):,} of {len(frames):,} frames: "
            f"{some(missing, 3)}. Every frame needs one, even an empty one."
            + (f" These names fit no frame, or several: {some(others, 3)}." if others else "")
        )
    if others:
        note(f"{where} also predicts what is not scored here: {some(others, 3)}.")
    return [owners[i] for i in range(len(frames))]


def by_name(
    given: Sequence[str], frames: Sequence[str], where: object, lines: list[int] | None = None
) -> list[int]:
    return in_order(names.match(given, frames, where, lines), given, frames, where)


def scores(path: Path, frames: Sequence[str]) -> list[float]:
    table = read_table(path, ["frame", "score"]).drop_duplicates()
    text = table["score"].str.replace("\N{MINUS SIGN}", "-")
    if not text.str.contains(".", regex=False).any():
        text = text.str.replace(",", ".")  # a spreadsheet's decimal comma
    refuse(~text.str.fullmatch(NUMBER), path, "is no finite number", table["score"])
    values = list(map(float, text))  # pandas' own parser rounds
    return [values[i] for i in by_name(list(table["frame"]), frames, path, list(table.index))]


def masks(path: Path, frames: pd.DataFrame, meaning: Meaning) -> list[Callable[[], np.ndarray]]:
    """A folder of pictures, or an annotation tool's labels. Each function gives a frame's mask."""
    if not path.exists():
        raise CapsuleError(f"There is no {path}.")
    root, files = (path, find_files(path)) if path.is_dir() else (path.parent, [path])
    if (root / "run.json").exists():  # an output folder of ours may keep an earlier run's masks
        files = [file for file in files if not re.match(r"earlier-\d+", below(root, file).parts[0])]
    found, own = pairs.pictures(root, files), {names.stem(name)[-1] for name in frames["frame"]}
    # A tool may put overlays or the frames themselves beside its masks.
    named = {
        file: name
        for file, name in found.items()
        if pairs.in_folder_of(names.MASKS, name)
        or (pairs.is_mask(name) and (names.stem(name)[-1] not in own or file.suffix == ".npy"))
    }
    if not named:
        tool, annotations = labels.find(root, files, list(frames.get("image_id", ())))
        if tool and (tool != "YOLO" or not found or any(each.shapes for each in annotations)):
            return _drawn(path, tool, annotations, frames, meaning)
    files, given = list(named or found), list((named or found).values())
    return _painted([files[i] for i in by_name(given, list(frames["frame"]), path)], meaning)


def _painted(files: list[Path], meaning: Meaning) -> list[Callable[[], np.ndarray]]:
    survey, kept = Survey(), list[Runs | None]()
    for file in tqdm(files, meaning.row, delay=2, leave=False):
        runs = survey.add(*read_as_saved(file))
        kept.append(runs if len(runs.labels) <= MOST_RUNS else None)
    rule, said = meaning.of_pixels(survey)
    note(f"In the masks of {meaning.row}, {said} marks the lesion.")

    def mask(number: int) -> np.ndarray:
        return rule(kept[number] or read_as_saved(files[number])[0])

    return [partial(mask, number) for number in range(len(files))]


def _drawn(
    path: Path, tool: str, found: list[labels.Annotation], frames: pd.DataFrame, meaning: Meaning
) -> list[Callable[[], np.ndarray]]:
    chosen = meaning.of_classes(tool, labels.classes(found))
    found = meaning.confident(found)
    if tool != labels.RESULTS:
        given, listed = [each.names[-1] for each in found], list(frames["frame"])
        found = [found[i] for i in in_order(labels.match(found, listed, path), given, listed, path)]
    labels.report(f"labels of {meaning.row} ({tool})", found, chosen)
    sizes = map(image_shape, frames["image"])
    drawn = [labels.draw(each, chosen, size) for each, size in zip(found, sizes, strict=True)]
    return [partial(runs.where, [1]) for runs in drawn]
