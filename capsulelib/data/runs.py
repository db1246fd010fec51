"""A mask's labels as runs along its rows: small enough to keep a whole set's in memory."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Runs:
    labels: np.ndarray  # of each run
    lengths: np.ndarray
    shape: tuple[int, int]

    @staticmethod
    def of(labels: np.ndarray) -> "Runs":
        flat, (height, width) = labels.ravel(), labels.shape
        ends = np.append((flat[1:] != flat[:-1]).nonzero()[0], flat.size - 1)
        lengths = ends + 1
        lengths[1:] -= lengths[:-1]
        return Runs(flat[ends], lengths, (height, width))

    def pixels(self) -> np.ndarray:
        return self.labels.repeat(self.lengths).reshape(self.shape)

    def at(self, places: np.ndarray) -> np.ndarray:
        """The run that holds each of these flat places."""
        return self.lengths.cumsum().searchsorted(places, "right")

    def where(self, wanted: Collection[int]) -> np.ndarray:
        """bool (H, W): the pixels that have one of these labels."""
        chosen = np.zeros(len(self.labels), bool)
        for label in wanted:
            chosen |= self.labels == label
        return chosen.repeat(self.lengths).reshape(self.shape)

    def counts(self, places: np.ndarray | None = None) -> dict[int, int]:
        """The pixels of each label: all, or those at these flat `places`."""
        lengths = self.lengths
        if places is not None:
            lengths = np.bincount(self.at(places), minlength=len(lengths))
        found = sorted(set(self.labels.tolist()))
        sums = np.bincount(np.searchsorted(found, self.labels), lengths).astype(int).tolist()
        return {label: count for label, count in zip(found, sums, strict=True) if count}
