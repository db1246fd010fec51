import numpy as np
from numpy.typing import NDArray

def kernels() -> list[str]: ...
def check(blob: bytes, /) -> None: ...
def run(
    blob: bytes,
    kernels: str,
    options: tuple[int, ...],
    frames: NDArray[np.uint8],
    maps: NDArray[np.int8],
    counts: NDArray[np.uint32],
    lane: int = 0,
    /,
) -> None: ...
def spin(kernels: str, rounds: int, /) -> int | None: ...
