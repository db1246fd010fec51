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

from capsulelib.data import sources
from capsulelib.data.labels import coco, cvat, labelme, yolo
from capsulelib.data.labels.shapes import Annotation, Size
from capsulelib.data.masks import Label, Legend
from capsulelib.data.paths import folded, name_of
from capsulelib.data.runs import Runs
from capsulelib.errors import CapsuleError, note, some

SUFFIXES = (".json", ".xml", ".txt")
BACKGROUND, IGNORE = ("background", "_background_"), "__ignore__"  # CVAT's and LabelMe's words
LEGEND = Legend(marked=(1,), ignored=(-1,))  # of what `draw` gives


def find(root: Path, files: Sequence[Path]) -> tuple[str, list[Annotation]]:
    """The tool whose labels are among `files`, and what they say of each frame. Else ("", [])."""
    found: dict[str, list[Annotation]] = {}
    legend: dict[str, str] = {}
    for file in filter(yolo.is_legend, files):
        with _explained(file):
            legend = legend or yolo.classes(file)
    for file in files:
        if file.suffix.lower() in SUFFIXES and not yolo.is_legend(file):
            with _explained(file):
                tool, annotations = _read(file, name_of(file.relative_to(root)), legend)
            if annotations:
                found.setdefault(tool, []).extend(annotations)
    if not any(each.shapes for each in found.get("YOLO", [])) and len(found) > 1:
        found.pop("YOLO", None)  # only empty text files
    if len(found) > 1:
        examples = some([f"{tool} in {each[0].file.name}" for tool, each in found.items()])
        raise CapsuleError(f"{root} has the labels of several tools: {examples}. Keep one.")
    return next(iter(found.items()), ("", []))


def choose(annotations: Sequence[Annotation], label: Label, where: object) -> set[str]:
    """The classes that `label` names or numbers. With no `label`, the only one."""
    shapes = [shape for each in annotations for shape in each.shapes if shape.kind != "tag"]
    counts = Counter(s.label for s in shapes if folded(s.label) not in (*BACKGROUND, IGNORE))
    listing = some([f"{name} ({count:,})" for name, count in counts.most_common()], 12) or "none"
    if label is None or label == "":
        if len(set(map(folded, counts))) > 1:
            ask = "Say which is the lesion with --label, or join several with commas."
            raise CapsuleError(f"The classes of {where} are {listing}. {ask}")
        return set(counts)
    whole = folded(str(label)) in map(folded, counts)  # a name may hold a comma
    if not whole and not all(named(annotations, word) for word in str(label).split(",")):
        raise CapsuleError(f"--label {label} is not in {where}. Its classes are {listing}.")
    return named(annotations, label)


def named(annotations: Sequence[Annotation], label: Label) -> set[str]:
    """Those of `label`'s classes that are drawn somewhere. A name goes before a number."""
    classes = {(s.label, s.number) for each in annotations for s in each.shapes if s.kind != "tag"}

    def fitting(word: str) -> set[str]:
        by_name = {name for name, _ in classes if folded(name) == folded(word)}
        return by_name or {name for name, number in classes if number == word.strip() != ""}

    return fitting(str(label)) or set().union(*map(fitting, str(label).split(",")))


def draw(annotation: Annotation, chosen: Collection[str], size: Size) -> Runs:
    """A frame's labels, as LEGEND reads them."""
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
            with _explained(frame):
                mask[shape.draw(size)] = value
    return Runs.of(mask)


def report(what: str, annotations: Sequence[Annotation], chosen: Collection[str]) -> None:
    kinds = Counter(s.kind for each in annotations for s in each.shapes if s.label in chosen)
    drawn = some([f"{kind} ({count:,})" for kind, count in kinds.items()], 8) or "none"
    note(f"In the {what}, {some(sorted(chosen)) or 'nothing'} marks the lesion. Shapes: {drawn}.")
    if kinds["box"] or kinds["rectangle"]:
        note("A box is taken as a mask that fills it.")


def _read(file: Path, name: str, legend: dict[str, str]) -> tuple[str, list[Annotation]]:
    """A file of another kind, such as a licence or a list of frames, gives nothing."""
    if file.suffix.lower() == ".xml":
        tree = ElementTree.parse(file).getroot()
        return "CVAT", cvat.read(tree, file, name) if tree.tag == "annotations" else []
    if file.suffix.lower() == ".json":
        content = json.loads(file.read_bytes())
        keys = content.keys() if isinstance(content, dict) else set()
        if keys >= {"images", "annotations"}:
            return "COCO", coco.read(content, file, name)
        return "LabelMe", labelme.read(content, file, name) if "shapes" in keys else []
    numbers = re.match(rb"(\xef\xbb\xbf)?\s*(\Z|[\d.]+[ \t]+[-\d.])", file.read_bytes())
    if numbers or any(sources.is_folder_of("labels?", part) for part in Path(name).parent.parts):
        return "YOLO", yolo.read(file.read_text("utf-8-sig"), file, name, legend)
    return "", []


@contextmanager
def _explained(where: object) -> Iterator[None]:
    faults = (AttributeError, IndexError, OSError, OverflowError, TypeError, ValueError)
    try:
        yield
    except KeyError as error:
        raise CapsuleError(f"Cannot read {where}: it lacks {error}.") from error
    except (*faults, ElementTree.ParseError, yaml.YAMLError) as error:
        raise CapsuleError(f"Cannot read {where}: {' '.join(str(error).split())}.") from error
