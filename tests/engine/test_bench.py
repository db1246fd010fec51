"""The benchmark compares like with like. No test looks at a time."""

import pytest
from capsulelib.benchmarks import engine_speed as bench

from capsulelib import engine
from capsulelib.models.nca.config import Level

SMALL = Level(size=8, steps=4, channels=18, hidden=16)


def test_every_rival_is_given_its_best_formulation():
    record = bench.run(SMALL, repeats=1, rivals=("torch", "onnxruntime"))
    assert set(record["variants"]["native"]) == set(engine.KERNELS)
    for rival in ("torch", "onnxruntime"):
        assert set(record["variants"][rival]) == set(bench.FORMULATIONS)
        assert record["seconds"][rival] == min(record["variants"][rival].values())
    assert record["correlation"] > 0.98


def test_a_rival_that_computes_something_else_is_refused(monkeypatch):
    monkeypatch.setattr(bench.Taps, "forward", lambda self, state, around: state)
    with pytest.raises(RuntimeError, match="taps: not the model's output"):
        bench.run(SMALL, repeats=1, rivals=("torch",))
