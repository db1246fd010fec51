"""YOLO's text files, a file a frame. Ultralytics fills their polygons with OpenCV."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import yaml

from capsulelib.data.labels.shapes import Annotation, Shape, Size

MARGIN = 0.01  # that Ultralytics allows a coordinate outside 0 to 1


def is_legend(file: Path) -> bool:
    return file.suffix.lower() in (".yaml", ".yml", ".names") or file.name.lower() == "classes.txt"


def classes(file: Path) -> dict[str, str]:
    """The names by number, from data.yaml or from a name a line. Other YAML has none."""
    text = file.read_text("utf-8-sig")
    if file.suffix.lower() in (".names", ".txt"):
        names = [line.strip() for line in text.strip().splitlines()]
    else:
        content = yaml.load(text, yaml.BaseLoader)  # all is text: a class "no" is not False
        names = content.get("names", []) if isinstance(content, dict) else []
    pairs = names.items() if isinstance(names, dict) else enumerate(names)
    return {str(number): str(name) for number, name in pairs}


def read(text: str, file: Path, name: str, legend: Mapping[str, str]) -> list[Annotation]:
    """A line is a class and a box or a polygon. A prediction may end in its confidence."""
    shapes = []
    for line, row in enumerate(text.splitlines(), 1):
        if not (values := [float(word) for word in row.split()]):
            continue
        number, at = f"{values[0]:g}", values[1 : len(values) - 1 + len(values) % 2]
        if not number.isdecimal() or len(at) < 4 or (legend and number not in legend):
            raise ValueError(f"line {line} is not a known class with a box or a polygon")
        if not all(-MARGIN <= value <= 1 + MARGIN for value in at):
            raise ValueError(f"line {line} has coordinates outside 0 to 1")
        kind = "box" if len(at) == 4 else "polygon"
        shapes.append(Shape(legend.get(number, number), kind, partial(_draw, at), number))
    return [Annotation(file, [name], None, shapes)]


def _draw(values: Sequence[float], size: Size) -> np.ndarray:
    import cv2

    at = np.array(values, np.float32).reshape(-1, 2)
    if len(at) == 2:  # the centre, and the width and height
        at = at[0] + at[1] * np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]], np.float32) / 2
    pixels = (at * np.array(size[::-1], np.float32)).astype(np.int32)
    return cv2.fillPoly(np.zeros(size, np.uint8), [pixels], (1,)) > 0
