"""Board files, and what they put into a project."""

import re

import pytest

from capsulelib.device import hardware
from capsulelib.device.generate import generate
from capsulelib.errors import CapsuleError


def edited(folder, old, new, board="s3-eye"):
    text = hardware.shipped()[board].read_text()
    assert old in text
    (path := folder / "mine.toml").write_text(text.replace(old, new))
    return path


def defined(project):
    pairs = re.findall(r"#define (\w+) (-?\d+)\n", (project / "main/options.h").read_text())
    return {name: int(value) for name, value in pairs}


@pytest.mark.parametrize("name", hardware.shipped())
def test_a_shipped_board_defines_just_what_the_c_uses(name, models, tmp_path):
    board = hardware.load(name)
    project = generate(tmp_path, models, "camera" in board.parts, True, board=board)
    source = "".join((project / f"main/{part}.c").read_text() for part in board.parts)
    used = set(re.findall(r"\b(?:CAMERA|DISPLAY|OCTAL)_[A-Z0-9_]+", source))
    assert used - {"CAMERA_FB_IN_PSRAM", "CAMERA_GRAB_LATEST", "CAMERA_SENSORS"} == {
        name for name in defined(project) if not name.startswith("WITH")
    }
    assert "CONFIG_ESPTOOLPY_FLASHSIZE_8MB=y" in (project / "sdkconfig.defaults").read_text()


def test_the_cameras_settings_and_a_users_board_reach_the_project(capsule, models, tmp_path):
    models[0][1].save(weights := tmp_path / "a.nca")
    command = "firmware", "generate", "--out", tmp_path / "p", "--weights", weights, "--camera"
    assert capsule(*command) == 0
    xiao = {"CAMERA_XCLK": 10, "CAMERA_WHITE_BALANCE": 1, "CAMERA_EXPOSURE": 0, "OCTAL_PSRAM": 1}
    assert defined(tmp_path / "p").items() > xiao.items()

    mine = edited(tmp_path, '"octal"', '"quad"')
    mine.write_bytes(b"\xef\xbb\xbf" + mine.read_bytes().replace(b"\n", b"\r\n"))  # from Notepad
    assert capsule(*command, "--board", mine, "--white-balance", "office", "--exposure", 300) == 0
    own = {"CAMERA_XCLK": 15, "CAMERA_WHITE_BALANCE": 3, "CAMERA_EXPOSURE": 300, "OCTAL_PSRAM": 0}
    assert defined(tmp_path / "p").items() > own.items()
    assert "CONFIG_SPIRAM_MODE_QUAD=y" in (tmp_path / "p/sdkconfig.defaults").read_text()


def test_a_file_of_version_1_flips_any_sensor_and_mirrors_none(tmp_path):
    board = hardware.load(edited(tmp_path, "format_version = 2", "format_version = 1"))
    camera = board.parts["camera"]
    assert (camera["flip"], camera["mirror"], board.sensors) == (True, False, {})


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("scl = 21", "scl = 7", "GPIO 7 is used by camera.href and by display.scl"),
        ("dc = 43", "dc = 44", "GPIO 44 is used by display.dc and by display.cs"),
        ("blk = 48", "blk = 19", "GPIO 19 is used by USB"),
        ("d0 = 11", "d0 = 30", "GPIO 30 is used by the flash"),
        ("d0 = 11", "d0 = 35", "GPIO 35 is used by the octal PSRAM"),
        ("d0 = 11", "d0 = 23", "camera.d0 is a GPIO, 0 to 21 or 26 to 48, not 23"),
        ("d0 = 11", 'd0 = "1; evil()"', "camera.d0 is a GPIO"),
        ("d0 = 11", "d0 = 11.0", "camera.d0 is a GPIO"),
        ("d0 = 11", "", "camera.d0 is missing"),
        ("d0 = 11", "d0 11", r"at line \d+"),
        ("cs = 44", "chip_select = 44", "display.chip_select is none of scl, sda"),
        ('"octal"', '"none"', "a camera needs PSRAM"),
        ('"octal"', '"opi"', "psram is 'none' or 'quad' or 'octal'"),
        ("format_version = 2", "format_version = 3", "format_version is from 1 to 2, not 3"),
        ("flip = true", "sensors.OV2460.flip = true", "camera.sensors.OV2460 is none of BF20A6"),
        ("flip = true", "sensors.OV2640.gain = 3", "OV2640.gain is none of flip, mirror"),
        ("flip = true", 'sensors.OV2640.flip = "no"', "OV2640.flip is False or True"),
        ("flip = true", "sensors.OV2640 = true", "OV2640 is a table"),
        ("flip = true", 'sensors = ["OV2640"]', "camera.sensors is a table"),
    ],
)
def test_a_clash_or_a_mistake_is_named(tmp_path, old, new, message):
    with pytest.raises(CapsuleError, match=message):
        hardware.load(edited(tmp_path, old, new))
