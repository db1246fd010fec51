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
    tasks = [model.task, "triage", "depth"] if model.joint else [model.task]
    for logits, task in zip(maps, tasks, strict=True):
        assert_array_equal(
            logits, engine.run(model.as_task(task), frames, seed).logits, strict=True
        )
