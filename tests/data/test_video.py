"""Frame n has the grey 40 + 4n in its left half, and noise in its right."""

import subprocess
from fractions import Fraction

import av
import numpy as np
import pytest

from capsulelib.data.frames import Recording, iter_frames, recordings
from capsulelib.errors import CapsuleError

KINDS = {
    "b.avi": ("h264", {"bf": "3", "b_strategy": "0"}),
    "a.avi": ("mpeg4", {}),
    "p.avi": ("mpeg4", {"bf": "2"}),
    "j.avi": ("mjpeg", {}),
    "a.mp4": ("h264", {"bf": "3", "b_strategy": "0"}),
    "j.mov": ("mjpeg", {}),
    "a.mkv": ("h264", {}),
    "j.mkv": ("mjpeg", {}),
    "a.wmv": ("wmv2", {}),
    "a.mpg": ("mpeg2video", {"bf": "2"}),
    "a.ts": ("h264", {}),
    "a.flv": ("flv", {}),
}
LAYOUTS = dict.fromkeys([".mp4", ".mov"], {"movflags": "faststart"})
LAYOUTS[".mkv"] = {"cluster_time_limit": "200"}
NOISE = np.random.default_rng(0).integers(256, size=(50, 48, 32, 3), dtype=np.uint8)


def write(path, times=range(50), sound=0, turn=None):
    codec, options = KINDS[path.name]
    layout = LAYOUTS.get(path.suffix, {})
    with av.open(path, "w", container_options=layout) as video:
        stream = video.add_stream(codec, 25, options | {"g": "5"}, width=64, height=48)
        stream.codec_context.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        stream.codec_context.bit_rate = 400_000
        if turn:
            stream.set_display_rotation(turn[0], hflip=turn[1])
        audio = sound and video.add_stream("mp2", 32000, layout="mono")
        for n, time in enumerate(times):
            pixels = np.hstack([np.full_like(NOISE[n], 40 + 4 * n), NOISE[n]])
            frame = av.VideoFrame.from_ndarray(pixels)
            frame.pts, frame.time_base = time, Fraction(1, 25)
            video.mux(stream.encode(frame))
        video.mux(stream.encode())
        if audio:
            silence = np.zeros((1, 32000 * sound), np.int16)
            frame = av.AudioFrame.from_ndarray(silence, layout="mono")
            frame.sample_rate, frame.pts = 32000, 0
            video.mux(audio.encode(frame) + audio.encode())
    return path


def ffmpeg(*arguments):
    subprocess.run(["ffmpeg", "-v", "error", *map(str, arguments)], check=True)
    return arguments[-1]


def number(frame):
    return None if frame.error else round((frame.image[:, :24].mean() - 40) / 4)


@pytest.mark.parametrize("sound", [0, 4])
@pytest.mark.parametrize("name", KINDS)
def test_an_intact_video(name, sound, tmp_path):
    frames = list(iter_frames(write(tmp_path / name, sound=sound * (name != "a.flv"))))
    assert list(map(number, frames)) == list(range(50))
    assert [frame.seconds for frame in frames] == pytest.approx(np.arange(50) / 25, abs=2e-3)


@pytest.mark.parametrize("name", ["a.avi", "j.avi", "a.mp4", "a.mkv", "a.wmv", "a.ts"])
def test_a_pause_is_no_loss(name, tmp_path):
    times = [*range(20), *range(30, 90, 2)]
    frames = list(iter_frames(write(tmp_path / name, times)))
    assert list(map(number, frames)) == list(range(50))
    assert [frame.seconds for frame in frames] == pytest.approx(np.array(times) / 25, abs=2e-3)


@pytest.mark.parametrize("kept", [0.51, 0.93])
@pytest.mark.parametrize(
    "name, sound", [*((name, 0) for name in KINDS), ("a.wmv", 2), ("a.avi", 2)]
)
def test_a_cut_video(name, sound, kept, tmp_path):
    path = write(tmp_path / name, sound=sound)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    frames = list(iter_frames(path))
    assert list(map(number, frames[:15])) == list(range(15))
    assert any("cut off" in frame.error for frame in frames if frame.error)


@pytest.mark.parametrize("name", KINDS)
def test_numbers_and_times_hold_after_a_hole(name, tmp_path):
    data = bytearray((path := write(tmp_path / name)).read_bytes())
    start, length = int(0.4 * len(data)), len(data) // 9
    data[start : start + length] = bytes(length)
    path.write_bytes(data)
    frames = list(iter_frames(path))
    assert len(frames) == 50 and any(frame.error for frame in frames)
    assert list(map(number, frames[-15:])) == list(range(35, 50))
    # A decoder does not always notice in which frame the hole begins.
    assert sum(number(frame) not in (n, None) for n, frame in enumerate(frames)) <= 1
    assert [frame.seconds for frame in frames] == pytest.approx(np.arange(50) / 25, abs=2e-3)


def test_no_frame_that_builds_on_a_lost_one_passes_for_whole(tmp_path):
    """A key frame from before the hole may come out of the decoder after it."""
    data = (path := write(tmp_path / "p.avi")).read_bytes()
    whole = [frame.image for frame in iter_frames(path)]
    with av.open(path) as video:
        packets = [(packet.pos, packet.size) for packet in video.demux() if packet.size]
    for start, size in packets[20:26]:
        path.write_bytes(data[:start] + bytes(size) + data[start + size :])
        for frame, image in zip(iter_frames(path), whole, strict=True):
            assert frame.error or np.array_equal(frame.image, image)


def test_an_mp4_that_was_trimmed_without_encoding(tmp_path):
    path = ffmpeg("-ss", 0.48, "-i", write(tmp_path / "a.mp4"), "-c", "copy", tmp_path / "b.mp4")
    frames = list(iter_frames(path))
    assert list(map(number, frames)) == list(range(12, 50)) and frames[0].seconds == 0
    assert Recording.of(path).count() == 38


@pytest.mark.parametrize("mirror", [False, True])
@pytest.mark.parametrize("angle", [0, 90, 180, 270])
def test_a_video_is_shown_as_ffmpeg_shows_it(angle, mirror, tmp_path):
    turned = write(tmp_path / "j.mov", range(1), turn=(angle, mirror))
    (shown,), (ours,) = map(iter_frames, [ffmpeg("-i", turned, tmp_path / "a.png"), turned])
    assert np.abs(ours.image.mean(2) - shown.image.mean(2)).mean() < 3


def test_a_folder_of_videos_is_several_recordings(tmp_path, capsys):
    paths = [write(tmp_path / name, range(2)) for name in ("a.mp4", "j.avi")]
    (tmp_path / "notes.txt").touch()
    assert [each.path for each in recordings(tmp_path)] == paths and Recording.of(
        tmp_path
    ).count() == 4
    names = [f"{path.name}/00000{n}.png" for path in paths for n in (0, 1)]
    assert [frame.name for frame in iter_frames(tmp_path)] == names
    (tmp_path / "still.jpg").touch()
    assert len(recordings(tmp_path)) == 1 and Recording.of(tmp_path).count() == 1
    said = capsys.readouterr().err
    assert "a.mp4, j.avi" in said and "notes.txt" in said


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
def test_a_second_track_is_refused_and_a_cover_is_not(suffix, tmp_path):
    one = write(tmp_path / "a.mp4")
    both = "-map", 0, "-map", 1, "-c", "copy"
    two = ffmpeg("-i", one, "-i", one, *both, tmp_path / f"two.{suffix}")
    with pytest.raises(CapsuleError, match="2 video tracks.*-map 0:1"):
        iter_frames(two)
    cover = ffmpeg("-i", one, "-frames:v", 1, tmp_path / "cover.jpg")
    for mark in ("attached_pic", "0"):
        out = tmp_path / f"{mark}.{suffix}"
        ffmpeg("-i", cover, "-i", one, *both, "-disposition:0", mark, out)
        assert list(map(number, iter_frames(out))) == list(range(50))


@pytest.mark.parametrize("name, sound", [("a.mkv", 0), ("a.mkv", 4), ("a.flv", 0), ("a.avi", 0)])
def test_a_cut_video_tells_how_long_it_was(name, sound, tmp_path):
    path = write(tmp_path / name, sound=sound)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 3])
    assert Recording.of(path).promised() == pytest.approx(50, abs=5)


def test_an_mkv_that_lost_its_middle_counts_those_frames(tmp_path):
    data = (path := write(tmp_path / "a.mkv")).read_bytes()
    path.write_bytes(data[: len(data) // 6] + data[-len(data) // 6 :])
    frames = list(iter_frames(path))
    assert len(frames) >= 50 and sum(not frame.error for frame in frames) < 25
