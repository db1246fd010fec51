"""No model learns from a source that tests it."""

import numpy as np
import pytest
from PIL import Image

from capsulelib.book import chapter
from capsulelib.data import combined
from capsulelib.data.files import sha256
from capsulelib.errors import CapsuleError
from capsulelib.tasks.anomaly import teacher
from capsulelib.tasks.joint.study import Study


@pytest.fixture(scope="module")
def data(real_data):
    return combined.load("all", real_data, real_data)


@pytest.fixture(scope="module")
def frames(data):
    return data.frames


def test_a_refit_learns_from_every_source_but_the_reserved_ones(data):
    parts = combined.for_refit(data).frames.groupby("source")["part"].agg(set)
    assert set(parts.index) == set(data.frames["source"])
    assert {name for name, each in parts.items() if each != {"training"}} == set(combined.RESERVED)
    assert (parts[list(combined.RESERVED)] == {"test"}).all()


def test_a_source_and_a_picture_are_in_one_part(frames):
    parts = frames.groupby("source")["part"]
    assert (parts.nunique() == 1).all()
    # WCEBleedGen's b4 and b3 are these two Kvasir-Capsule videos.
    assert parts.first()[["b4", "d369e4f163df4aba"]].tolist() == ["test"] * 2
    assert parts.first()[["b3", "04a78ef00c5245e0"]].tolist() == ["validation"] * 2
    assert parts.first()[["eb0203196e284797", "fe5d372e43f94f68"]].tolist() == ["test"] * 2
    pictures = frames.query("set == 'see-ai'")["image"]
    assert len(set(sha256(pictures))) == len(pictures)


def test_one_hospital_alone_trains_and_the_test_stays(frames, real_data):
    alone = combined.load("see-ai", real_data, real_data).frames
    assert set(alone.query("part != 'test'")["set"]) == {"see-ai"}
    ours, whole = (rows.query("part == 'test'")["frame"].tolist() for rows in (alone, frames))
    assert ours == whole


def test_a_users_class_folders(tmp_path):
    with pytest.raises(CapsuleError, match="no file or folder"):
        combined.load(str(tmp_path / "mine"), tmp_path, tmp_path)
    for name in ("Healthy", "Angioectasia", "stricture"):
        for patient in range(5):
            (folder := tmp_path / "mine" / name / f"p{patient}").mkdir(parents=True)
            Image.new("RGB", (8, 8), patient).save(folder / "a.png")
    table = combined.load(str(tmp_path / "mine"), tmp_path, tmp_path).frames
    found = table.groupby("label")[["anomaly", "angiectasia"]].max().T.to_dict("list")
    assert found == {"normal": [0, 0], "angiectasia": [1, 1], "stricture": [1, 0]}
    assert (table.groupby("source")["part"].nunique() == 1).all()


@pytest.fixture
def labelled(tmp_path):
    for patient in ("b1", "b2", "b3", "b4", "b5"):  # b4 is also a reserved public source
        (folder := tmp_path / "mine" / patient).mkdir(parents=True)
        for name in "ab":
            Image.new("RGB", (16, 16), "tan").save(folder / f"{name}.png")
        (folder / "a.txt").write_text("0 0.25 0.25 0.45 0.45")
    return tmp_path / "mine"


def test_a_users_label_files_give_masks_of_no_class_and_keep_their_test(labelled, tmp_path):
    data = combined.load(str(labelled), tmp_path, tmp_path)
    assert data.table["blood"].isna().tolist() == [True, False] * 5
    assert (combined.masks(data.table, 16) > 0).mean((1, 2)).tolist() == [0.25, 0] * 5
    assert combined.for_refit(data).part("test").equals(data.part("test"))


def test_ignored_pixels_are_not_taken_for_healthy(labelled, tmp_path):
    for path in labelled.glob("*/a.txt"):
        path.unlink()
        np.save(path.with_name("a_mask.npy"), np.pad(np.eye(14, dtype=int), 1, constant_values=-1))
    with pytest.raises(CapsuleError, match="ignored pixels"):
        combined.load(str(labelled), tmp_path, tmp_path)


def test_the_teacher_learns_anew_from_edited_masks(labelled, tmp_path):
    def maps():
        study = Study(chapter.start("train", tmp_path, "smoke", out_dir=tmp_path), labelled)
        run = study.run("joint")
        return teacher.maps(run, run.data, teacher.features(run, run.data.part("training")))

    before = maps()
    for path in labelled.glob("*/a.txt"):
        path.write_text("0 0.75 0.75 0.45 0.45")
    assert not before.equal(maps())
