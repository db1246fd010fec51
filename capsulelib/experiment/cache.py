"""Arrays that are slow to make, kept in a run's folder so that a killed run need not redo them."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save

from capsulelib.data.files import write_whole


def cached(path: Path, make: Callable[[], dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    if path.exists():
        return load_file(path)
    arrays = {name: np.ascontiguousarray(array) for name, array in make().items()}
    write_whole(path, save(arrays, {"format_version": "1"}))
    return arrays
