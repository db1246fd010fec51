"""Requests and replies over a line that may lose or damage bytes. See book/reference/serial.md."""

import time
import zlib
from contextlib import suppress

import serial

from capsulelib.errors import CapsuleError

MAX_BODY = 240  # so that no packet reaches 255 bytes, where USB serial drivers start to drop
FIRST_WAIT, LONGEST_WAIT = 0.1, 2.0  # seconds before a request goes again; it doubles each time


def pack(body: bytes) -> bytes:
    """The body and its CRC-32 between two zeros, each zero within replaced by COBS."""
    if len(body) > MAX_BODY:
        raise ValueError(f"a packet holds {MAX_BODY} bytes, not {len(body)}")
    runs = (body + zlib.crc32(body).to_bytes(4, "little")).split(b"\0")
    return b"\0" + b"".join(bytes([len(run) + 1]) + run for run in runs) + b"\0"


def unpack(stuffed: bytes) -> bytes | None:
    """The body of what came between two zeros, or None if that is no intact packet."""
    runs, at = [], 0
    while at < len(stuffed):
        runs.append(stuffed[at + 1 : at + stuffed[at]])
        at += stuffed[at]
    data = b"\0".join(runs)
    body, checksum = data[:-4], int.from_bytes(data[-4:], "little")
    return body if at == len(stuffed) and body and zlib.crc32(body) == checksum else None


class Link:
    """One request at a time, repeated until its reply comes."""

    def __init__(self, line: serial.SerialBase, timeout: float) -> None:
        self.line, self.timeout = line, timeout
        self.repeats = 0
        self.noise = b""  # the last that was no packet: boot messages, a crash report
        self._sequence = 0
        self._unread = b""

    def ask(self, command: int, payload: bytes = b"") -> tuple[int, bytes]:
        """The reply's status and payload."""
        self._sequence = (self._sequence + 1) % 256
        head = bytes([command, self._sequence])
        deadline, wait = time.monotonic() + self.timeout, FIRST_WAIT
        while True:
            try:
                with suppress(serial.SerialTimeoutException):  # a busy board reads nothing
                    self.line.write(pack(head + payload))
                reply = self._listen(bytes([command | 0x80, self._sequence]), wait)
            except OSError as error:
                raise CapsuleError(f"The board on {self.line.port} is gone: {error}") from error
            if reply:
                return reply[2], reply[3:]
            if time.monotonic() > deadline:
                raise CapsuleError(self._silence())
            self.repeats += 1
            wait = min(2 * wait, LONGEST_WAIT)

    def _listen(self, head: bytes, seconds: float) -> bytes | None:
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            self._unread += self.line.read(self.line.in_waiting or 1)
            *pieces, self._unread = self._unread.split(b"\0")
            for piece in filter(None, pieces):
                body = unpack(piece)
                if body is None:
                    self.noise = (self.noise + piece)[-400:]
                elif body.startswith(head) and len(body) > len(head):  # else: a late duplicate
                    return body
        return None

    def _silence(self) -> str:
        heard = (self.noise + self._unread)[-400:].decode("ascii", "replace")
        return (
            f"No reply from {self.line.port} in {self.timeout:g} s. If the board is still in "
            "download mode, press RESET. A slow model needs a longer --timeout."
            + (f" The board last wrote {heard!r}." if heard else "")
        )
