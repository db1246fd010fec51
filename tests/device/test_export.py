"""`capsule export`: what it writes is built and run, as an engineer would."""

import subprocess

import numpy as np
import onnxruntime
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

from capsulelib import engine
from capsulelib.data import phantom, view
from capsulelib.device import toolchain
from capsulelib.device.export import export
from capsulelib.models import networks, registry
from capsulelib.models.detectors import MobileNet
from capsulelib.tasks.bleeding import models as segmenters
from capsulelib.tasks.bleeding.unets import TinyUNet

# As much of Arduino.h as the sketch uses.
ARDUINO = """#include <iostream>
struct {
    void begin(long) {}
    template <class T> void print(T x) { std::cout << x; }
    template <class T> void println(T x) { std::cout << x << "\\n"; }
} Serial;
unsigned long millis() { return 0; }
void delay(unsigned long) {}
#include "examples/RunFrame/RunFrame.ino"
int main() { setup(), loop(), loop(); }
"""
ON_THE_CHIP = """#include "model.h"
#include "sample.h"
static int8_t map[MODEL_CELLS];
int main(void) {
    if (MODEL_KERNELS != &nca_pie || model_run(MODEL_KERNELS, sample_frame, map)) return 1;
    return nca_crc32(0, map, sizeof map) != SAMPLE_CRC;
}
"""


def shell(command, folder):
    done = subprocess.run(command, shell=True, cwd=folder, capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


def pictures(side):
    """A synthetic frame, and a black one."""
    frame = view.shrink(phantom.render(5, 0, side, "blood").image, side)
    return np.stack([frame, 0 * frame])


def in_onnx_runtime(path, frames):
    return onnxruntime.InferenceSession(path).run(["logits"], {"frames": frames})[0]


@pytest.fixture
def weights(models, tmp_path):
    models[0][1].save(path := tmp_path / "mine.nca")
    return path


def test_the_c_folder_builds_with_cc_and_gives_the_engines_map(capsule, tmp_path):
    out, frames = tmp_path / "my model; $x", pictures(64)[:1]
    assert capsule("export", "--format", "c", "--out", out, "--seed", 3) == 0
    status, said = shell("cc -Wall -Wextra -Werror *.c && ./a.out", out)
    assert status == 0 and "equals capsulelib's" in said, said
    frames.tofile(out / "frame.rgb")
    assert shell("./a.out frame.rgb map.i8", out)[0] == 0
    model = engine.load("joint")
    logits = np.fromfile(out / "map.i8", np.int8) * (model.logit_scale / 65536)
    assert_array_equal(logits, engine.run(model, frames, 3).logits.ravel())
    assert "bytes long" in shell("./a.out model.c", out)[1]


def test_the_arduino_sketch_runs_and_every_header_is_valid_cpp(weights, tmp_path):
    out = export(weights, "arduino", tmp_path / "CapsuleModel")
    (out / "main.cpp").write_text(ARDUINO)
    build = "cc -c src/*/*.[cS] && c++ -Wall -Werror -Isrc main.cpp *.o"
    status, said = shell(f"{build} && c++ -fsyntax-only -x c++ src/*/*.h && ./a.out", out)
    assert status == 0 and said.count("portable kernels, 0 ms: the map equals") == 2, said
    fields = {line.split("=")[0] for line in (out / "library.properties").read_text().splitlines()}
    assert fields >= set("name version author maintainer sentence paragraph url".split())


def test_an_esp32_s3_gets_the_vector_kernels(xtensa, weights, tmp_path):
    out = export(weights, "c", tmp_path / "out")
    (out / "example.c").write_text(ON_THE_CHIP)
    (out / "sdkconfig.h").write_text("#define CONFIG_IDF_TARGET_ESP32S3 1\n")
    program = toolchain.compile_for_qemu(out.glob("*.[cS]"), out / "chip.elf")
    assert subprocess.run(toolchain.qemu_command(program)).returncode == 0


@pytest.mark.parametrize("name", ["joint", "multiscale-depth"])
def test_a_shipped_automaton_is_exact_in_onnx_runtime(capsule, name, tmp_path):
    out, frames = tmp_path / "model.onnx", pictures(64)
    assert capsule("export", "--weights", name, "--format", "onnx", "--out", out) == 0
    expected = engine.run(engine.load(name), frames).logits
    assert_array_equal(in_onnx_runtime(out, frames), expected)


def test_the_mobilenet_matches_in_onnx_runtime(tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)  # float32, as it
    model = networks.load(registry.MODELS["mobilenet"].with_suffix(".safetensors"), MobileNet)[0]
    frames, out = pictures(model.side), export("mobilenet", "onnx", tmp_path / "model.onnx")
    assert_allclose(in_onnx_runtime(out, frames), model.predict(frames)[0], atol=1e-3)


def test_a_u_net_is_exported_at_the_size_of_its_training(tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    TinyUNet(side=320).save(own := tmp_path / "own.safetensors", {})
    for path, side in ((registry.MODELS["tiny-unet"], 64), (own, 320)):
        graph, frames = export(path, "onnx", tmp_path / f"{side}.onnx"), pictures(side)
        expected = segmenters.load(path)[0].predict(frames)
        assert_allclose(in_onnx_runtime(graph, frames), expected, atol=1e-3)


@pytest.mark.parametrize(("format", "file"), [("c", "out/model.h"), ("onnx", "out")])
def test_a_users_file_is_replaced_only_by_force(capsule, weights, tmp_path, format, file):
    command = "export", "--weights", weights, "--format", format, "--out", tmp_path / "out"
    assert capsule(*command) == capsule(*command) == 0
    (tmp_path / file).write_bytes(b"mine")
    assert capsule(*command) == 2 and (tmp_path / file).read_bytes() == b"mine"
    assert capsule(*command, "--force") == 0 and (tmp_path / file).read_bytes() != b"mine"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--weights mobilenet --format c --out new", "use --format onnx"),
        ("--weights ensemble --format onnx --out new", "ensemble cannot"),
        ("--weights missing.safetensors --format onnx --out new", "missing.safetensors"),
        ("--weights missing.nca --format arduino --out new", "missing.nca"),
        ("--weights triage --format c --out new", "none of the models joint"),
        ("--format onnx --out .", "writes a file"),
    ],
)
def test_bad_input_is_named(capsule, arguments, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert capsule("export", *arguments.split()) == 2
    assert message in capsys.readouterr().err and not any(tmp_path.iterdir())


def test_the_reference_pages_example_runs(tmp_path, monkeypatch):
    page = (engine.firmware_dir().parent / "book/reference/export.md").read_text("utf-8")
    monkeypatch.chdir(tmp_path)
    exec(page.split("```python")[1].split("```")[0], found := {})
    assert found["logits"].shape == (1, 64, 64) and (found["logits"] > 0).any()
