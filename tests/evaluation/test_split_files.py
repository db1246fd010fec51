"""`capsule data split`, and `--split` on the training commands."""

from importlib import import_module

import pandas as pd
import pytest

from capsulelib.book import chapter
from capsulelib.errors import CapsuleError
from capsulelib.evaluation import evaluate


@pytest.fixture
def study(tmp_path):
    def make(task, dataset, split=None):
        settings = chapter.start("train", tmp_path, "smoke", out_dir=tmp_path / "runs")
        found = import_module(f"capsulelib.tasks.{task}.study").Study(settings, str(dataset))
        found.split = split
        return found

    return make


@pytest.mark.parametrize("task", ["bleeding", "anomaly"])
def test_our_exported_split_is_the_one_that_trains(
    task, hospital, classes, study, capsule, tmp_path
):
    data, path = hospital if task == "bleeding" else classes, tmp_path / "split.csv"
    assert [capsule("data", "split", data, "--out", path) for _ in range(2)] == [0, 2]
    ours, again = (study(task, data, split).data().frames for split in (None, path))
    pd.testing.assert_frame_equal(again, ours, check_dtype=False)
    assert (
        pd.read_csv(path)["part"].eq("test").tolist() == ours["part"].str.contains("test").tolist()
    )


@pytest.mark.parametrize("task", ["bleeding", "anomaly", "depth"])
def test_a_users_split_decides_every_task(task, hospital, classes, study, tmp_path):
    data = hospital if task == "bleeding" else classes
    rows = pd.DataFrame(
        {"frame": [str(p) for p in data.glob("*/*/*.png") if "masks" not in p.parts]}
    )
    tested, unlisted = (rows["frame"].str.contains(x) for x in ("/p3/|_00[45]/", "/p4/|_003/"))
    rows["Split"] = tested.map({True: "Test", False: "train"})
    rows[~unlisted].to_csv(path := tmp_path / "mine.csv", index=False)

    frames = study(task, data, path).data().frames

    assert set(map(str, frames["image"])) == set(rows["frame"][~unlisted])
    test = frames[frames["part"].isin(["test", "unseen"])]
    assert set(map(str, test["image"])) == set(rows["frame"][tested])
    if task == "anomaly":
        assert set(evaluate(data, {"a": lambda x: x.std()}, split=path).frames["source"]) == {"p3"}


@pytest.mark.parametrize("task", ["bleeding", "anomaly", "depth"])
def test_the_explicit_table_trains_every_task(task, hospital, study, tmp_path):
    images = sorted(hospital.glob("*/images/*.png"))
    rows = pd.DataFrame({"frame": images, "source": [image.parts[-3] for image in images]})
    rows["mask"] = [image.parents[1] / "masks" / image.name for image in images]
    rows["part"] = ["train"] * 16 + ["test"] * 8
    rows.to_csv(path := tmp_path / "frames.csv", index=False)
    frames = study(task, path).data().frames
    assert list(frames["image"][frames["part"].isin(["test", "unseen"])]) == images[16:]


@pytest.mark.parametrize(
    "text, cause",
    [
        ("frame,part\nn0,train\nn99,test", "line 3: 'n99' matches no frame"),
        ("frame,part\nn0,train\nn0,test", "line 2 and line 3 both mean"),
        ("frame,part\nn0,train\nn1,tset", "line 3: 'tset' is not training"),
        ("frame,part\nn0,train", "no frame into the test"),
        ("frame,part\nn0,test", "no frame to train on"),
        ("frame,fold\nn0,1", "needs a column 'part' here"),
        ("frame,patient\nn0,1", "needs a column 'part' or 'fold'"),
    ],
)
def test_a_bad_split(text, cause, classes, study, tmp_path):
    (path := tmp_path / "split.csv").write_text(text)
    with pytest.raises(CapsuleError, match=cause):
        study("anomaly", classes, path).data()
