"""The one training loop. A run that resumes ends with the weights of an unbroken one."""

import json
import sys
from collections.abc import Callable, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, distributed, nn
from torch.nn.parallel import DistributedDataParallel
from torch.optim import Optimizer
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn
from torch.utils.data import DataLoader, Dataset
from tqdm import tqdm

from capsulelib.data.files import write_whole
from capsulelib.engine.native import cores
from capsulelib.errors import CapsuleError
from capsulelib.experiment import ranks

CHECKPOINT_VERSION = "1"


Draw = Callable[[int], Sequence[Any]]  # from a batch's number to its tensors


class _Batches(Dataset):
    """Each batch is drawn from its own seed, so neither a restart nor a worker changes it."""

    def __init__(self, draw: Draw, seed: int) -> None:
        self.draw, self.first = draw, seed * 1_000_003 + 500_009 * ranks.rank()

    def __getitem__(self, number: int) -> tuple[int, Sequence[Any], Tensor]:
        torch.default_generator.manual_seed(self.first + number)
        return number, self.draw(number), torch.get_rng_state()


class _Loss(nn.Module):
    """DistributedDataParallel averages only the gradients of what runs in `forward`."""

    def __init__(self, model: nn.Module, loss: Callable[..., Tensor]) -> None:
        super().__init__()
        self.model, self.loss = model, loss

    def forward(self, *batch: Any) -> Tensor:
        return self.loss(*batch)


def fit(
    model: nn.Module,
    loss: Callable[..., Tensor],
    optimisers: Sequence[Optimizer],
    rate: Callable[[int], float],
    validate: Callable[[nn.Module], float],
    *,
    batches: int,
    check_every: int,
    checkpoint: Path,
    patience: int | None = None,
    average: float = 0.0,
    normalise: bool = False,
    seed: int = 0,
    draw: Draw = lambda number: [number],
    workers: int | None = None,
) -> list[float]:
    """Train `model` in place, and return its validation scores. Higher is better.

    `loss` takes what `draw(batch)` returns, and `rate(batch)` scales the learning rates. `workers`
    processes draw ahead: by default none on a CPU, whose cores the model needs.
    With `patience`, training stops after that many checks without a new best, and the best is
    kept; without, the last. `average` is the decay of a running mean of the weights, which then
    stands in for them. `normalise` gives each gradient tensor unit length.
    """
    mean = (
        AveragedModel(model, multi_avg_fn=get_ema_multi_avg_fn(average), use_buffers=True)
        if average
        else None
    )
    best = deepcopy(model)
    parts = nn.ModuleDict({"model": model, "best": best} | ({"mean": mean} if mean else {}))
    scores = _resume(checkpoint, parts, optimisers) if checkpoint.exists() else []
    groups = [(group, group["lr"]) for each in optimisers for group in each.param_groups]
    done = len(scores) * check_every
    device, source, step = next(model.parameters()).device, _Batches(draw, seed), _Loss(model, loss)
    if workers is None:  # `draw` is a closure, which only a forked process can take along
        workers = min(8, cores() - 1) if device.type != "cpu" and sys.platform == "linux" else 0
    forked = {"multiprocessing_context": "fork"} if workers else {}
    loader = DataLoader(source, None, sampler=range(done, batches), num_workers=workers, **forked)  # type: ignore[arg-type]
    if distributed.is_initialized():
        step = DistributedDataParallel(step, find_unused_parameters=True)  # type: ignore[assignment]
    bar = tqdm(loader, f"{checkpoint.parent.name} {checkpoint.stem}", batches, initial=done)
    for batch, drawn, generator in bar:
        if patience and scores and len(scores) - 1 - scores.index(max(scores)) >= patience:
            break
        torch.manual_seed(source.first + batch)  # of a GPU; the CPU goes on from the draw
        torch.set_rng_state(generator)
        model.train().zero_grad()
        value = step(*(x.to(device) if isinstance(x, Tensor) else x for x in drawn))
        if not value.isfinite():
            raise CapsuleError(f"training diverged at batch {batch}: lower the learning rate")
        value.backward()
        if normalise:
            for gradient in (p.grad for p in model.parameters() if p.grad is not None):
                gradient /= gradient.norm() + 1e-8
        for group, base in groups:
            group["lr"] = base * rate(batch)
        for optimiser in optimisers:
            optimiser.step()
        if mean:
            mean.update_parameters(model)
        if (batch + 1) % check_every == 0 or batch + 1 == batches:
            candidate = mean.module if mean else model
            scores.append(ranks.as_first(validate(candidate.eval())))
            if not patience or scores[-1] >= max(scores):
                best.load_state_dict(candidate.state_dict())
            if batch + 1 < batches:
                ranks.first_only(lambda: _save(checkpoint, parts, optimisers, scores))
            bar.set_postfix(validation=f"{scores[-1]:.3f}")
    model.load_state_dict(best.state_dict())
    model.eval()
    return scores


def _save(path: Path, parts: nn.Module, optimisers: Sequence[Optimizer], scores: list) -> None:
    tensors = dict(parts.state_dict())
    for index, optimiser in enumerate(optimisers):
        for parameter, state in optimiser.state_dict()["state"].items():
            tensors |= {f"{index}/{parameter}/{name}": value for name, value in state.items()}
    metadata = {"format_version": CHECKPOINT_VERSION, "scores": json.dumps(scores)}
    apart = {name: value.contiguous().clone() for name, value in tensors.items()}  # layers may tie
    write_whole(path, save(apart, metadata))


def _resume(path: Path, parts: nn.Module, optimisers: Sequence[Optimizer]) -> list[float]:
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            tensors = {name: file.get_tensor(name) for name in file.keys()}
    except SafetensorError as error:
        raise CapsuleError(f"{path} is damaged ({error}): delete it to start again") from error
    if metadata.get("format_version") != CHECKPOINT_VERSION:
        raise CapsuleError(f"{path} is not a checkpoint of format {CHECKPOINT_VERSION}")
    parts.load_state_dict({name: value for name, value in tensors.items() if "/" not in name})
    saved = [optimiser.state_dict() for optimiser in optimisers]
    for key in (key for key in tensors if "/" in key):
        index, parameter, name = key.split("/")
        saved[int(index)]["state"].setdefault(int(parameter), {})[name] = tensors[key]
    for optimiser, state in zip(optimisers, saved, strict=True):
        optimiser.load_state_dict(state)
        # The file's tensors are contiguous, but a fused step walks them in the parameter's order.
        for weight, kept in optimiser.state.items():
            for name, value in kept.items():
                if value.ndim and value.shape == weight.shape:
                    kept[name] = torch.empty_like(weight).copy_(value)
    return json.loads(metadata["scores"])
