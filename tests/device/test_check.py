"""`capsule firmware check`. The emulator stands in for the board."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest

from capsulelib.device import check
from capsulelib.device.generate import generate
from capsulelib.device.virtual import build_virtual, virtual_board
from capsulelib.errors import CapsuleError


def test_the_emulators_file_says_so_and_is_kept(xtensa, capsule, models, tmp_path, capsys):
    joint = replace(models[0][1], healthy_below=0)
    joint.save(weights := tmp_path / "mine.nca")
    command = "firmware", "check", "--emulate", "--weights", weights, "--out"
    assert capsule(*command, out := tmp_path / "board.json") == 0
    assert "emulator, which is no board" in capsys.readouterr().out
    logits = 2 * 3 * 16**2  # two frames, and three maps
    model = check.ModelCheck("mine", joint.fingerprint, "agree", logits, 0, 0, 0)
    assert check.read(out) == check.Check("emulator", 0, [model])

    assert capsule(*command, out) == 2 and "--overwrite" in capsys.readouterr().err
    assert capsule(*command, weights, "--overwrite") == 2 and weights.read_bytes() == joint.blob
    out.write_text(out.read_text().replace('"format_version": 1', '"format_version": 2'))
    with pytest.raises(CapsuleError, match="newer format"):
        check.read(out)


def test_a_board_is_flashed_and_timed_and_a_wrong_map_fails(
    xtensa, capsule, models, tmp_path, monkeypatch, capsys
):
    """This board has a clock, and runs the second model whatever is flashed to it."""
    flags = ["-DPICTURES", "-Wl,--wrap=board_cycles", "-Wl,--wrap=board_mhz"]
    faults = Path(__file__).with_name("faults.c")
    program, flashed = build_virtual(generate(tmp_path / "p", models[1:]), [faults], flags), []
    for name, model in models:
        model.save(tmp_path / f"{name}.nca")
    with ExitStack() as stack:

        def flash(parts, port):
            flashed.append(parts[0])
            return stack.enter_context(virtual_board(program))

        monkeypatch.setattr(check, "flash", flash)
        options = "--port", "board", "--weights", *sorted(tmp_path.glob("*.nca"))
        assert capsule("firmware", "check", "--flash", "--out", tmp_path / "a.json", *options) == 1
    assert all(model.blob in image for (_, model), image in zip(models, flashed, strict=True))
    found = check.read(tmp_path / "a.json")
    wrong, right = found.models
    assert (found.ran_on, found.mhz) == ("bare metal", 240)
    assert wrong.differing > 100 and right.differing == 0
    assert found.seconds(right.vector_cycles) == pytest.approx(4 * 2_000_000_001 / 240e6)
    assert "FAILED on a board at 240 MHz" in capsys.readouterr().out


def test_the_chapter_puts_a_boards_times_beside_the_estimates():
    chapter = (Path(__file__).parents[2] / "notebooks/07_firmware.py").read_text("utf-8")
    (cell,) = [cell for cell in chapter.split("# %%") if '"measured on a board": "no"' in cell]
    rows = pd.MultiIndex.from_product([["joint", "multiscale"], ["scalar", "PIE"]])
    models = [check.ModelCheck(name, "a", "agree", 1, 0, 12_000_000, 0) for name in rows.levels[0]]
    names = {
        "pd": pd,
        "assumed": "ESP-IDF at 240 MHz",
        "comparison": pd.DataFrame({"estimated seconds": 1.0, "the paper's seconds": ""}, rows),
        "counted": SimpleNamespace(record={"blobs": {"joint": "a", "multiscale": "b"}}),
        "checked": check.Check("ESP-IDF", 240, models),
    }
    exec(cell.partition("\n")[2], names)
    assert names["times"]["measured on a board"].loc[lambda x: x != "no"].to_dict() == {
        ("joint", "PIE"): "0.050 at 240 MHz",
        ("multiscale, other weights", "PIE"): "0.050 at 240 MHz",
    }
