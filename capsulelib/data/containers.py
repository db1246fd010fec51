"""What each video container tells about its own length, and about holes in it."""

import re
import uuid
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer

MP4 = "mov,mp4,m4a,3gp,3g2,mj2"  # FFmpeg's names
PROGRAM_STREAM = "mpeg"  # its rate is fixed, and its time stamps may be a few frames off
INDEXED = ("avi", MP4)
DECODING_ORDER = ("avi", "asf", "h264", "hevc")  # they keep no time of display
# The most bytes between two packets of an intact file. Where there are more, some were skipped.
SLACK = {"asf": 3200, "flv": 64, "matroska,webm": 64, "mpeg": 4096, "mpegts": 1024}
ASF_FILE_PROPERTIES = uuid.UUID("8cabdca1-a947-11cf-8ee4-00c00c205365").bytes_le
SEGMENT = bytes.fromhex("18538067")  # the element that holds all of a Matroska file
PART = 2**17  # bytes: longer than an MPEG packet


def is_avi(path: Path) -> bool:
    with open(path, "rb") as file:
        return file.read(12)[8:] == b"AVI "


def is_short(container: InputContainer) -> bool:
    """Whether the file ends before the byte at which its own structure says that it does."""
    name, size = container.format.name, container.size or 0
    if name == MP4:
        entries = (entry for stream in container.streams.video for entry in stream.index_entries)
        return any(entry.pos + entry.size > size for entry in entries)
    with open(container.name, "rb") as file:
        head = file.read(PART)
        file.seek(max(0, size - PART))
        tail = file.read()
    if name == "avi":
        return size < 8 + int.from_bytes(head[4:8], "little")
    if name == "asf" and (at := head.find(ASF_FILE_PROPERTIES)) >= 0:
        return size < int.from_bytes(head[at + 40 : at + 48], "little")
    if name == "matroska,webm" and (at := head.find(SEGMENT) + len(SEGMENT)) >= len(SEGMENT):
        width = 9 - head[at].bit_length()  # the size's first bit that is set tells its width
        unknown = 2 ** (7 * width) - 1
        length = int.from_bytes(head[at : at + width]) & unknown
        return length != unknown and size < at + width + length
    if name == "mpegts":
        return all(size % length for length in (188, 192, 204))
    if name == "mpeg":  # the last packet ends where only an end code and zeros are left
        last = len(tail.rstrip(b"\0").removesuffix(b"\0\0\1\xb9"))
        packets = re.finditer(rb"\x00\x00\x01[\xbb-\xef](..)", tail, re.DOTALL)
        return not any(last <= p.end() + int.from_bytes(p[1]) <= len(tail) for p in packets)
    return False


def is_cut(container: InputContainer, stream: Any, end: float, period: float) -> bool:
    """Whether a file whose packets ran up to the second `end` has lost its end."""
    name = container.format.name
    if name in (MP4, "asf", "mpeg", "mpegts"):  # a duration is here an edit's, or an estimate
        return is_short(container)
    if name == "avi":  # FFmpeg shortens its duration to fit the file's size
        early = end < stream.frames * float(stream.time_base) - period / 2
        return is_short(container) or (
            early and (container.size or 0) > 2**30
        )  # then it has more parts
    # Sound may outlast the pictures, and its last packet may be of any length.
    margin = period / 2 if len(container.streams) == 1 else max(period, 0.1)
    return is_short(container) or end < (container.duration or 0) / av.time_base - margin
