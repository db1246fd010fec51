"""Where each decoded frame stands in a video's source, and which frames are lost between them."""

from bisect import bisect_left, insort
from collections.abc import Iterator
from typing import Any, NamedTuple

import av
import numpy as np
from av.video.frame import PictureType

MP4, PROGRAM_STREAM = "mov,mp4,m4a,3gp,3g2,mj2", "mpeg"  # FFmpeg's names of containers
DECODING_ORDER = ("avi", "asf", "h264", "hevc")  # they keep no time of display
# The most bytes between two packets of an intact file. Where there are more, some were skipped.
SLACK = {"asf": 3200, "flv": 64, "matroska,webm": 64, "mpeg": 4096, "mpegts": 1024}
REORDERED = 16  # frames: the most that a decoder holds back
LONGEST_HOLE = 100_000  # frames; a longer one is a damaged time stamp
EMPTY = 16  # bytes: a packet no larger than this may only say "as before"


class Placed(NamedTuple):
    picture: av.VideoFrame
    seconds: float
    lost: list[float]  # the times of the frames that are lost just before it
    doubtful: bool  # its pixels or its place may be wrong


class Timeline:
    """Decodes, and matches the frames that come out to the packets that went in."""

    def __init__(self, container: Any, stream: Any) -> None:
        self.container, self.stream, self.name = container, stream, container.format.name
        self.tick, self.period = float(stream.time_base), 1 / float(stream.guessed_rate or 25)
        self.start = None if self.name in DECODING_ORDER else stream.start_time
        self.waiting: list[float] = []  # sorted times of packets that have given no frame yet
        self.undecoded: dict[int, float] = {}  # the same, by number, where times tell no order
        self.empty: set[float] = set()
        self.failed: set[float] = set()
        self.newest = -1  # the highest number of a packet that has given a frame
        self.last = -self.period  # the time of the latest frame
        self.end = 0.0  # of any stream, in the container's own time
        self.suspect: float = -np.inf  # up to this time, a gap is a loss and no pause
        self.unplaced: str | None = None  # damage that no lost frame has shown yet

    def frames(self) -> Iterator[Placed]:
        """Whatever can be decoded, in the order of display."""
        for number, packet in enumerate(self._packets()):
            time = self._expect(packet, number) if packet.size and not packet.is_discard else None
            try:
                yield from filter(None, map(self._place, packet.decode()))
            except av.FFmpegError as error:
                self.unplaced = str(error.strerror)
                self._suspect()
                if time is not None:
                    self.failed.add(time)

    def _place(self, frame: av.VideoFrame) -> Placed | None:
        """None for a frame that comes so late that it has been counted as lost."""
        if doubtful := frame.is_corrupt:
            self._suspect()
        if self.name in DECODING_ORDER:
            if self.undecoded.pop(frame.pts or 0, None) is None and self.last <= self.suspect:
                return None
            self.newest = max(self.newest, frame.pts or 0)
            # Only a B-frame is shown ahead of a packet that came before it.
            overdue = [n for n in self.undecoded if n < self.newest]
            overdue = [] if frame.pict_type == PictureType.B else overdue
            before = len([self.undecoded.pop(n) for n in overdue])
            doubtful |= any(t in self.failed for n, t in self.undecoded.items() if n < self.newest)
            time = (self.waiting[before:] or [self.last + self.period])[0]
        else:
            # A program stream has a fixed rate, and its time stamps may be a few frames off.
            counted = self.name == PROGRAM_STREAM and self.last > self.suspect
            stamp = None if counted else frame.pts
            time = self.last + self.period if stamp is None else self._seconds(stamp)
            if time < self.last + self.tick / 2 and self.last <= self.suspect:
                return None
            before = bisect_left(self.waiting, time)
        lost = self._lost(self.waiting[:before], time)
        del self.waiting[: before + (self.waiting[before : before + 1] == [time])]
        self.empty.discard(time)
        missing = round((time - self.last) / self.period) - 1
        if self.last <= self.suspect and len(lost) < missing < LONGEST_HOLE:
            lost = [self.last + self.period * (i + 1) for i in range(missing)]
        if lost or frame.is_corrupt:
            self.unplaced = None
        self.last = time
        return Placed(frame, time, lost, doubtful)

    def rest(self) -> list[float]:
        """The times of the frames that were lost at the end."""
        return self._lost(self.waiting, np.inf)

    def _lost(self, times: list[float], until: float) -> list[float]:
        """Some packets hold no frame: second fields, hidden reference frames, and empty ones."""
        margin = 0.75 * self.period
        first = self.last < -margin and not self.unplaced  # they refer to what was trimmed away
        return [
            time
            for time in times
            if time in self.failed
            or (self.last + margin < time < until - margin and time not in self.empty and not first)
        ]

    def _suspect(self) -> None:
        self.suspect = max([self.last, *self.waiting]) + REORDERED * self.period

    def _seconds(self, stamp: int) -> float:
        self.start = stamp if self.start is None else self.start
        return (stamp - self.start) * self.tick

    def _expect(self, packet: Any, number: int) -> float | None:
        stamp = packet.pts
        if self.name in DECODING_ORDER:
            stamp, packet.pts = packet.dts, number  # the decoder hands the number back
            time = number * self.period if stamp is None else self._seconds(stamp)
            self.undecoded[number] = time
        elif stamp is None or self.name == PROGRAM_STREAM:
            return None
        else:
            time = self._seconds(stamp)
        insort(self.waiting, time)
        if packet.size <= EMPTY:
            self.empty.add(time)
        return time

    def _packets(self) -> Iterator[Any]:
        """The video's packets. Those of the other streams show how far the file goes."""
        read, slack = None, SLACK.get(self.name, np.inf)
        try:
            for packet in self.container.demux():
                stamp = packet.dts if self.name == "avi" or packet.pts is None else packet.pts
                if stamp is not None:
                    tick = float(packet.time_base)
                    length = (packet.duration or 0) * tick or self.period
                    self.end = max(self.end, stamp * tick + length)
                skipped = 0 if None in (read, packet.pos) else packet.pos - read
                read = max(read or 0, (packet.pos or read or 0) + packet.size)
                ours = packet.stream.index == self.stream.index
                if skipped > slack or (ours and packet.is_corrupt):
                    self._suspect()
                if ours and packet.is_corrupt:
                    self.unplaced = "a frame is incomplete"
                if ours:
                    yield packet
        except av.FFmpegError as error:
            self.unplaced = str(error.strerror)
            flush = av.Packet()
            flush.stream = self.stream
            yield flush
