import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from capsulelib.data import phantom
from capsulelib.errors import CapsuleError
from capsulelib.tasks.anomaly.detector import Detector
from capsulelib.tasks.anomaly.quality import usable

WALL = phantom.render(2, 0, 96, "healthy").image
VIEW = WALL.max(2, keepdims=True) > 16
NOISE = np.random.default_rng(0).normal(size=WALL.shape)


def constant_detector(path, logits, version=None):
    """A graph that gives these logits, whatever the frame."""
    steps = [
        helper.make_node("Cast", ["frames"], ["pixels"], to=TensorProto.FLOAT),
        helper.make_node("ReduceMean", ["pixels"], ["mean"], axes=[1, 2, 3]),
        helper.make_node("Mul", ["mean", "zeros"], ["blank"]),
        helper.make_node("Add", ["blank", "answer"], ["maps"]),
        helper.make_node("ReduceMean", ["maps"], ["logits"], axes=[2, 3], keepdims=0),
    ]
    tensors = {"zeros": np.zeros((1, 1, 2, 2)), "answer": np.reshape(logits, (1, -1, 1, 1))}
    graph = helper.make_graph(
        steps,
        "constant",
        [helper.make_tensor_value_info("frames", TensorProto.UINT8, ["n", 32, 32, 3])],
        [helper.make_tensor_value_info(n, TensorProto.FLOAT, None) for n in ("logits", "maps")],
        [numpy_helper.from_array(np.float32(value), name) for name, value in tensors.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    helper.set_model_props(model, {"format_version": str(version)} if version else {})
    onnx.save(model, path)
    return path


@pytest.mark.parametrize("tenth, version", [([9], None), ([], 2)])
def test_an_unusable_frame_still_alarms_in_both_formats(tmp_path, tenth, version):
    path = constant_detector(tmp_path / "a.onnx", [2, 0, 0, 3, 0, 0, 0, 0, 0, *tenth], version)
    found = Detector(path).findings([WALL] * 4 + [0 * WALL])
    assert [each.usable for each in found] == [True] * 4 + [False]
    assert {(each.anomaly, each.name, len(each.classes)) for each in found} == {(1, "erosion", 8)}
    assert found[-1].box == (0, 0, 96, 96)


@pytest.mark.parametrize(
    "logits, version, cause",
    [([0] * 9, 3, "newer format"), ([0] * 4, 2, "9 logits"), ([np.nan] * 9, 2, "not finite")],
)
def test_another_graph_is_refused(tmp_path, logits, version, cause):
    with pytest.raises(CapsuleError, match=cause):
        Detector(constant_detector(tmp_path / "a.onnx", logits, version))


PICTURES = {
    "wall": (WALL, True),
    "dim wall": (WALL / 2, True),
    "dark blood all over": (([60, 25, 32] + WALL / 8) * VIEW, True),
    "wall with blue dye": (WALL[..., ::-1], True),
    "black": (WALL / 16 + NOISE, False),
    "blown out": ((WALL / 4 + 230) * VIEW, False),
    "one colour": (0 * WALL + [200, 110, 90], False),
    "murky fluid": (([120, 120, 40] + 4 * NOISE) * VIEW, False),
    "a grey page": (np.where(NOISE[..., :1] > 1, 20, 200) + 0 * WALL, False),
    "sky and grass": (np.repeat([[[90, 140, 220]], [[70, 130, 50]]], 48, 0) + 9 * NOISE, False),
}


@pytest.mark.parametrize("name", PICTURES)
def test_usable(name):
    picture, expected = PICTURES[name]
    assert usable(picture.clip(0, 255).astype(np.uint8)[None]).tolist() == [expected]
