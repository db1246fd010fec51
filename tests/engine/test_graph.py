"""The ONNX graph of an automaton, against the engine."""

import onnx
import onnxruntime
import pytest
from numpy.testing import assert_array_equal

from capsulelib import engine
from capsulelib.engine.graph import to_onnx


@pytest.mark.parametrize("seed", range(12))
def test_random_models(random_case, seed):
    model, frames, seed, _ = random_case(seed)
    graph = to_onnx(model, seed)
    onnx.checker.check_model(graph, full_check=True)
    maps = onnxruntime.InferenceSession(graph).run(None, {"frames": frames})
    each = [model, model.as_task("anomaly"), model.as_task("depth")] if model.joint else [model]
    for logits, one in zip(maps, each, strict=True):
        assert_array_equal(logits, engine.run(one, frames, seed).logits, strict=True)
