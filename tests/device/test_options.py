"""A project remembers the options of `generate`."""

import hashlib
import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from capsulelib.device import hardware
from capsulelib.models import registry
from capsulelib.pipeline import calibration


@pytest.fixture(autouse=True)
def files(models, tmp_path, monkeypatch):
    """A working folder with a user's files. Small models stand for the shipped ones."""
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    joint = replace(models[0][1], healthy_below=0)
    for name, model in {"joint": joint, "multiscale": models[1][1]}.items():
        model.save(tmp_path / f"{name}.nca")
        monkeypatch.setitem(registry.MODELS, name, tmp_path / f"{name}.nca")
    joint.save("my model.nca")
    shutil.copy(hardware.shipped()["s3-eye"], "mine.toml")
    entries = {"bleeding": 1.5, "triage": 77}
    calibration.save(
        Path("camera.json"),
        {role: {"threshold": x, "weights": [joint.fingerprint]} for role, x in entries.items()},
    )


@pytest.fixture
def generate(capsule):
    def run(out, options="", *more, status=0):
        """The project's sources."""
        assert capsule("firmware", "generate", "--out", out, *options.split(), *more) == status
        files = (path for path in Path(out).rglob("*.*") if path.name != "capsule.json")
        return {path.relative_to(out).as_posix(): path.read_bytes() for path in files}

    return run


EYE = "--board s3-eye --camera --display"


@pytest.mark.parametrize(
    ("first", "then", "together"),
    [
        (EYE, "--camera --calibration camera.json", f"{EYE} --calibration camera.json"),
        (f"{EYE} --gain 4", "--exposure 300", f"{EYE} --gain 4 --exposure 300"),
        (f"{EYE} --gain 4", "--no-camera", "--board s3-eye --display"),
        (EYE, "--board freenove", "--board freenove --camera --display"),
        (EYE, "--reset --after 2", "--after 2"),
        ("--after 2", "--heartbeat 0", "--after 2 --heartbeat 0"),
        ("--after 2", "--weights multiscale", "--weights multiscale"),
        ("--weights multiscale", "--triage joint", "--weights multiscale --triage joint"),
        ("--threshold 5", "--calibration camera.json", "--calibration camera.json"),
        ("--calibration camera.json", "--threshold 5", "--calibration camera.json --threshold 5"),
    ],
)
def test_generating_again_changes_only_what_is_named(generate, first, then, together):
    assert generate("p", first) != (expected := generate("fresh", together))
    assert generate("p", then) == expected
    assert generate("p") == expected


def test_files_are_read_again_from_any_folder_and_after_a_move(
    generate, tmp_path, monkeypatch, capsys
):
    options = "--board mine.toml --camera --calibration camera.json"
    before = generate("p", options, "--weights", "my model.nca")
    assert str(tmp_path) not in Path("p/capsule.json").read_text()
    monkeypatch.chdir(tmp_path)
    Path("work").rename("moved")
    assert generate("moved/p") == before
    assert re.search(r"keeps --weights '.*moved/my model.nca' ", capsys.readouterr().err)

    board = Path("moved/mine.toml")
    board.write_text(board.read_text().replace("xclk_mhz = 16", "xclk_mhz = 12"))
    before = generate("moved/p")
    assert b"CAMERA_XCLK_MHZ 12" in before["main/options.h"]

    Path("moved/camera.json").unlink()
    assert generate("moved/p", status=2) == before
    assert re.search("--reset.*camera.json", capsys.readouterr().err, re.S)


def test_a_refused_option_is_not_remembered(generate):
    before = generate("p", EYE)
    assert generate("p", "--board devkitc", status=2) == before
    assert generate("p") == before


@pytest.mark.parametrize("options", [{"camera": "yes"}, {"colour": 1}, {"weights": [3]}, 7])
def test_damaged_options_get_a_message(generate, options, capsys):
    before = generate("p")
    manifest = json.loads(Path("p/capsule.json").read_text())
    Path("p/capsule.json").write_text(json.dumps(manifest | {"options": options}))
    assert generate("p", status=2) == before and "Cannot read" in capsys.readouterr().err
    assert generate("p", "--reset") == before


def as_version_1(folder):
    """Put back what a project with a manifest of version 1 has in the files that are read."""
    manifest = json.loads((folder / "capsule.json").read_text())
    changes = {
        "main/models.c": [(r"(app_policy\)\{(?:-?\d+, ){4})", r"\g<1>12, ")],
        "main/options.h": [("#define CAMERA_(MIRROR|SENSORS).*\n", "")],
    }
    if manifest.pop("options").get("board") == "freenove":
        changes["main/options.h"] += [("XCLK_MHZ 10", "XCLK_MHZ 20"), ("FLIP 0", "FLIP 1")]
    for name, pairs in changes.items():
        text = (folder / name).read_text()
        for pattern, new in pairs:
            text = re.sub(pattern, new, text)
        (folder / name).write_text(text)
        manifest["files"][name] = hashlib.sha256(text.encode()).hexdigest()
    (folder / "capsule.json").write_text(json.dumps(manifest | {"format_version": 1}))


@pytest.mark.parametrize(
    "options",
    [
        "",
        EYE,
        "--board s3-eye --camera",
        "--board freenove --camera --white-balance auto --gain 4",
        "--camera --display --exposure 300",
        "--threshold -20 --before 3 --heartbeat 0",
        "--weights multiscale",
        "--weights multiscale joint",
        "--weights multiscale --triage joint",
    ],
)
def test_a_project_of_version_1_gives_its_options_from_its_sources(generate, options):
    generate("p", options)
    as_version_1(Path("p"))
    found, expected = generate("p"), generate("fresh", options)
    if "--board" not in options:  # a board that was recognised also gives its flash's size
        for name in ("sdkconfig.defaults", "platformio.ini"):
            assert found.pop(name).startswith(expected.pop(name))
    assert found == expected
    assert json.loads(Path("p/capsule.json").read_text())["format_version"] == 2


@pytest.mark.parametrize(
    "option",
    [
        ["--weights", "my model.nca"],
        ["--triage", "my model.nca"],
        ["--calibration", "camera.json"],
        ["--board", "mine.toml", "--camera"],
        ["--board", "small.toml", "--camera"],
        ["--board", "freenove"],
    ],
)
def test_what_version_1_does_not_tell_is_asked_for(generate, option, capsys):
    shipped = Path("mine.toml").read_text()
    Path("mine.toml").write_text(shipped.replace("flip = true", ""))
    Path("small.toml").write_text(shipped.replace("flash_mb = 8", "flash_mb = 4"))
    expected = generate("p", "", *option)
    as_version_1(Path("p"))
    generate("p", status=2)
    assert f"no record of its {option[0]}," in capsys.readouterr().err
    assert generate("p", "", *option[:2]) == expected
