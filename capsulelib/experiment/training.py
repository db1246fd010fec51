"""One resumable training loop, for automata and U-Nets alike."""

import json
from collections.abc import Callable, Sequence
from copy import deepcopy
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn
from tqdm import tqdm

from capsulelib.data.files import write_whole
from capsulelib.errors import CapsuleError
from capsulelib.experiment import ranks

CHECKPOINT_VERSION = "1"


def fit(
    model: nn.Module,
    loss: Callable[[int], Tensor],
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
) -> list[float]:
    """Train `model` in place, and return its validation scores. Higher is better.

    `loss(batch)` draws its own frames, and `rate(batch)` scales the learning rates. Torch is
    seeded afresh for each batch, so a run that resumes from `checkpoint` ends as an unbroken one.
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
    bar = tqdm(
        range(done, batches), f"{checkpoint.parent.name} {checkpoint.stem}", batches, initial=done
    )
    for batch in bar:
        if patience and scores and len(scores) - 1 - scores.index(max(scores)) >= patience:
            break
        torch.manual_seed(seed * 1_000_003 + batch + 500_009 * ranks.rank())
        model.train().zero_grad()
        value = loss(batch)
        if not value.isfinite():
            raise CapsuleError(f"training diverged at batch {batch}: lower the learning rate")
        value.backward()
        ranks.average_gradients(model)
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
    return json.loads(metadata["scores"])
