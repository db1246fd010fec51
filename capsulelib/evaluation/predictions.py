"""Another tool's answers, in the order of the frames. A missing one is an error."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from capsulelib.data import labels, names, sources
from capsulelib.data.images import image_shape
from capsulelib.data.masks import Census, Label, Legend, read_runs
from capsulelib.data.pairs import is_mask
from capsulelib.data.paths import below, find_files, is_image, name_of
from capsulelib.data.tables import read_table
from capsulelib.errors import CapsuleError, note, some


def by_frame(answers: Sequence[tuple[Any, Any]], frames: Sequence[str], where: object) -> list:
    """From pairs of a name, or several spellings of one, and an answer."""
    spellings = [name if isinstance(name, list) else [str(name)] for name, _ in answers]
    owners = names.match(spellings, frames, where)
    others = [spellings[i][-1] for i in sorted(set(range(len(answers))) - set(owners.values()))]
    if missing := [frame for i, frame in enumerate(frames) if i not in owners]:
        raise CapsuleError(
            f"{where} has no prediction for {len(missing):,} of {len(frames):,} frames: "
            f"{some(missing, 3)}. Every frame needs one, even an empty one."
            + (f" These names fit no frame, or several: {some(others, 3)}." if others else "")
        )
    if others:
        note(f"{where} also predicts what is not scored here: {some(others, 3)}.")
    return [answers[owners[i]][1] for i in range(len(frames))]


def scores(path: Path, frames: Sequence[str]) -> list[float]:
    table = read_table(path, ["frame", "score"])
    text = table["score"]
    if not text.str.contains(".", regex=False).any():
        text = text.str.replace(",", ".")  # a spreadsheet's decimal comma
    values = text.map(_number)  # pandas' own parser rounds
    if (bad := ~np.isfinite(values)).any():
        line = bad.idxmax()
        raise CapsuleError(f"{path}, line {line}: '{table['score'][line]}' is no finite number.")
    return by_frame(list(dict.fromkeys(zip(table["frame"], values, strict=True))), frames, path)


def masks(path: Path, frames: pd.DataFrame, label: Label) -> list[Callable[[], np.ndarray]]:
    """A folder of masks, or an annotation tool's labels. Each function gives a frame's mask."""
    if not path.exists():
        raise CapsuleError(f"There is no {path}.")
    root, files = (path, find_files(path)) if path.is_dir() else (path.parent, [path])
    pictures = {
        file: below(root, file) for file in files if is_image(file) or file.suffix == ".npy"
    }
    named = {file: name for file, name in pictures.items() if is_mask(name)}
    tool, annotations = ("", []) if named else labels.find(root, files)
    if tool and (not pictures or any(each.shapes for each in annotations)):
        return _drawn(path, tool, annotations, frames, label)
    # A tool may put overlays or the frames themselves beside its masks.
    whole = named and (len(named) >= len(frames) or _apart(pictures))
    pairs = [(name_of(name), file) for file, name in (named if whole else pictures).items()]
    census, chosen = Census(), by_frame(pairs, list(frames["frame"]), path)
    found = [census.add(*read_runs(each)) for each in tqdm(chosen, path.name, delay=2, leave=False)]
    legend = _legend(census, label, f"the masks in {path}")
    note(f"In {path}, {legend}.")
    return [partial(runs.where, legend.marked) for runs in found]


def _apart(pictures: dict[Path, Path]) -> bool:
    folders = {folder for name in pictures.values() for folder in name.parts[:-1]}
    return any(sources.is_folder_of(sources.MASKS, folder) for folder in folders)


def _legend(census: Census, label: Label, where: str) -> Legend:
    """A prediction may mark most of a frame, and may be binary where the truth has classes."""
    if label:
        try:
            if census.pixels.keys() & set((legend := census.legend(label, where)).marked):
                return legend
        except CapsuleError:  # it names a class of the truth's label file
            pass
    if 0 in census.pixels and len(census.pixels) == 2 and min(census.pixels) == 0:
        return Legend((max(census.pixels),))
    return census.legend(None, where)


def _drawn(
    path: Path, tool: str, found: list[labels.Annotation], frames: pd.DataFrame, label: Label
) -> list[Callable[[], np.ndarray]]:
    ordered = by_frame([(list(each.names), each) for each in found], list(frames["frame"]), path)
    chosen = (label and labels.named(found, label)) or labels.choose(found, None, path)
    labels.report(f"{tool} predictions of {path}", ordered, chosen)
    pairs = zip(ordered, map(image_shape, frames["image"]), strict=True)
    drawn = [labels.draw(annotation, chosen, size) for annotation, size in pairs]
    return [partial(runs.where, labels.LEGEND.marked) for runs in drawn]


def _number(text: str) -> float:
    try:
        return float(text.replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return np.nan
