"""`capsule firmware`, as a reader types it."""

import json
import os
import re
import shutil
import subprocess
import sys
import zlib
from types import SimpleNamespace

import numpy as np
import pytest
from esp32_mock_bootloader import server
from esptool.bin_image import LoadFirmwareImage
from PIL import Image

from capsulelib import engine
from capsulelib.data import phantom
from capsulelib.device.mock import mock_bootloader
from capsulelib.device.send import capture
from capsulelib.device.virtual import virtual_board

# It leaves what ESP-IDF v5.5's components/esptool_py/flasher_args.json.in describes.
IDF = """#!/bin/sh
[ "$*" = build ] && [ -f CMakeLists.txt ] || exit 3
mkdir -p build/bootloader
echo first > build/bootloader/bootloader.bin
echo second > build/capsule.bin
echo '{"flash_files": {"0x0": "bootloader/bootloader.bin", "0x10000": "capsule.bin"}}' \\
    > build/flasher_args.json
"""


@pytest.fixture
def copy(project, tmp_path):
    return shutil.copytree(project, tmp_path / "@my project; $x")


@pytest.fixture
def picture(tmp_path):
    (tmp_path / "frames").mkdir()
    Image.fromarray(phantom.render(2, size=96, category="blood").image).save(
        path := tmp_path / "frames" / "=1+1.png"
    )
    return path


def test_a_board_segments_as_the_desktop_does_and_its_folder_is_its_own(
    capsule, program, models, picture, tmp_path, capsys
):
    board, desktop, weights = tmp_path / "board", tmp_path / "desktop", tmp_path / "a.nca"
    (picture.parent / "broken.jpg").write_text("no picture")
    models[0][1].save(weights)
    assert capsule("segment", picture.parent, "--out", desktop, "--weights", weights) == 1
    with virtual_board(program) as port:
        send = "firmware", "send", picture.parent, "--out", board, "--port", port
        assert capsule(*send) == 1
        for name in ("frames.csv", "masks/=1+1.png"):
            assert (board / name).read_bytes() == (desktop / name).read_bytes()
        assert np.asarray(Image.open(board / "masks/=1+1.png")).any()
        named = [f"cascade, CRC-32 {zlib.crc32(models[0][1].blob):08x}"]
        assert json.loads((board / "run.json").read_text())["weights"] == named

        capsys.readouterr()
        assert capsule(*send, "--model", 1) == 2
        assert "differs in its weights" in capsys.readouterr().err
        assert (board / "frames.csv").read_bytes() == (desktop / "frames.csv").read_bytes()
        assert capsule(*send, "--model", 1, "--overwrite") == 1
        assert (board / "frames.csv").read_bytes() != (desktop / "frames.csv").read_bytes()


def test_captured_frames_calibrate_the_firmware(capsule, tmp_path):
    """A board's frames are small and square, have no black surround, and need not show a gut."""
    light = np.random.default_rng(0).uniform(0.6, 1, (12, 4, 4, 1))
    colours = (light * [220, 160, 105]).astype(np.uint8)
    scenes = (np.asarray(Image.fromarray(each).resize((64, 64))) for each in colours)
    capture(SimpleNamespace(capture=scenes.__next__, settings={}), 12, tmp_path / "camera")
    options = "--out", tmp_path / "camera.json", "--false-alarms", 0.1, "--force"
    assert capsule("calibrate", tmp_path / "camera", *options) == 0
    fitted = json.loads((tmp_path / "camera.json").read_text())
    assert fitted["distinct_frames"] == 12
    options = "--out", tmp_path / "p", "--camera", "--calibration", tmp_path / "camera.json"
    assert capsule("firmware", "generate", *options) == 0
    source = (tmp_path / "p/main/models.c").read_text()
    assert f"app_policy){{{fitted['triage']['threshold']}," in source


def test_the_chapters_commands_print_what_it_says(capsule, xtensa, tmp_path, monkeypatch, capfd):
    """In the chapter, … stands for any text."""
    chapter = (engine.firmware_dir().parent / "notebooks/07_firmware.py").read_text("utf-8")
    sessions = re.findall(
        r"```console\n\$ capsule (.*?)\n(.*?)```", re.sub("(?m)^# ", "", chapter), re.S
    )
    assert len(sessions) >= 5
    monkeypatch.chdir(tmp_path)
    for command, shown in sessions:
        assert capsule(*command.split()) == 0
        out, err = capfd.readouterr()
        pattern = ".*".join(map(re.escape, shown.replace("\n…\n", "…").split("…")))
        assert re.search(pattern, err + out, re.S), err + out


def test_emulate_takes_any_model_and_prints_only_json(
    capsule, xtensa, models, picture, tmp_path, capsys
):
    models[0][1].save(weights := tmp_path / "mine.nca")
    figures = {}
    for kernels in ("pie", "portable"):
        options = "--weights", weights, "--kernels", kernels, "--json"
        assert capsule("firmware", "emulate", picture, *options) == 0
        figures[kernels] = json.loads(capsys.readouterr().out)
    assert 0 < 3 * figures["pie"]["instructions"] < figures["portable"]["instructions"]
    assert figures["pie"]["ram_bytes"] > weights.stat().st_size + 4 * 16 * 16


def test_ram_only_loads_the_image_and_leaves_the_flash(capsule, xtensa, copy, monkeypatch):
    blocks = []
    monkeypatch.setattr(server.RamImage, "write_block", lambda _, data: blocks.append(data[16:]))
    with mock_bootloader() as mock:
        assert capsule("firmware", "flash", copy, "--ram", "--port", mock.port) == 0
    image = LoadFirmwareImage("esp32s3", str(copy / "build-bare-metal" / "capsule.bin"))
    assert b"".join(blocks) == b"".join(segment.data for segment in image.segments)
    assert set(mock.flash[:0x20000]) == {0xFF}

    data, code = sorted(image.segments, key=lambda segment: segment.addr)
    assert code.addr <= image.entrypoint < code.addr + len(code.data)
    assert code.addr + len(code.data) - 0x6F0000 <= data.addr  # one memory on two buses
    assert data.addr + len(data.data) <= 0x3FCD7E00


def test_idf_py_is_used_where_present(capsule, copy, tmp_path, monkeypatch, capsys):
    (tmp_path / "idf.py").write_text(IDF)
    (tmp_path / "idf.py").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    with mock_bootloader() as mock:
        assert capsule("firmware", "flash", copy, "--port", mock.port) == 0
    assert mock.flash.startswith(b"first") and mock.flash[0x10000:].startswith(b"second")
    (copy / "CMakeLists.txt").unlink()
    assert capsule("firmware", "build", copy) == 2
    assert "idf.py failed with status 3" in capsys.readouterr().err


def test_idf_py_need_not_be_on_the_path(capsule, copy, tmp_path, monkeypatch, capsys):
    """Espressif's installer defines it as a shell function. `sh` stands for its Python."""
    for name, folder in (("IDF_PATH", "esp idf"), ("IDF_PYTHON_ENV_PATH", "venv")):
        monkeypatch.setenv(name, str(tmp_path / folder))
    assert capsule("firmware", "build", copy) == 2
    assert "check IDF_PATH" in capsys.readouterr().err
    for folder in ("esp idf/tools", "venv/bin"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "esp idf/tools/idf.py").write_text(IDF)
    (tmp_path / "venv/bin/python").symlink_to(shutil.which("sh"))
    assert capsule("firmware", "build", copy) == 0
    assert "Built for ESP-IDF" in capsys.readouterr().out


def test_the_mock_takes_an_image_for_ram_too(capsule, xtensa, copy, capsys):
    assert capsule("firmware", "flash", copy, "--ram", "--mock") == 0
    assert "That was a mock" in capsys.readouterr().out


def test_with_no_toolchain_the_packages_are_named(capsule, copy, monkeypatch, capsys):
    monkeypatch.setenv("PATH", str(copy))
    assert capsule("firmware", "build", copy) == 2
    assert "gcc-xtensa-lx106" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("build .", "not a project"),
        ("generate --out new --weights missing.safetensors", "missing.safetensors"),
        ("generate --out new --board nano", "none of the boards devkitc, freenove, s3-eye, xiao"),
        ("generate --out new --board devkitc --camera", "has no [camera]"),
        ("generate --out new --exposure 300", "go with --camera"),
        ("generate --out new --camera --gain 31", "gain is from 0 to 30"),
        ("check --flash --out new.json", "No ESP32-S3"),
        ("emulate missing.png", "missing.png"),
        ("send", "No ESP32-S3"),
        ("send --port ./missing", "Cannot open"),
        ("send .", "--out"),
        ("send missing --out new", "no file or folder"),
    ],
)
def test_a_mistake_is_named_and_writes_nothing(
    capsule, arguments, message, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    assert capsule("firmware", *arguments.split()) == 2
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_generate_needs_no_extra_and_no_step_needs_torch(models, tmp_path):
    models[0][1].save(tmp_path / "a.nca")
    script = """import sys
from capsulelib.commands import cli
assert cli.main("firmware generate --out new --weights a.nca --board s3-eye --camera".split()) == 0
assert not {"serial", "esptool", "matplotlib", "scipy"} & set(sys.modules)
import capsulelib.device.check, capsulelib.device.send
assert "torch" not in sys.modules"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
