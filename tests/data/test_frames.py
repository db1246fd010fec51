import struct
import zlib

import av
import numpy as np
import pytest
from PIL import Image

from capsulelib.data import phantom
from capsulelib.data.copies import Copies
from capsulelib.data.frames import Recording, iter_frames
from capsulelib.errors import CapsuleError

FLIGHT = [phantom.render(1, 3 * at, size=64).image[:48] for at in range(24)]
VIDEOS = [
    ("b.mp4", "h264"),
    ("a.mp4", "mpeg4"),
    ("a.mkv", "mpeg4"),
    ("a.avi", "mpeg4"),
    ("a.AVI", "mjpeg"),
]


def write_video(path, codec):
    options = {"movflags": "faststart"} if path.suffix == ".mp4" else {}
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(codec, rate=6)
        stream.codec_context.width, stream.codec_context.height = 64, 48
        stream.codec_context.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        for image in FLIGHT:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image.copy(), format="rgb24")))
        container.mux(stream.encode())
    return path


def test_a_folder_with_litter_and_a_broken_frame(tmp_path):
    names = ["Día 2/f2.PNG", "Día 2/f10.jpg", "día 10/f1.png", "f².bmp"]
    litter = [".DS_Store", "._f2.jpg", "Thumbs.db", "notes.txt", "__MACOSX/f.png", ".git/f.png"]
    for name in names + litter:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("litter")
    for name in names[:2] + names[3:]:
        Image.fromarray(FLIGHT[0]).save(tmp_path / name)
    (tmp_path / "Día 2" / "up").symlink_to(tmp_path)

    frames = list(iter_frames(tmp_path))

    assert [frame.name for frame in frames] == names
    assert Recording.of(tmp_path).count() == 4
    assert [frame.image is None for frame in frames] == [False, False, True, False]
    assert "not an image" in frames[2].error
    (alone,) = iter_frames(tmp_path / names[0])
    assert alone.name == "f2.PNG" and np.array_equal(alone.image, FLIGHT[0])


@pytest.mark.parametrize("name, codec", VIDEOS)
def test_a_video_gives_its_frames_in_order(name, codec, tmp_path):
    path = write_video(tmp_path / name, codec)
    frames = list(iter_frames(path))
    assert [frame.error for frame in frames] == [None] * 24
    assert Recording.of(path).count() == (None if name == "a.mkv" else 24)
    for at, frame in enumerate(frames):
        assert frame.name == f"{at:06d}.png"
        assert np.abs(np.array(FLIGHT, int) - frame.image).mean(axis=(1, 2, 3)).argmin() == at


@pytest.mark.parametrize(
    "name, cause",
    [("gone", "no file"), ("empty", "no images"), ("a.txt", "not an image"), ("a.mp4", "index")],
)
def test_an_input_with_no_frames_fails_at_once(name, cause, tmp_path):
    (tmp_path / "empty").mkdir()
    for file in ("a.txt", "a.mp4"):
        (tmp_path / file).write_text("Some notes.\n" * 300)
    with pytest.raises(CapsuleError, match=cause):
        iter_frames(tmp_path / name)


def test_a_header_that_claims_billions_of_frames_is_refused(capsule, tmp_path, capsys):
    (folder := tmp_path / "frames").mkdir()
    first, *others = map(Image.fromarray, FLIGHT[:3])
    first.save(path := folder / "a.png", save_all=True, append_images=others)
    data = path.read_bytes()
    at = data.index(b"acTL")
    chunk = b"acTL" + struct.pack(">II", 2 * 10**9, 0)
    path.write_bytes(data[:at] + chunk + struct.pack(">I", zlib.crc32(chunk)) + data[at + 16 :])
    assert capsule("review", path, "--out", tmp_path / "out") == 2
    assert "the limit is 2,000,000" in capsys.readouterr().err and not (tmp_path / "out").exists()
    first.save(folder / "b.png")
    assert ["limit" in (frame.error or "") for frame in iter_frames(folder)] == [True, False]
    assert Recording.of(folder).count() == 2


def test_two_cameras_refuse_a_recording_and_fail_a_stray_frame(capsule, tmp_path, capsys):
    views = [phantom.render(seed, size=96).image for seed in (1, 3)]
    (folder := tmp_path / "frames").mkdir()
    Image.fromarray(np.hstack(views)).save(folder / "both.png")
    assert capsule("score", folder, "--out", tmp_path / "out") == 2
    assert "two cameras" in capsys.readouterr().err and not (tmp_path / "out").exists()
    Image.fromarray(views[0]).save(folder / "one.png")
    assert [bool(frame.error) for frame in iter_frames(folder)] == [True, False]


def test_a_small_new_spot_and_a_slow_drift_are_no_copies():
    wall = phantom.render(1, size=224).image // 2
    noise = np.random.default_rng(0).integers(-2, 3, wall.shape)
    copies = Copies()
    assert [copies.is_copy(x) for x in (wall, (wall + noise).clip(0).astype(np.uint8))] == [0, 1]
    for left in range(60, 68):  # wherever it lies in a cell
        spotted = wall.copy()
        spotted[left : left + 4, left : left + 4] += 35
        assert not copies.is_copy(spotted) and not copies.is_copy(wall)
    drift = [
        wall + (np.arange(224) < 7 * step)[:, None, None].astype(np.uint8) * 4 for step in range(9)
    ]
    assert not all(map(copies.is_copy, drift))
