"""Training in several processes under torchrun. In a single one, all of this does nothing."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

import torch
import torch.distributed as distributed


@contextmanager
def joined(device: str) -> Iterator[str]:
    """Meet the other processes that torchrun started, and give the device that is this one's."""
    if "RANK" not in os.environ:
        yield device
        return
    if device == "cuda":
        torch.cuda.set_device(device := f"cuda:{os.environ['LOCAL_RANK']}")
    # The others wait while the first scores a whole test set.
    distributed.init_process_group("gloo" if device == "cpu" else "nccl", timeout=timedelta(days=1))
    try:
        yield device
    finally:
        distributed.destroy_process_group()


def rank() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0


def first_only(write: Callable[[], object]) -> None:
    """Call `write` in the first process only. The others wait before and after it."""
    _meet()
    if rank() == 0:
        write()
    _meet()


def as_first(score: float) -> float:
    """The first process's score, so that all of them stop together."""
    if not distributed.is_initialized():
        return score
    device = "cuda" if distributed.get_backend() == "nccl" else "cpu"
    distributed.broadcast(shared := torch.tensor(score, dtype=torch.float64, device=device), 0)
    return shared.item()


def _meet() -> None:
    if distributed.is_initialized():
        distributed.barrier()
