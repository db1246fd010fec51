import av
import numpy as np
import pytest
from PIL import Image

from capsulelib.data import phantom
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
