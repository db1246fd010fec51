import subprocess
import sys
from importlib.metadata import version

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from capsulelib.commands import cli
from capsulelib.data.formats import video
from capsulelib.pipeline import folder, overview
from capsulelib.tasks.bleeding.metrics import compare
from capsulelib.tasks.bleeding.segment import Segmenter


def picture(width=160, height=160):
    """A wall with a pool of blood off its centre, and the pool's mask."""
    y, x = np.meshgrid(np.linspace(-1, 1, height), np.linspace(-1, 1, width), indexing="ij")
    pool = np.hypot(x - 0.3, y + 0.2) < 0.35
    light = 1 - 0.3 * np.hypot(x, y)[..., None]
    colour = np.where(pool[..., None], (140, 30, 20), (205, 135, 95))
    return (colour * light).astype(np.uint8), pool


def segment(input, out, *options):
    status = cli.main(["segment", str(input), "--out", str(out), *options])
    return status, pd.read_csv(out / "frames.csv").set_index("frame")


@pytest.fixture(scope="module")
def segmenter():
    return Segmenter()


@pytest.mark.parametrize("size", [(64, 64), (336, 336), (640, 360), (90, 250), (33, 31)])
def test_any_size_and_aspect(segmenter, size):
    image, pool = picture(*size)
    assert compare(segmenter(image).mask, pool)["dice"] > 0.8


def test_black_bars_change_nothing(segmenter):
    image, _ = picture()
    bars = ((7, 20), (150, 100))
    barred = segmenter(np.pad(image, (*bars, (0, 0))))
    np.testing.assert_array_equal(barred.mask, np.pad(segmenter(image).mask, bars))
    assert barred.bleeding_fraction == segmenter(image).bleeding_fraction > 0.05


def test_nothing_is_marked_outside_a_round_view_or_in_a_black_frame(segmenter):
    y, x = np.ogrid[-1:1:160j, -1:1:160j]
    disc = np.hypot(x, y) < 1
    image = np.where((x > -0.3)[..., None], (140, 25, 20), (205, 135, 95)) * disc[..., None]
    mask = segmenter(image.astype(np.uint8)).mask
    assert mask[disc].any() and not mask[~disc].any()
    assert segmenter(np.zeros((1, 1, 3), np.uint8)).bleeding_fraction == 0


def test_a_folder_as_users_keep_it(segmenter, tmp_path):
    image, _ = picture()
    frames = tmp_path / "frames"
    (frames / "sub").mkdir(parents=True)
    Image.fromarray(image).save(frames / "f10.png")
    Image.fromarray(image).convert("RGBA").save(frames / "f2.v1.PNG")
    Image.fromarray(image).save(frames / "=1+1.bmp")
    Image.fromarray(image).quantize().save(frames / "sub" / "palette.png")
    Image.fromarray(image[..., 0].astype(np.uint16) * 257).save(frames / "sub" / "grey.png")
    (frames / "broken.jpg").write_bytes(b"not a picture")
    (frames / "notes.txt").write_text("stray")

    status, rows = segment(frames, tmp_path / "out")

    assert status == 1
    names = ["./=1+1.bmp", "broken.jpg", "f2.v1.PNG", "f10.png", "sub/grey.png", "sub/palette.png"]
    assert list(rows.index) == names and list(rows["error"].dropna().index) == ["broken.jpg"]
    expected = segmenter(image)
    for name in ("f10", "f2.v1", "=1+1"):
        saved = np.asarray(Image.open(tmp_path / "out" / "masks" / f"{name}.png"))
        np.testing.assert_array_equal(saved, expected.mask * 255)
    fractions = rows.loc[["f10.png", "sub/palette.png"], "bleeding_fraction"]
    assert list(fractions) == pytest.approx([expected.bleeding_fraction] * 2, abs=0.01)
    assert rows.loc["f10.png", "steps"] == expected.steps


def test_two_frames_never_share_a_mask(tmp_path):
    (tmp_path / "in").mkdir()
    for name in ("a.bmp", "a.png"):
        Image.fromarray(picture()[0]).save(tmp_path / "in" / name)
    status, rows = segment(tmp_path / "in", tmp_path / "out")
    assert status == 1 and "replace that of a.bmp" in rows.loc["a.png", "error"]


def test_a_video(write_video, tmp_path):
    write_video(tmp_path / "v.mp4", [picture()[0]] * 70)
    status, rows = segment(tmp_path / "v.mp4", tmp_path / "out")
    assert status == 0 and len(rows) == len(list(tmp_path.glob("out/masks/*.png"))) == 70
    assert (rows["bleeding_fraction"] > 0.05).all()


def test_nobody_elses_files_are_overwritten(tmp_path, capsys):
    for kind in ("images", "masks"):
        (tmp_path / kind).mkdir()
        Image.fromarray(picture()[0]).save(tmp_path / kind / "a.png")
    before = {path: path.read_bytes() for path in tmp_path.glob("*/*")}
    for input, out in [("images", "."), ("masks", "."), ("images", "images/out")]:
        assert cli.main(["segment", str(tmp_path / input), "--out", str(tmp_path / out)]) == 2
        assert "choose another folder" in capsys.readouterr().err
    assert before == {path: path.read_bytes() for path in tmp_path.glob("*/*")}


def test_the_coarse_exit_saves_steps_on_a_healthy_frame(tmp_path):
    Image.new("RGB", (64, 64), (205, 145, 95)).save(tmp_path / "a.png")
    _, whole = segment(tmp_path / "a.png", tmp_path / "out", "--weights", "multiscale")
    options = "--weights", "multiscale", "--healthy-below", "-2"
    _, short = segment(tmp_path / "a.png", tmp_path / "short", *options)
    assert short["steps"].item() < whole["steps"].item()


def test_segmenting_does_not_import_torch(tmp_path):
    Image.fromarray(picture()[0]).save(tmp_path / "a.png")
    code = "import sys, capsulelib.commands.cli as c; sys.exit(c.main() or 'torch' in sys.modules)"
    arguments = ["segment", tmp_path / "a.png", "--out", tmp_path / "out"]
    assert subprocess.run([sys.executable, "-c", code, *arguments]).returncode == 0


def test_the_overview_outlines_the_bloodiest_frames(write_video, tmp_path, monkeypatch):
    for module in (folder, overview):
        monkeypatch.setattr(module, "PIECE", 2)
    image, _ = picture(64, 64)
    wall = np.full_like(image, (205, 145, 95))
    path = write_video(tmp_path / "v.avi", [image if i == 5 else wall for i in range(48)])
    read, pages = [], video.pages
    monkeypatch.setattr(video, "pages", lambda *x: (read.append(1) or p for p in pages(*x)))
    segment(path, out := tmp_path / "out")
    assert len(read) <= 48 + 8  # the first frames are surveyed, and none is read for the overview
    content = (out / "overview.jpg").read_bytes()
    sheet = np.asarray(Image.open(out / "overview.jpg")).astype(int)
    y, x = np.nonzero(sheet[..., 2] > sheet[..., 0] + 100)
    assert (x.mean() - 256, y.mean() - 20) == pytest.approx((0.65 * 64, 0.4 * 64), abs=3)
    (out / "overview.jpg").unlink()
    segment(path, out)
    assert (out / "overview.jpg").read_bytes() == content


def test_the_version(capsys):
    with pytest.raises(SystemExit, match="0"):
        cli.main(["--version"])
    assert capsys.readouterr().out == f"capsule {version('capsulelib')}\n"
