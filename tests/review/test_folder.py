import errno
import json
import shutil
import threading
import tracemalloc
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest
from filelock import FileLock
from PIL import Image

from capsulelib.data import files
from capsulelib.errors import CapsuleError
from capsulelib.pipeline import folder, manifest
from capsulelib.pipeline.analysis import Analysis


@dataclass
class Brightness:
    COLUMNS = ("brightness",)
    weights: str = "a"
    dies_after: int = 10**9
    seen: int = 0

    def identity(self):
        return [self.weights]

    def cells(self, images):
        self.seen += len(images)
        if self.seen > self.dies_after:
            raise KeyboardInterrupt
        return [[round(image.mean(), 2)] for image in images]

    def finish(self, input, out):
        pass


@pytest.fixture(autouse=True)
def short_pieces(monkeypatch):
    monkeypatch.setattr(folder, "PIECE", 16)


@pytest.fixture
def whole(recording, tmp_path):
    assert folder.run(recording, tmp_path / "whole", Brightness()) == (60, 0)
    return (tmp_path / "whole" / "frames.csv").read_bytes()


def test_a_killed_run_resumes_to_the_same_file(recording, whole, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        folder.run(recording, tmp_path, Brightness(dies_after=40), threads=1)
    assert not (tmp_path / "frames.csv").exists()
    folder.run(recording, tmp_path, second := Brightness(), threads=1)
    assert second.seen == 60 - 32 and (tmp_path / "frames.csv").read_bytes() == whole
    assert folder.run(recording, tmp_path, Brightness(dies_after=0)) == (60, 0)


def test_rows_keep_their_order_when_a_later_batch_ends_first(recording, whole, tmp_path):
    class Overtaken(Brightness):
        last_began = threading.Event()

        def cells(self, images):
            if len(images) < folder.PIECE:
                self.last_began.set()
            assert self.last_began.wait(600)
            return super().cells(images)

    folder.run(recording, tmp_path, Overtaken(), threads=4)
    assert (tmp_path / "frames.csv").read_bytes() == whole


@pytest.mark.parametrize("writes", range(7))
def test_a_full_disk_loses_nothing(recording, whole, tmp_path, monkeypatch, writes):
    """It fills up half way through the manifest, each piece, the checksum, or the table."""
    left = iter(range(writes))

    def filling(path, content):
        def half():
            yield b"half"
            raise OSError(errno.ENOSPC, "No space left on device")

        files.write_whole(path, half() if next(left, None) is None else content)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(folder, "write_whole", filling)
        patch.setattr(manifest, "write_whole", filling)
        folder.run(recording, tmp_path, Brightness())
    folder.run(recording, tmp_path, Brightness())
    assert (tmp_path / "frames.csv").read_bytes() == whole


def test_other_inputs_and_weights_never_mix_in(scenes, tmp_path):
    (frames := tmp_path / "frames").mkdir()
    Image.fromarray(scenes["healthy"]).save(frames / "a.bmp")
    folder.run(frames, out := tmp_path / "out", Brightness())
    folder.run(shutil.copytree(frames, tmp_path / "copy"), out, Brightness(dies_after=0))
    with pytest.raises(CapsuleError, match="other weights"):
        folder.run(frames, out, Brightness("b"))
    Image.fromarray(scenes["blood"]).save(frames / "a.bmp")  # of the same name and size
    with pytest.raises(CapsuleError, match="another input"):
        folder.run(frames, out, Brightness())


@pytest.mark.parametrize("name", ["frames.csv", "report.html", "run.json"])
def test_no_input_or_foreign_file_is_overwritten(recording, tmp_path, name):
    shutil.copy(recording, tmp_path / name)
    for input in (recording, tmp_path / name):
        with pytest.raises(CapsuleError, match="choose another folder"):
            folder.run(input, tmp_path, Brightness())
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [recording.read_bytes()]


EDITS = {
    "a value": lambda lines: [*lines[:5], lines[5].replace(b".", b"1.", 2), *lines[6:]],
    "sorted": lambda lines: [lines[0], *lines[:0:-1]],
    "semicolons": lambda lines: [line.replace(b",", b";") for line in lines],
    "a column": lambda lines: [b"note," + line for line in lines],
    "a word": lambda lines: [*lines[:-1], b"000059.png,11.800,seen,\r\n"],
    "emptied": lambda lines: lines[:1],
}


def as_released(out):
    record = json.loads((out / "run.json").read_bytes())
    del record["checksum"]
    (out / "run.json").write_text(json.dumps(record))


@pytest.mark.parametrize(
    "edit, released", [(edit, False) for edit in EDITS] + [(edit, True) for edit in EDITS][1:]
)
def test_an_edited_table_is_neither_trusted_nor_lost(recording, whole, tmp_path, edit, released):
    table = (out := tmp_path / "whole") / "frames.csv"
    if released:
        as_released(out)
    table.write_bytes(edited := b"".join(EDITS[edit](whole.splitlines(keepends=True))))
    with pytest.raises(CapsuleError, match="frames.csv was edited"):
        folder.run(recording, out, Brightness())
    assert table.read_bytes() == edited
    folder.run(recording, out, Brightness(), overwrite=True)
    assert table.read_bytes() == whole


@dataclass
class Later(Brightness, Analysis):
    """With new default weights, which give a column more."""

    weights: str = "b"
    BEFORE_ERROR = 1
    COLUMNS = property(lambda self: ("brightness", "new")[: 1 if self.weights == "a" else 2])

    def cells(self, images):
        return [[*row, "x"][: len(self.COLUMNS)] for row in super().cells(images)]

    def released(self):
        return replace(self, weights="a")


def test_a_released_folder_keeps_its_models_and_its_columns_their_places(
    recording, whole, tmp_path, capsys
):
    as_released(out := tmp_path / "whole")
    assert folder.run(recording, out, Later(dies_after=0)) == (60, 0)
    assert (out / "frames.csv").read_bytes() == whole
    assert "earlier default" in capsys.readouterr().err
    assert folder.run(recording, out, Later(), overwrite=True) == (60, 0)
    header, first, *_ = (out / "frames.csv").read_text().splitlines()
    assert header == "frame,seconds,brightness,error,new" and first.endswith(",,x")


def test_the_decoder_scales_a_large_video_and_boxes_stay_in_its_pixels(write_video, tmp_path):
    class Corner(Analysis):
        COLUMNS, identity, side = ("height", "left", "top"), list, lambda _: 32

        def cells(self, images):
            return [[len(x), *np.argwhere(x[..., 1] > 128)[0].tolist()[::-1]] for x in images]

    image = np.zeros((96, 192, 3), np.uint8)
    image[30:, 120:] = 255
    folder.run(write_video(tmp_path / "a.avi", [image]), tmp_path / "out", Corner())
    assert pd.read_csv(tmp_path / "out" / "frames.csv").iloc[0, 2:5].tolist() == [32, 120, 30]


def test_two_runs_never_write_together(recording, tmp_path, monkeypatch):
    monkeypatch.setattr(folder, "PATIENCE", 0)
    with FileLock(tmp_path / folder.LOCK), pytest.raises(CapsuleError, match="Another run"):
        folder.run(recording, tmp_path, Brightness())


def test_a_cut_off_video_gives_what_it_has_and_says_so(recording, tmp_path):
    (tmp_path / "cut.avi").write_bytes(recording.read_bytes()[: recording.stat().st_size * 3 // 4])
    frames, errors = folder.run(tmp_path / "cut.avi", tmp_path / "out", Brightness())
    rows = pd.read_csv(tmp_path / "out" / "frames.csv")
    assert 20 < frames < 60 and errors and "cut off" in rows["error"].iloc[-1]
    assert rows["seconds"][10] == 2


def test_memory_does_not_grow_with_the_recording(write_video, tmp_path):
    peaks = []
    for count in (100, 1000):
        video = write_video(tmp_path / f"{count}.avi", [np.zeros((96, 96, 3), np.uint8)] * count)
        tracemalloc.start()
        folder.run(video, tmp_path / str(count), Brightness(), threads=1)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.5 * peaks[0]
