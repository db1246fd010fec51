import random
from types import SimpleNamespace

import esptool
import pytest
from esp32_mock_bootloader import server
from esptool.targets import ESP32S3ROM
from serial.tools import list_ports
from serial.tools.list_ports_common import ListPortInfo

from capsulelib.device import ports
from capsulelib.device.flash import flash
from capsulelib.device.mock import mock_bootloader
from capsulelib.device.ports import find_port
from capsulelib.errors import CapsuleError

PARTS = {0x10000: random.Random(0).randbytes(300) * 100, 0x8000: b"table" * 601}


def test_each_part_lands_at_its_offset_and_the_watchdog_resets_the_chip(monkeypatch):
    """esptool#970: over native USB, a reset by RTS leaves a board in download mode."""
    written, write = [], server.handle_write_reg

    def record(data, session):
        written.append([int.from_bytes(data[at : at + 4], "little") for at in (0, 4, 8)])
        return write(data, session)

    monkeypatch.setattr(server, "handle_write_reg", record)
    with mock_bootloader() as mock:
        flash(PARTS, mock.port)
    for offset, part in PARTS.items():
        assert mock.flash[offset : offset + len(part)] == part
    watchdog = [
        value for address, value, _ in written if address == ESP32S3ROM.RTC_CNTL_WDTCONFIG0_REG
    ]
    assert watchdog[-1] >> 31, "the last thing written must start the watchdog"
    forced = written.index([0x6000812C, 0, 1])  # ESP-IDF's RTC_CNTL_FORCE_DOWNLOAD_BOOT is cleared
    assert forced < written.index([ESP32S3ROM.RTC_CNTL_WDTCONFIG0_REG, watchdog[-1], 2**32 - 1])


@pytest.mark.parametrize("step", ["flash --mock", "flash --ram --mock", "build"])
def test_the_esptool_of_esp_idf_gets_a_message(capsule, xtensa, project, step, monkeypatch, capsys):
    monkeypatch.setattr(esptool, "__version__", "4.12.0")
    assert capsule("firmware", *step.split(), project) == 2
    assert "needs esptool 5 or later" in capsys.readouterr().err
    with pytest.raises(CapsuleError, match="has 4.12.0"):
        flash(PARTS, "no port")


def test_a_flash_that_stores_a_wrong_bit_is_reported(monkeypatch):
    write = server.FlashImage.write_defl_block

    def worn(self, payload):
        write(self, payload)
        self.data[0x10005] = PARTS[0x10000][5] ^ 1

    monkeypatch.setattr(server.FlashImage, "write_defl_block", worn)
    with mock_bootloader() as mock, pytest.raises(CapsuleError, match="MD5"):
        flash(PARTS, mock.port)


def test_another_chip_is_left_alone():
    with mock_bootloader("esp32c3") as mock, pytest.raises(CapsuleError, match="ESP32-C3"):
        flash(PARTS, mock.port)
    assert set(mock.flash[:0x20000]) == {0xFF}


def test_a_missing_port_says_what_to_press(tmp_path):
    with pytest.raises(CapsuleError, match="hold BOOT"):
        flash(PARTS, str(tmp_path / "missing"))


def listed(name, number, vid=0x303A, pid=0x1001):
    port = ListPortInfo(name, skip_link_detection=True)
    port.serial_number, port.vid, port.pid = number, vid, pid
    return port


def plug_in(monkeypatch, **identities):
    found = [listed(name, None, *identity) for name, identity in identities.items()]
    monkeypatch.setattr(list_ports, "comports", lambda: found)


def test_the_board_is_found_among_other_ports(monkeypatch):
    plug_in(monkeypatch, builtin=(None, None), printer=(0x1A86, 0x7523), board=(0x303A, 0x1001))
    assert find_port() == "board"


def test_a_stranger_is_never_taken_for_the_board(monkeypatch):
    plug_in(monkeypatch, printer=(0x1A86, 0x7523))
    with pytest.raises(CapsuleError, match="No ESP32-S3.*printer.*--port"):
        find_port()


def test_two_boards_need_a_choice(monkeypatch):
    plug_in(monkeypatch, left=(0x303A, 0x1001), right=(0x303A, 0x1001))
    with pytest.raises(CapsuleError, match="left, right"):
        find_port()


def test_the_board_is_followed_to_its_new_name(monkeypatch):
    monkeypatch.setattr(ports, "PAUSE", 0)
    other = listed("other", "B")
    with mock_bootloader() as mock:
        looks = iter([[other, listed(mock.port, "A")], [other], [other, listed("renamed", "A")]])
        monkeypatch.setattr(ports, "list_ports", SimpleNamespace(comports=lambda: next(looks, [])))
        assert flash(PARTS, mock.port) == "renamed"
    with pytest.raises(CapsuleError, match="not back on USB"):
        ports.find_again("A")
