"""The application under QEMU, with faults.c between it and its board."""

import csv
import shutil
from itertools import cycle
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from capsulelib import engine
from capsulelib.device import link
from capsulelib.device.board import Command, connect
from capsulelib.device.generate import generate
from capsulelib.device.link import pack
from capsulelib.device.send import report
from capsulelib.device.virtual import build_virtual, virtual_board
from capsulelib.engine import policy
from capsulelib.engine.policy import Policy
from capsulelib.errors import CapsuleError
from capsulelib.models.nca.config import Level

FAULTS = Path(__file__).with_name("faults.c")


def with_faults(project, folder, name, *wrapped):
    flags = [f"-D{name}", *(f"-Wl,--wrap={function}" for function in wrapped)]
    return build_virtual(shutil.copytree(project, folder / "project"), [FAULTS], flags)


@pytest.fixture(scope="module")
def faulty(xtensa, project, tmp_path_factory):
    wrapped = "nca_step", "board_cycles", "board_mhz", "board_capture"
    return with_faults(project, tmp_path_factory.mktemp("faulty"), "FAULTY_VECTORS", *wrapped)


def test_one_wrong_bit_turns_the_vector_kernels_off(faulty, models, frame):
    with virtual_board(faulty) as port, connect(port) as board:
        assert [model.vector_kernels for model in board.models] == ["agree", "differ"]
        assert "DIFFER" in report(board)
        board.write(frame)
        assert np.array_equal(board.run(1).logits, engine.run(models[1][1], [frame]).logits[0])


def test_cycles_are_printed_and_sent_past_the_counters_wrap(faulty):
    cycles = 4 * 2_000_000_001  # three steps and the end
    with virtual_board(faulty) as port:
        # pyserial would throw away what came before it opened the port.
        with open(port, "rb", buffering=0) as line:
            first = line.readline()
        with connect(port) as board:
            assert board.models[0].vector_cycles == board.models[0].portable_cycles == cycles
            assert f"{cycles:,} cycles a frame, 33,333.3 ms at 240 MHz" in report(board)
    figures = f"cycles a frame at 240 MHz: portable {cycles}, vector {cycles}"
    assert first.decode() == f"cascade: vector kernels agree; {figures}\r\n"


def test_a_long_self_check_shows_its_progress(xtensa, random_model, tmp_path):
    model = random_model(Level(32, 3, 8, 16, fire_rate=1))
    with virtual_board(build_virtual(generate(tmp_path, [("slow", model)]))) as port:
        with open(port, "rb", buffering=0) as line:
            printed = [line.readline() for _ in range(4)]
    steps = [f"slow: self-check, step {step} of 3".encode() for step in (1, 2, 3)]
    assert link.PROGRESS.findall(b"".join(printed)) == steps and b"agree" in printed[-1]


def test_new_progress_puts_off_the_timeout_and_a_restart_does_not(monkeypatch):
    """Each read takes 10 s of a clock that the test keeps."""
    now, heard = [0], []
    lines = cycle(f"slow: self-check, step {step} of 9\r\n".encode() for step in range(1, 10))

    def read(_):
        now[0] += 10
        return next(lines)

    monkeypatch.setattr(link, "time", SimpleNamespace(monotonic=lambda: now[0]))
    line = SimpleNamespace(read=read, write=len, in_waiting=0, port="fake")
    with pytest.raises(CapsuleError, match="No reply"):
        link.Link(line, 25, heard.append).ask(Command.HELLO)
    assert len(heard) == 9 and now == [120]


def test_captured_frames_come_with_the_boards_log(capsule, faulty, models, tmp_path, capsys):
    with virtual_board(faulty) as port:
        send = "firmware", "send", "--capture", 2, "--out", tmp_path, "--port", port
        assert capsule(*send) == 0
        assert capsule(*send, "--overwrite") == 2 and "taken again" in capsys.readouterr().err
    frames = [np.asarray(Image.open(path)) for path in sorted((tmp_path / "camera").iterdir())]
    assert np.array_equal(frames[0] + 1, frames[1])  # the board took none in between
    blood = (engine.run(models[0][1], frames).logits > 0).mean((1, 2))
    assert blood.all() and len(list((tmp_path / "masks").iterdir())) == 2
    with open(tmp_path / "camera.csv", newline="") as log:
        assert list(csv.reader(log))[1:] == [
            [f"00000{i}.png", "", "", "", f"{blood[i]:.6f}", "3", "33333.3"] for i in (0, 1)
        ]


@pytest.mark.parametrize(
    ("fault", "description", "refusal"),
    [
        ("NO_SENSOR", "did NOT start, with ESP_FAIL", "did NOT start"),
        ("GC2145", "GC2145; white balance NOT fixed", "gave no picture"),
    ],
)
def test_the_camera_is_reported(
    capsule, xtensa, project, fault, description, refusal, tmp_path, capsys
):
    with virtual_board(with_faults(project, tmp_path, fault, "app_run")) as port:
        with open(port, "rb", buffering=0) as line:
            assert line.readline().decode() == f"camera: {description}\r\n"
        options = "--capture", 1, "--out", tmp_path / "out", "--port", port
        assert capsule("firmware", "send", *options) == 2
    out, err = capsys.readouterr()
    assert description in out
    assert refusal in err and "ribbon cable" in err and "--camera" not in err


def test_firmware_that_drops_repeats_is_pointed_out(program):
    with virtual_board(program) as port, connect(port) as board:
        assert "repeats" not in report(board)
        board.settings["same"] = 12
        assert "drops some alarms as repeats" in report(board)


def test_alone_the_board_logs_each_frame(xtensa, models, tmp_path):
    frames = [(np.arange(768) + n).astype(np.uint8).reshape(16, 16, 3) for n in (1, 2, 3)]
    scores = policy.scores(models[1][1], frames)
    rule = Policy(int(scores.max()), after=0)
    project = generate(tmp_path / "mine", models, policy=rule)
    wrapped = "board_cycles", "board_mhz", "board_capture"
    with virtual_board(with_faults(project, tmp_path, "PICTURES", *wrapped)) as port:
        with open(port, "rb", buffering=0) as line:
            printed = [line.readline().decode() for _ in range(5)][2:]
    blood = (engine.run(models[0][1], frames).logits > 0).sum((1, 2)) * 100 // 256
    assert printed == [
        f"frame {i}: blood {blood[i]}%, steps 6, ms 66666, score {score}, {why}, backlog {n}\r\n"
        for i, (score, why, n) in enumerate(policy.decide(scores, rule))
    ]


def test_a_repeated_request_is_carried_out_once(faulty):
    with virtual_board(faulty) as port, connect(port) as board:
        first = board.capture()
        for _ in range(3):
            board.link.line.write(pack(bytes([Command.CAPTURE, 200])))
        assert np.array_equal(board.capture(), first + 2)


def test_after_a_crash_and_with_a_cut_blob_the_rest_still_runs(
    xtensa, project, models, frame, tmp_path
):
    program = with_faults(project, tmp_path, "CRASHED", "app_run", "nca_pie_cells")
    with virtual_board(program) as port, connect(port) as board:
        assert "CRASH" in report(board) and "'flat': REFUSED" in report(board)
        board.write(frame)
        assert np.array_equal(board.run(0).logits, engine.run(models[0][1], [frame]).logits[0])
        with pytest.raises(CapsuleError, match="refused this model"):
            board.run(1)
