"""The protocol, against the firmware under QEMU on a pseudo-terminal."""

import os
import random
import zlib

import numpy as np
import pytest
import serial
from hypothesis import given
from hypothesis import strategies as st

from capsulelib import engine
from capsulelib.device import board as protocol
from capsulelib.device import link
from capsulelib.device.board import Board, Command, connect
from capsulelib.device.link import MAX_BODY, Link, pack, unpack
from capsulelib.device.send import BoardSegmenter
from capsulelib.device.virtual import virtual_board
from capsulelib.errors import CapsuleError
from capsulelib.models.nca.config import Stop

bodies = st.binary(min_size=1, max_size=MAX_BODY)


class Line:
    """A serial line that passes bytes through `spoil`, each way, and keeps the bursts."""

    def __init__(self, port, spoil=bytes):
        self.real, self.spoil, self.bursts = serial.Serial(port, timeout=0.002), spoil, []

    def __getattr__(self, name):
        return getattr(self.real, name)

    def write(self, data):
        self.bursts.append(data)
        self.real.write(self.spoil(data))

    def read(self, count):
        return self.spoil(self.real.read(count))


@pytest.fixture
def port(program):
    with virtual_board(program) as name:
        yield name


@pytest.fixture
def board(port):
    with connect(port) as connected:
        yield connected


def expected(model, frame, **options):
    return engine.run(model, [frame], **options).logits[0]


@given(bodies)
def test_a_packet_is_short_has_no_zero_inside_and_gives_its_body_back(body):
    packet = pack(body)
    assert len(packet) == len(body) + 7 < 255
    assert packet.count(0) == 2 and unpack(packet[1:-1]) == body


@given(bodies, st.integers(0), st.integers(1, 255))
def test_a_changed_or_lost_byte_is_noticed(body, at, value):
    stuffed = pack(body)[1:-1]
    at %= len(stuffed)
    assert unpack(stuffed[:at] + stuffed[at + 1 :]) is None
    if value != stuffed[at]:
        assert unpack(stuffed[:at] + bytes([value]) + stuffed[at + 1 :]) is None


def test_the_reference_shows_a_true_packet():
    page = engine.firmware_dir().parent / "book" / "reference" / "serial.md"
    assert pack(bytes([Command.HELLO, 1])).hex(" ") in page.read_text(encoding="utf-8")


def test_every_model_answers_as_the_desktop_does(board, models, frame):
    assert [(m.name, m.checksum, m.vector_kernels) for m in board.models] == [
        (name, zlib.crc32(model.blob), "agree") for name, model in models
    ]
    board.write(frame)
    for index, (_, model) in enumerate(models):
        answer = board.run(index, seed=2**32 - 3)
        assert np.array_equal(answer.logits, expected(model, frame, seed=2**32 - 3))
        assert answer.steps == 3 and len(np.unique(answer.logits)) > 10


def test_both_early_stops_reach_the_board(board, frame):
    board.write(frame)
    assert board.run(0, stop=Stop(healthy_below=100)).steps == 2
    assert board.run(0, stop=Stop(healthy_below=-100)).steps == 3
    assert board.run(1, stop=Stop(threshold=100, min_steps=1, cooldown=1)).steps == 1


@pytest.mark.parametrize("fault", ["lost", "flipped", "inserted"])
def test_lost_and_damaged_bytes_change_nothing(port, models, frame, fault, monkeypatch):
    monkeypatch.setattr(link, "FIRST_WAIT", 0.02)
    monkeypatch.setattr(link, "LONGEST_WAIT", 0.05)
    rng = random.Random(0)

    def spoil(data):
        spoilt = []
        for byte in data:
            other = byte ^ 1 << rng.randrange(8)
            faults = {"lost": [], "flipped": [other], "inserted": [byte, other]}
            spoilt += faults[fault] if rng.random() < 0.004 else [byte]
        return bytes(spoilt)

    board = Board(Link(Line(port, spoil), 120))
    for picture in (frame, frame[::-1], 0 * frame):
        board.write(picture)
        assert np.array_equal(board.run().logits, expected(models[0][1], picture))
    assert board.link.repeats > 3


def test_a_driver_that_drops_long_bursts_loses_nothing(port, models, frame):
    """arduino-esp32#6221."""
    line = Line(port, lambda data: data[:254])
    board = Board(Link(line, 120))
    board.write(frame)
    assert np.array_equal(board.run().logits, expected(models[0][1], frame))
    assert max(map(len, line.bursts)) < 255


def test_a_reply_comes_whole_with_no_newline_and_no_further_request(port):
    """esp-idf#17987."""
    with serial.Serial(port, timeout=120) as line:
        line.write(pack(bytes([Command.HELLO, 1])))
        line.read_until(b"\0")
        reply = line.read_until(b"\0")
    assert b"\n" not in reply and unpack(reply[:-1])[:3] == bytes([0x81, 1, 0])


def test_noise_and_bad_requests_leave_the_board_working(board, models, frame):
    board.write(frame)
    for noise in (b"\xff" * 1000, b"\0\xff\1\0", random.Random(0).randbytes(1000), pack(b"\1")):
        board.link.line.write(noise)
    far = (2**32 - 1).to_bytes(4, "little")
    for command, payload in [
        (99, b""),
        (Command.MODEL, far),
        (Command.WRITE, far + b"ab"),
        (Command.WRITE, (frame.size - 1).to_bytes(4, "little") + b"ab"),
        (Command.WRITE, b"a"),
        (Command.RUN, far * 8),
        (Command.RUN, b""),
        (Command.READ, bytes(4) + far),
        (Command.READ, far + bytes(4)),
    ]:
        assert board.link.ask(command, payload) == (1, b"")
    assert np.array_equal(board.run().logits, expected(models[0][1], frame))


def test_a_frame_that_changed_on_the_board_is_not_run(board, frame):
    board.write(frame)
    board.link.ask(Command.WRITE, bytes(4) + bytes([~frame[0, 0, 0]]))
    with pytest.raises(CapsuleError, match="no longer holds the frame"):
        board.run()


def test_what_a_board_lacks_is_named(board, frame):
    with pytest.raises(CapsuleError, match="no camera"):
        board.capture()
    with pytest.raises(CapsuleError, match="models 0 to 1, not 2"):
        board.run(2)
    with pytest.raises(CapsuleError, match="16, 16, 3"):
        board.write(frame[:8])


def test_a_board_with_only_the_first_seven_commands_is_served(port, models, frame):
    class Earlier(Link):
        def ask(self, command, payload=b""):
            return super().ask(command if command <= 7 else 99, payload)

    board = Board(Earlier(Line(port), 120))
    segmenter = BoardSegmenter(board)
    assert board.camera == ("unknown", "")
    with pytest.raises(CapsuleError, match="generate --camera.*ribbon cable"):
        board.capture()
    assert board.settings == {} and segmenter.options()["bleeding_threshold"] == 0
    assert np.array_equal(segmenter(frame).mask, expected(models[0][1], frame) > 0)


def test_another_version_of_the_protocol_is_refused(port, monkeypatch):
    monkeypatch.setattr(protocol, "VERSION", 2)
    with pytest.raises(CapsuleError, match="speaks protocol 1"), connect(port):
        pass


def test_a_board_in_download_mode_is_quoted_and_an_unplugged_one_named():
    device, host = os.openpty()
    with serial.Serial(os.ttyname(host), timeout=0.01) as line:
        os.write(device, b"waiting for download\r\n")
        with pytest.raises(CapsuleError, match="press RESET.*waiting for download"):
            Board(Link(line, 0.2))
        os.close(device)
        with pytest.raises(CapsuleError, match="is gone"):
            Board(Link(line, 0.2))
    os.close(host)
