"""Labels as COCO, CVAT, LabelMe and YOLO export them, each drawn as its own tool draws it."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import yaml

from capsulelib.data import names, pairs
from capsulelib.data.labels import coco, cvat, labelme, yolo
from capsulelib.data.labels.shapes import Annotation, Size
from capsulelib.data.masks import Class, Label, Legend
from capsulelib.data.paths import below, folded, name_of
from capsulelib.data.runs import Runs
from capsulelib.errors import CapsuleError, note, some

BACKGROUND, IGNORE = ("background", "_background_"), "__ignore__"  # CVAT's and LabelMe's words
RESULTS = "COCO results"


def find(
    root: Path, files: Sequence[Path], ids: Sequence[str] | None = None
) -> tuple[str, list[Annotation]]:
    """The tool whose labels are among `files`, and what they say of each frame. Else ("", []).

    With `ids`, the files are predictions, and those are the scored frames' COCO ids, if any.
    """
    found: dict[str, list[Annotation]] = {}
    legend: dict[str, str] = {}
    texts: dict[Path, str] = {}
    for file in files:
        with explained(file):
            if yolo.is_legend(file):
                legend = legend or yolo.classes(file)
            elif file.suffix.lower() == ".txt" and _is_yolo(file, name_of(below(root, file))):
                texts[file] = file.read_text("utf-8-sig")
            elif file.suffix.lower() in (".json", ".xml"):
                tool, annotations = _read(file, name_of(below(root, file)), ids)
                found.setdefault(tool, []).extend(annotations)
    found = {tool: annotations for tool, annotations in found.items() if annotations}
    if any(map(str.strip, texts.values())) or not found:  # an empty text file may be anything
        tracked = None if ids is None else any(map(yolo.has_tracks, texts.values()))
        for file, text in texts.items():
            with explained(file):
                annotations = yolo.read(text, file, name_of(below(root, file)), legend, tracked)
            found.setdefault("YOLO", []).extend(annotations)
    if len(found) > 1:
        examples = some([f"{tool} in {each[0].file.name}" for tool, each in found.items()])
        raise CapsuleError(f"{root} has the labels of several tools: {examples}. Keep one.")
    return next(iter(found.items()), ("", []))


def match(annotations: Sequence[Annotation], frames: Sequence[str], root: Path) -> dict[int, int]:
    """From the number of a frame to that of its annotation, by the first name that fits."""
    found: dict[int, int] = {}
    for turn in range(max(len(each.names) for each in annotations)):
        left = sorted(set(range(len(annotations))) - set(found.values()))
        fits = names.match([annotations[i].names[turn] for i in left], frames, root)
        found = {frame: left[i] for frame, i in fits.items()} | found
    return found


def classes(annotations: Sequence[Annotation]) -> set[tuple[str, str]]:
    """The name and number of each class that is declared or drawn, but the background."""
    found = {(s.label, s.number) for each in annotations for s in each.shapes if s.kind != "tag"}
    found.update(*(each.classes for each in annotations))
    return {each for each in found if folded(each[0]) not in (*BACKGROUND, IGNORE)}


def class_of(tool: str, name: str, number: str) -> list[Class]:
    """What a class is called by: its name, then its number. YOLO alone counts from 0."""
    numbered = [("YOLO" if tool == "YOLO" else "number", int(number))] if number.isdecimal() else []
    return [("name", folded(name))] * (name != number or not numbered) + list[Class](numbered)


def named(known: Collection[tuple[str, str]], label: Label, where: object) -> set[str]:
    """The `known` classes that `label` names or numbers. A name goes before a number."""

    def fitting(word: str) -> set[str]:
        by_name = {name for name, _ in known if folded(name) == folded(word)}
        return by_name or {name for name, number in known if number == word.strip() != ""}

    words = (
        [str(label)] if fitting(str(label)) else str(label).split(",")
    )  # a name may hold a comma
    if not all(map(fitting, words)):
        listing = some(sorted({name for name, _ in known}), 12) or "none"
        raise CapsuleError(f"The class {label} is not in {where}. Its classes are {listing}.")
    return set().union(*map(fitting, words))


def choose(annotations: Sequence[Annotation], label: Label, where: object) -> set[str]:
    """The classes that `label` names or numbers. With no `label`, the only one that is drawn."""
    known = classes(annotations)
    if label not in (None, ""):
        return named(known, label, where)
    counts = Counter(s.label for each in annotations for s in each.shapes if s.kind != "tag")
    drawn = {name: counts[name] for name, _ in sorted(known) if counts[name]}
    if len(set(map(folded, drawn))) > 1:
        listing = some([f"{name} ({count:,})" for name, count in drawn.items()], 12)
        ask = "Say which is the lesion with --label, or join several with commas."
        raise CapsuleError(f"The classes of {where} are {listing}. {ask}")
    return set(drawn)


def legend(tool: str, annotations: Sequence[Annotation], chosen: Collection[str]) -> Legend:
    """The legend of what `draw` gives."""
    known = sorted(classes(annotations), key=lambda each: each[0] in chosen)
    called = {key: each[0] in chosen for each in known for key in class_of(tool, *each)}
    ignores = any(shape.label == IGNORE for each in annotations for shape in each.shapes)
    return Legend((1,), (-1,) * ignores, called, all(called.values()))


def draw(annotation: Annotation, chosen: Collection[str], size: Size) -> Runs:
    """A frame's labels: 1 for the lesion, and -1 for what is ignored."""
    mask, frame = np.zeros(size, np.int8), f"{annotation.file}, on {annotation.names[-1]}"
    if annotation.size and annotation.size != size:
        raise CapsuleError(f"{frame}: it gives the shape {annotation.size}, but that has {size}.")
    drawn = [shape for shape in annotation.shapes if shape.kind not in cvat.NO_AREA]
    if not any(shape.label in chosen for shape in drawn):  # or the frame would pass as healthy
        for shape in (shape for shape in annotation.shapes if shape.label in chosen):
            raise CapsuleError(f"{frame}: a {shape.kind} of '{shape.label}' has no area.")
    for shape in drawn:
        value = -1 if shape.label == IGNORE else int(shape.label in chosen)
        if value or annotation.layered:
            with explained(frame):
                mask[shape.draw(size)] = value
    return Runs.of(mask)


def report(what: str, annotations: Sequence[Annotation], chosen: Collection[str]) -> None:
    kinds = Counter(s.kind for each in annotations for s in each.shapes if s.label in chosen)
    drawn = some([f"{kind} ({count:,})" for kind, count in kinds.items()], 8) or "none"
    note(f"In the {what}, {some(sorted(chosen)) or 'nothing'} marks the lesion. Shapes: {drawn}.")
    if kinds["box"] or kinds["rectangle"]:
        note("A box is taken as a mask that fills it.")


def _is_yolo(file: Path, name: str) -> bool:
    """Other text, such as a licence or a list of frames, is no label file."""
    numbers = re.match(rb"(\xef\xbb\xbf)?\s*(\Z|[\d.]+[ \t]+[-\d.])", file.read_bytes())
    return bool(numbers) or pairs.in_folder_of("labels?", name)


def _read(file: Path, name: str, ids: Sequence[str] | None) -> tuple[str, list[Annotation]]:
    if file.suffix.lower() == ".xml":
        tree = ElementTree.parse(file).getroot()
        return "CVAT", cvat.read(tree, file, name) if tree.tag == "annotations" else []
    content = json.loads(file.read_bytes())
    if isinstance(content, list) and ids is not None:
        listed = all(isinstance(each, dict) and "image_id" in each for each in content[:1])
        return RESULTS, coco.results(content, file, ids) if listed else []
    keys = content.keys() if isinstance(content, dict) else set()
    if keys >= {"images", "annotations"}:
        return "COCO", coco.read(content, file, name)
    return "LabelMe", labelme.read(content, file, name) if "shapes" in keys else []


@contextmanager
def explained(where: object) -> Iterator[None]:
    faults = (AttributeError, IndexError, OSError, OverflowError, TypeError, ValueError)
    try:
        yield
    except KeyError as error:
        raise CapsuleError(f"Cannot read {where}: it lacks {error}.") from error
    except (*faults, ElementTree.ParseError, yaml.YAMLError) as error:
        raise CapsuleError(f"Cannot read {where}: {' '.join(str(error).split())}.") from error
