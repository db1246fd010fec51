"""Weights for another task, and damaged ones, are refused."""

import shutil
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image
from safetensors import safe_open
from safetensors.numpy import save_file

from capsulelib import engine
from capsulelib.device.generate import generate
from capsulelib.device.send import BoardSegmenter
from capsulelib.errors import CapsuleError
from capsulelib.models import networks
from capsulelib.models.registry import MODELS
from capsulelib.tasks.anomaly import ensemble
from capsulelib.tasks.anomaly.detector import Detector
from capsulelib.tasks.bleeding.unets import TinyUNet

FILES = {"bleeding": MODELS["multiscale"], "depth": MODELS["multiscale-depth"]}


@pytest.mark.parametrize("task", FILES)
def test_a_command_takes_only_its_own_tasks_weights(task, capsule, tmp_path, capsys):
    Image.new("RGB", (8, 8), "salmon").save(frame := tmp_path / "a.png")
    engine.load(FILES[task]).save(blob := tmp_path / "model.nca")
    for command, wanted in (("segment", "bleeding"), ("depth", "depth")):
        for path in (FILES[task], blob):
            status = capsule(command, frame, "--weights", path, "--out", tmp_path / command)
            assert status == (0 if task == wanted else 2)
            assert (f"is a {task} model" in capsys.readouterr().err) == (task != wanted)


def test_a_board_does_not_segment_with_a_depth_model(tmp_path):
    project = generate(tmp_path, [("mine", engine.load(FILES["depth"]))])
    literal = (project / "main/models.c").read_text().split('.name = "')[1].split('"')[0]
    model = SimpleNamespace(name=literal.encode().decode("unicode_escape"))
    with pytest.raises(CapsuleError, match="mine.*is a depth model"):
        BoardSegmenter(SimpleNamespace(models=[model], check=lambda _: None))


def test_a_networks_file_carries_its_size(tmp_path):
    TinyUNet(side=320).save(path := tmp_path / "a.safetensors", {})
    assert networks.load(path, TinyUNet)[0].side == 320
    assert networks.load(MODELS["tiny-unet"], TinyUNet)[0].side == 64  # its file names none


def test_a_network_with_a_nan(tmp_path):
    with safe_open(MODELS["tiny-unet"], "np") as file:
        tensors, metadata = {name: file.get_tensor(name) for name in file.keys()}, file.metadata()
    max(tensors.values(), key=np.size).flat[0] = np.nan
    save_file(tensors, tmp_path / "a.safetensors", metadata)
    with pytest.raises(CapsuleError, match="not finite"):
        networks.load(tmp_path / "a.safetensors", TinyUNet)


@pytest.mark.parametrize("share", [0.001, 0.5, 0.9])
def test_a_damaged_skops_file(share, tmp_path):
    path = ensemble.files(shutil.copytree(MODELS["ensemble"], tmp_path / "ensemble"))[-1]
    data = bytearray(path.read_bytes())
    data[int(share * len(data)) : int(share * len(data)) + 2000] = b"\xff" * 2000
    path.write_bytes(data)
    with pytest.raises(CapsuleError, match="judges.skops"):
        ensemble.load(path.parent)


@pytest.mark.parametrize("metadata", [None, {"format": "pt"}])
def test_another_programs_weights_are_called_so(tmp_path, metadata):
    save_file({"a": np.zeros(1)}, path := tmp_path / "model.safetensors", metadata)
    with pytest.raises(CapsuleError, match="another program"):
        Detector(path)
