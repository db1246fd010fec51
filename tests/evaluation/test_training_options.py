"""`capsule data split`, and `--split` and `--from` on the training commands."""

from importlib import import_module

import pandas as pd
import pytest
import torch
from safetensors.torch import load_file

from capsulelib.book import chapter
from capsulelib.data.files import sha256
from capsulelib.errors import CapsuleError
from capsulelib.evaluation import evaluate
from capsulelib.experiment.learner import Learner
from capsulelib.models.nca import weights
from capsulelib.tasks.anomaly import shipped as detectors
from capsulelib.tasks.bleeding import few_frames, shipped


@pytest.fixture
def study(tmp_path):
    def make(task, dataset, split=None, start=None):
        settings = chapter.start("train", tmp_path, "smoke", out_dir=tmp_path / "runs")
        found = import_module(f"capsulelib.tasks.{task}.study").Study(settings, str(dataset))
        found.split, found.start = split, start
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


@pytest.mark.parametrize("task", ["bleeding", "anomaly", "depth", "transfer"])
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
    # Depth knows no classes. It takes polyp/ for one source, whose test frames are then "seen".
    seen = (task == "depth") & frames["frame"].str.startswith("polyp/") & frames["part"].eq("seen")
    test = frames[frames["part"].isin(["test", "unseen"]) | seen]
    assert set(map(str, test["image"])) == set(rows["frame"][tested])
    if task == "anomaly":
        assert set(evaluate(data, {"a": lambda x: x.std()}, split=path).frames["source"]) == {"p3"}


@pytest.mark.parametrize(
    "text, cause",
    [
        ("frame,part\nn0,train\nn99,test", "line 3: n99 matches no frame"),
        ("frame,part\nn0,train\nn0,test", "n0 and n0 both mean"),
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


def test_a_tuned_model_goes_on_to_the_firmware(hospital, capsule, tmp_path):
    options = [
        "--dataset",
        hospital,
        "--budget",
        "smoke",
        "--data-dir",
        tmp_path,
        "--out",
        tmp_path,
    ]
    assert capsule("train", *options, "--folds", "all", "--from", "shipped") == 0
    (path,) = tmp_path.glob("bleeding/*/*/all.safetensors")
    tuned, start = weights.load(path), weights.load(shipped.DEFAULT)
    moved = max(abs(tuned.tensors[name] - value).max() for name, value in start.tensors.items())
    assert 0 < moved < 0.01
    assert tuned.record["started_from"] == sha256([shipped.DEFAULT])
    assert tuned.record["command"].endswith("--from shipped")
    assert capsule("firmware", "generate", "--weights", path, "--out", tmp_path / "project") == 0


@pytest.mark.parametrize(
    "task, model, file, start",
    [
        ("bleeding", "tiny-unet", "fold1.safetensors", shipped.folds("tiny-unet")[1]),
        ("anomaly", "patch-classifier", "draft.safetensors", detectors.PATCH_CLASSIFIER),
        ("anomaly", "ensemble", "semi.safetensors", detectors.ENSEMBLE / "semi.safetensors"),
    ],
)
def test_training_begins_at_the_given_weights(
    task, model, file, start, hospital, classes, study, monkeypatch
):
    def stop(learner, *_):
        raise StopIteration(learner)

    monkeypatch.setattr(Learner, "fit", stop)
    data = hospital if task == "bleeding" else classes
    run = study(task, data, start=start).run(model)
    with pytest.raises(StopIteration) as stopped:
        run.weights(file)
    found = {k.removeprefix("model."): v for k, v in stopped.value.value.model.state_dict().items()}
    assert all(torch.equal(found[k], v.to(found[k].dtype)) for k, v in load_file(start).items())
    assert run.root != study(task, data).run(model).root


@pytest.mark.parametrize(
    "model, start, cause",
    [
        ("multiscale", "nothing.safetensors", "there is no nothing.safetensors"),
        ("multiscale", shipped.folds("encapsulate")[0], "another design"),
        ("multiscale", detectors.PATCH_CLASSIFIER, "does not hold a model of the kind NCA"),
        ("resnet-18", "shipped", "No weights of resnet-18 ship"),
    ],
)
def test_a_start_that_does_not_fit(model, start, cause, hospital, study):
    with pytest.raises(CapsuleError, match=cause):
        study("bleeding", hospital, start=start).model(model, None)


def test_few_frames_are_nested_and_none_is_tested_on(hospital, study):
    table = few_frames.hospital(study("bleeding", hospital).data().table)
    pool = table[~table["test"]]
    assert pool["source"].nunique() == 2 and table["source"][table["test"]].nunique() >= 4
    two, four = (few_frames.few(pool, count, 0) for count in (2, 4))
    assert list(four["frame"][:2]) == list(two["frame"]) and list(four["bleeding"]) == [1, 0, 1, 0]
