"""The ONNX graph of an automaton, against the engine."""

import onnx
import onnxruntime
import pytest
from numpy.testing import assert_array_equal

from capsulelib import engine
from capsulelib.engine.graph import to_onnx


@pytest.mark.parametrize("seed", range(24))
def test_random_models(random_case, seed):
    model, frames, seed, _ = random_case(seed)
    graph = to_onnx(model, seed)
    onnx.checker.check_model(graph, full_check=True)
    (logits,) = onnxruntime.InferenceSession(graph).run(None, {"frames": frames})
    assert_array_equal(logits, engine.run(model, frames, seed).logits, strict=True)
