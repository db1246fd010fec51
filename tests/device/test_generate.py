import json

import pytest

from capsulelib.device.board import connect
from capsulelib.device.build import build
from capsulelib.device.emulate import emulate
from capsulelib.device.generate import BARE_METAL_RAM, MODEL_BYTES, arena_bytes, generate
from capsulelib.device.virtual import build_virtual, virtual_board
from capsulelib.errors import CapsuleError
from capsulelib.models.nca.config import Level


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_users_file_stops_it_before_anything_is_written(models, tmp_path):
    (tmp_path / "README.md").write_text("mine")
    with pytest.raises(CapsuleError, match="README.md.*--force"):
        generate(tmp_path, models)
    assert contents(tmp_path) == {tmp_path / "README.md": b"mine"}


def test_an_edit_is_replaced_only_by_force(models, tmp_path):
    generate(tmp_path, models)
    (tmp_path / "main" / "display.c").write_text("mine")
    (tmp_path / "notes.txt").write_text("mine")
    before = contents(tmp_path)
    with pytest.raises(CapsuleError, match="main/display.c"):
        generate(tmp_path, models[:1])
    assert contents(tmp_path) == before
    generate(tmp_path, models, force=True)
    assert (tmp_path / "main" / "display.c").read_text() != "mine"
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_generating_again_leaves_nothing_of_the_earlier_options(models, tmp_path):
    fresh = contents(generate(tmp_path, models[:1]))
    generate(tmp_path, models, camera=True, display=True)
    assert "esp32-camera" in (tmp_path / "main" / "idf_component.yml").read_text()
    assert "CONFIG_SPIRAM=y" in (tmp_path / "sdkconfig.defaults").read_text()
    assert "CONFIG_CAMERA_CORE1=y" in (tmp_path / "sdkconfig.defaults").read_text()
    assert "WITH_DISPLAY 1" in (tmp_path / "main" / "options.h").read_text()
    assert contents(generate(tmp_path, models[:1])) == fresh


@pytest.mark.parametrize("text", ["[]", "{", json.dumps({"format_version": 3})])
def test_a_foreign_or_newer_manifest_is_kept(models, tmp_path, text):
    (tmp_path / "capsule.json").write_text(text)
    with pytest.raises(CapsuleError, match="Cannot read the project.s list of files"):
        generate(tmp_path, models)
    assert contents(tmp_path) == {tmp_path / "capsule.json": text.encode()}


def test_a_name_stays_text(xtensa, models, tmp_path):
    names = ['é"; */ \\ ??/\n#error 7%s', "long" * 100]
    program = build_virtual(generate(tmp_path, [(name, models[0][1]) for name in names]))
    with virtual_board(program) as port, connect(port) as board:
        assert [model.name for model in board.models] == [names[0], names[1][:205]]


def test_models_that_cannot_share_a_chip_are_refused(models, random_model, tmp_path):
    large = ("large", random_model(Level(128, 1, 20, 16)))
    for given, message in (([], "a model"), ([*models, large], "16, 128"), ([large], "KiB")):
        with pytest.raises(CapsuleError, match=message):
            generate(tmp_path, given)
    assert not contents(tmp_path)


def test_what_fits_only_without_esp_idf_needs_bare_metal(xtensa, random_model, tmp_path):
    """The largest set that `generate` accepts does link."""
    model = random_model(Level(64, 1, 32, 64))
    fitting = (BARE_METAL_RAM - arena_bytes(model) - 7 * 64**2) // (len(model.blob) + MODEL_BYTES)
    # Equal models would share one blob.
    *models, extra = (
        ("large", random_model(Level(64, 1, 32, 64), seed=i)) for i in range(fitting + 1)
    )
    with pytest.raises(CapsuleError, match="288 are free"):
        generate(tmp_path, models)
    assert build(generate(tmp_path, models, bare_metal=True), bare_metal=True).parts()
    with pytest.raises(CapsuleError, match="KiB of RAM"):
        generate(tmp_path, [*models, extra], bare_metal=True)


def test_the_arena_is_as_large_as_the_engine_asks(xtensa, models, random_model, frame):
    # Its coarse levels and their sums take more than its last level does.
    wide = random_model(Level(4, 1, 64, 16), Level(8, 1, 64, 16), Level(16, 1, 8, 16))
    for model in (wide, *dict(models).values()):
        assert arena_bytes(model) == emulate(model, frame).ram["arena"]
        assert arena_bytes(model) >= emulate(model, frame, "portable").ram["arena"]


def test_the_camera_and_the_display_take_their_ram(random_model, tmp_path):
    models = [("large", random_model(Level(64, 1, 32, 64), seed=seed)) for seed in range(12)]
    each, rest = len(models[0][1].blob) + MODEL_BYTES, arena_bytes(models[0][1]) + 7 * 64**2
    models = models[: (268 * 1024 - rest) // each]
    assert rest + each * len(models) > 257 * 1024
    generate(tmp_path, models, camera=True)
    with pytest.raises(CapsuleError, match="257 are free"):
        generate(tmp_path, models, camera=True, display=True)
