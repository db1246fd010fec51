"""Time the engine against PyTorch and ONNX Runtime, on one thread and the paper's shape.

The rivals run in float32. Each tries every formulation below and is given its best time. Their
starting state and firing cells are made beforehand, while the engine's time includes its own.
`capsule bench` prints the record. Run as a script, this stores it for the engine's chapter.
"""

import io
import json
import time
import warnings
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from importlib.metadata import version
from typing import Any

import numpy as np
import onnxruntime
import torch
import torch.nn.functional as F
from capsulelib.benchmarks import processor
from torch import Tensor, nn
from tqdm import tqdm

from capsulelib import engine
from capsulelib.data import phantom
from capsulelib.data.files import ASSETS, write_whole
from capsulelib.engine import _native
from capsulelib.errors import CapsuleError
from capsulelib.models.nca import randomness
from capsulelib.models.nca.config import IMAGE, OUTPUT, Config, Level
from capsulelib.models.nca.model import NCA, Rule

VERSION = 1
SHAPE = Level(size=64, steps=100, channels=18, hidden=128, fire_rate=0.5)
RIVALS = ("torch", "torch_compile", "onnxruntime")

Job = Callable[[], np.ndarray]  # one whole frame, to its logits


class Dense(nn.Module):
    """Every cell is computed, and a mask keeps those that fire. The state is (C, H, W)."""

    def __init__(self, rule: Rule) -> None:
        super().__init__()
        self.rule = rule
        self.update = nn.Parameter(rule.update.weight.detach().clone(), requires_grad=False)
        self.update[:IMAGE] = 0

    def arrange(self, state: Tensor, fires: np.ndarray) -> tuple[Tensor, list[Tensor]]:
        return state.permute(2, 0, 1).contiguous(), list(torch.from_numpy(fires).float())

    def read(self, state: np.ndarray) -> np.ndarray:
        return state[OUTPUT]

    def perceive(self, planes: Tensor) -> list[Tensor]:
        padded = F.pad(planes[None], (1, 1, 1, 1), "reflect")
        banks: list[Any] = list(self.rule.banks)
        return [planes, *(F.conv2d(padded, b.weight, groups=b.groups)[0] for b in banks)]

    def forward(self, state: Tensor, mask: Tensor) -> Tensor:
        seen, hidden = torch.cat(self.perceive(state)).flatten(1), self.rule.hidden
        units = torch.addmm(hidden.bias[:, None], hidden.weight, seen).relu_()
        return state + (self.update @ units * mask).view_as(state)


class Gather(Dense):
    """Only the cells that fire go through the MLP. The state is (H, W, C)."""

    def arrange(self, state: Tensor, fires: np.ndarray) -> tuple[Tensor, list[Tensor]]:
        return state.contiguous(), [torch.from_numpy(np.flatnonzero(fire)) for fire in fires]

    def read(self, state: np.ndarray) -> np.ndarray:
        return state[..., OUTPUT]

    def forward(self, state: Tensor, cells: Tensor) -> Tensor:
        parts = [p.permute(1, 2, 0).flatten(0, 1) for p in self.perceive(state.permute(2, 0, 1))]
        seen = torch.cat([part.index_select(0, cells) for part in parts], 1)
        after = seen[:, : state.shape[-1]] + F.linear(self.rule.hidden(seen).relu_(), self.update)
        return state.flatten(0, 1).index_put((cells,), after).view_as(state)


class Taps(Gather):
    """Only the cells that fire are perceived, too, from a table of their nine neighbours."""

    def arrange(self, state: Tensor, fires: np.ndarray) -> tuple[Tensor, list[Tensor]]:
        grid = np.pad(np.arange(fires.shape[1]).reshape(len(state), -1), 1, "reflect")
        around = np.lib.stride_tricks.sliding_window_view(grid, (3, 3)).reshape(-1, 9)
        return state.contiguous(), [torch.from_numpy(around[fire].T.copy()) for fire in fires]

    def forward(self, state: Tensor, around: Tensor) -> Tensor:
        cells = state.flatten(0, 1)
        taps = [cells.index_select(0, around[tap]) for tap in range(9)]
        banks: list[Any] = list(self.rule.banks)
        seen = [taps[4]]
        for weights in (bank.weight.flatten(1).T.contiguous() for bank in banks):
            seen.append(sum((taps[i] * weights[i] for i in range(1, 9)), taps[0] * weights[0]))
        change = F.linear(self.rule.hidden(torch.cat(seen, 1)).relu_(), self.update)
        return cells.index_put((around[4],), taps[4] + change).view_as(state)


FORMULATIONS = {"dense": Dense, "gather": Gather, "taps": Taps}


def run(
    shape: Level = SHAPE, repeats: int = 5, rivals: tuple[str, ...] = RIVALS, seed: int = 0
) -> dict[str, Any]:
    """Seconds of this thread's CPU time a frame, the least of `repeats` interleaved rounds."""
    if repeats < 1:
        raise CapsuleError(f"repeats is 1 or more, not {repeats}.")
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.no_grad(), torch.random.fork_rng([]):
            torch.manual_seed(seed)
            return _measure(shape, repeats, rivals)
    finally:
        torch.set_num_threads(threads)


def _measure(shape: Level, repeats: int, rivals: tuple[str, ...]) -> dict[str, Any]:
    model = NCA(Config((shape,))).eval().requires_grad_(False)
    rule: Any = model.rules[0]
    rule.update.weight.normal_(0, 0.2 / shape.steps)  # a state that moves, and stays in range
    frames = phantom.render(0, size=shape.size).image[None]
    quantised = engine.quantise(model.weights(), frames)
    pixels = torch.from_numpy(frames).float()
    expected, start = model(pixels)[0].numpy(), model.enter(0, pixels, None, 0)[0]
    cells = shape.size**2
    fires = np.vstack([randomness.fires(0, i, cells, shape.fire_rate) for i in range(shape.steps)])

    def native(kernels: str) -> np.ndarray:
        return engine.run(quantised, frames, threads=1, kernels=kernels).logits[0]

    jobs: dict[tuple[str, str], Job] = {("native", k): partial(native, k) for k in engine.KERNELS}
    pairs = [(rival, name) for rival in rivals for name in FORMULATIONS]
    for rival, name in tqdm(pairs, "Compiling", delay=2, leave=False):
        job = jobs[rival, name] = _job(rival, FORMULATIONS[name](rule).eval(), start, fires)
        if not np.allclose(job(), expected, atol=1e-3):  # this also warms it up
            raise RuntimeError(f"{rival}, {name}: not the model's output")

    best, peak, fastest = dict.fromkeys(jobs, np.inf), 0.0, engine.KERNELS[-1]
    for _ in tqdm(range(repeats), "Timing", delay=2, leave=False):
        for key, job in jobs.items():
            best[key] = min(best[key], _time(job)[0])
        spent, done = _time(partial(_native.spin, fastest, 2_000_000))
        peak = max(peak, done / spent) if done else 0.0
    variants: dict[str, dict[str, float]] = {}
    for (owner, name), spent in best.items():
        variants.setdefault(owner, {})[name] = spent
    seconds = {rival: min(variants[rival].values()) for rival in rivals}
    seconds = {"native": variants["native"][fastest], **seconds}
    macs = int(fires.sum()) * shape.macs
    return {
        "format_version": VERSION,
        "seconds": seconds,
        "speedup": {rival: seconds[rival] / seconds["native"] for rival in rivals},
        "variants": variants,
        "kernels": fastest,
        "macs": macs,
        "peak_macs_per_second": peak or None,
        "share_of_peak": macs / seconds["native"] / peak if peak else None,
        "correlation": float(np.corrcoef(native(fastest).ravel(), expected.ravel())[0, 1]),
        "shape": asdict(shape),
        "data": "one synthetic frame, random weights",
        "repeats": repeats,
        "processor": processor(),
        "versions": {name: version(name) for name in ("torch", "onnxruntime") if name in rivals},
    }


def _job(rival: str, step: Dense, start: Tensor, fires: np.ndarray) -> Job:
    first, firing = step.arrange(start, fires)
    call: Callable[[Any, Any], Any] = step
    if rival == "torch_compile":
        for fire in firing:  # one graph for any number of firing cells
            torch._dynamo.maybe_mark_dynamic(fire, -1 % fire.ndim)
        call = torch.compile(step, fullgraph=True, options={"freezing": True})
    elif rival == "onnxruntime":
        call = _onnx(step, first, firing[0])

    def job() -> np.ndarray:
        state = first
        for fire in firing:
            state = call(state, fire)
        return step.read(np.asarray(state))

    return job


def _onnx(step: Dense, state: Tensor, fire: Tensor) -> Callable[[Any, Any], np.ndarray]:
    graph: Any = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        axes = {} if fire.is_floating_point() else {"fire": {fire.ndim - 1: "cells"}}
        names = ["state", "fire"]
        torch.onnx.export(
            step, (state, fire), graph, input_names=names, dynamic_axes=axes, dynamo=False
        )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(graph.getvalue(), options, ["CPUExecutionProvider"])
    return lambda *inputs: session.run(
        None, dict(zip(names, map(np.asarray, inputs), strict=True))
    )[0]


def _time(job: Callable[[], Any]) -> tuple[float, Any]:
    start = time.thread_time()
    result = job()
    return time.thread_time() - start, result


if __name__ == "__main__":
    record = {**run(), "command": "python benchmarks/engine_speed.py"}
    write_whole(ASSETS / "engine" / "bench.json", f"{json.dumps(record, indent=1)}\n".encode())
