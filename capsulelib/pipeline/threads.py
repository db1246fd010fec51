"""Work on all cores, in order, with little of it in memory."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice
from typing import Any

import cv2
from threadpoolctl import threadpool_limits

from capsulelib.engine.native import cores

MOST = 16  # threads: each holds a batch of frames


def flat_map(work: Callable[[Any], list], batches: Iterable, threads: int | None) -> Generator:
    """The items of `work` on each batch. The caller's thread makes the next batch meanwhile."""
    count = min(threads or cores(), MOST)
    # BLAS's own threads would spin on the cores that ours need. MKL keeps a limit for each thread.
    serial = partial(threadpool_limits, 1, "blas")
    cv2.setNumThreads(1)
    with serial(), ThreadPoolExecutor(count, initializer=serial) as pool:
        jobs = (pool.submit(work, batch) for batch in batches)
        coming = deque(islice(jobs, count))
        while coming:
            coming.extend(islice(jobs, 1))
            yield from coming.popleft().result()
