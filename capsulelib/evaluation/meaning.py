"""What a prediction means: its labels mean what the truth's mean, and the rest is refused."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, NoReturn

import numpy as np

from capsulelib.data import labels
from capsulelib.data.masks import (
    CLEAR,
    COLOUR,
    NUMBERS,
    Census,
    Class,
    Label,
    Legend,
    class_of,
    spelt,
)
from capsulelib.data.runs import Runs
from capsulelib.errors import CapsuleError, some

THRESHOLD = 0.5  # of a probability or a confidence
FEW = 8  # more grey levels than these, beside the truth's, are no classes
MOST_VALUES = 256
FIRST = (("number", 1), ("YOLO", 0))  # the one class of a binary model
BLACK_AND_WHITE = Legend((255,), (), {class_of(0): False, class_of(255): True})  # the public sets'


@dataclass
class Survey:
    """The values in a row's pictures, which are judged together."""

    values: set[Any] = field(default_factory=set)  # of very many, some and the extremes
    indices: set[tuple[int, int]] = field(default_factory=set)  # of palettes, with their labels
    white: int = 255
    floats: bool = False

    def add(self, runs: Runs, numbers: Mapping[int, int]) -> Runs:
        found = np.unique(runs.labels)
        found = found[found > CLEAR]
        room = MOST_VALUES if len(self.values) < MOST_VALUES else 1
        self.values.update(found[:room].tolist(), found[-1:].tolist())
        self.indices.update(numbers.items())
        self.white = 65535 if found.dtype.str[1:] == "u2" else self.white
        self.floats |= found.dtype.kind == "f"
        return runs


class Meaning(NamedTuple):
    row: str
    truth: Legend
    label: Label = None  # the lesion's in this row, if the user gives it
    threshold: float | None = None

    def of_pixels(
        self, survey: Survey, whole_row: bool = True
    ) -> tuple[Callable[[Runs], np.ndarray], str]:
        """From a picture to its mask, and that rule in words."""
        values, known = survey.values, self.truth.classes
        new = {value for value in values if class_of(value) not in known} - {0}
        if self.threshold is not None or any(value % 1 for value in values):
            return self._cut(survey)
        if self.label not in (None, ""):
            marked = Census(Counter(values), numbers=dict(survey.indices)).chosen(str(self.label))
        elif whole_row and self._are_probabilities(survey, new):
            return self._cut(survey)
        elif values <= {0, survey.white} and any(class_of(each) not in known for each in values):
            marked = {survey.white}
        else:
            marked = self._lesion(self._classes(survey, bool(new)))
        said = _listed(marked) or f"no label among {_listed(values)}"
        return lambda runs: runs.where(marked), said

    def of_array(self, array: np.ndarray) -> np.ndarray:
        """A function's answer. With one frame to judge by, its type tells labels from the rest."""
        if array.dtype == bool:
            return array
        runs = (survey := Survey()).add(Runs.of(array), {})
        rule, _ = self._cut(survey) if survey.floats else self.of_pixels(survey, whole_row=False)
        return rule(runs)

    def of_classes(self, tool: str, known: Collection[tuple[str, str]]) -> set[str]:
        """The lesion's among the names and numbers of a label file's classes."""
        if self.label not in (None, ""):
            if all(name == number for name, number in known):  # one may never be drawn
                known = [*known, *((n, n) for n in re.findall(r"\d+", str(self.label)))]
            return labels.named(known, self.label, self.row)
        return self._lesion({name: labels.class_of(tool, name, n)[0] for name, n in known})

    def confident(self, found: list[labels.Annotation]) -> list[labels.Annotation]:
        """Without the shapes whose confidence is not over the threshold."""
        shapes = [shape for each in found for shape in each.shapes]
        if self.threshold is not None and shapes and all(s.confidence is None for s in shapes):
            raise CapsuleError(f"{self.row} has no confidences for --threshold to cut.")
        level = self._probability()

        def sure(shape: Any) -> bool:
            return shape.confidence is None or shape.confidence > level

        return [each._replace(shapes=list(filter(sure, each.shapes))) for each in found]

    def _are_probabilities(self, survey: Survey, new: Collection[Any]) -> bool:
        """Beside a visible grey class of the truth, many other greys may be its soft edges."""
        healthy = [key for key, lesion in self.truth.classes.items() if not lesion]
        if any(kind == "level" and NUMBERS <= int(level) < COLOUR for kind, level in healthy):
            return False
        return len(new) > FEW and survey.white / 8 <= max(survey.values) < COLOUR

    def _classes(self, survey: Survey, new: bool) -> dict[Any, Class]:
        """Colours that the truth lacks stand for their indices, if all share one palette."""
        index = {label: i for i, label in survey.indices}
        indexed = len(index) == len(survey.indices) and survey.values <= index.keys()
        if not (new and indexed and max(survey.values) >= COLOUR):
            index = {label: label for label in survey.values}
        background = not self.truth.classes.get(class_of(0))
        counted = survey.values - set(self.truth.ignored)
        return {x: class_of(index[x]) for x in counted if index[x] or not background}

    def _lesion(self, found: Mapping[Any, Class]) -> set[Any]:
        known = self.truth.classes
        marked = {each for each, key in found.items() if known.get(key)}
        unknown = sorted(key for key in found.values() if key not in known)
        if not unknown or (marked and all(kind == "name" for kind, _ in found.values())):
            return marked
        # One class on either side is the same class, unless the truth would call it otherwise.
        key, kinds = unknown[0], {kind for kind, _ in known}
        if self.truth.binary and len(found) == 1 and key[0] not in kinds:
            if key[0] == "name" or key in FIRST:
                return set(found)
        self._refuse([each if isinstance(each, str) else spelt(int(each)) for _, each in unknown])

    def _cut(self, survey: Survey) -> tuple[Callable[[Runs], np.ndarray], str]:
        low, high = min(survey.values, default=0), max(survey.values, default=0)
        white = 1 if survey.floats else survey.white
        if self.label not in (None, ""):
            raise CapsuleError(f"{self.row} is cut at a threshold, and so takes no --predicted.")
        if survey.floats and self.threshold is not None:
            level = self.threshold  # they may be logits
        elif 0 <= low <= high <= white:
            level = self._probability() * white
        else:
            fix = f"For logits, give --threshold {self.row}=0." if survey.floats else "Save greys."
            raise CapsuleError(f"The values of {self.row} do not lie from 0 to {white}. {fix}")
        return lambda runs: replace(runs, labels=runs.labels > level).pixels(), f"over {level:g}"

    def _probability(self) -> float:
        if self.threshold is not None and not 0 <= self.threshold <= 1:
            raise CapsuleError(f"The threshold of {self.row} is a probability, from 0 to 1.")
        return THRESHOLD if self.threshold is None else self.threshold

    def _refuse(self, unknown: list[str]) -> NoReturn:
        raise CapsuleError(
            f"{self.row} has labels that the truth has not: {some(unknown, 8)}. Name its lesion "
            f"with --predicted {self.row}=LABEL, or cut probabilities with --threshold "
            f"{self.row}={THRESHOLD}."
        )


def _listed(values: Collection[Any]) -> str:
    return some([spelt(int(each)) for each in sorted(values)], 8)
