"""Frames that a shipped model trained on are known again."""

import shutil

import pandas as pd
import pytest
from PIL import Image

from capsulelib.data import catalogue, wcebleedgen
from capsulelib.evaluation import evaluate
from capsulelib.experiment import overlap
from capsulelib.experiment.results import Result
from capsulelib.models import registry
from capsulelib.tasks.bleeding import shipped


@pytest.mark.parametrize("data", ["wcebleedgen", "kvasir-capsule", "see-ai"])
def test_a_public_set_by_name_warns_of_a_model_that_trained_on_it(
    data, real_data, tmp_path, capsys
):
    """The list's sizes are another encoding's, as with the publishers' own files."""
    rows = catalogue.read(data, None, real_data, tmp_path)[1].groupby("anomaly").head(2)
    rows[["frame"]].assign(part="test").to_csv(split := tmp_path / "split.csv", index=False)
    weights = shutil.copy(registry.MODELS["joint"], tmp_path)
    listed = rows[["frame"]].assign(part=["training"] * 3 + ["test"], image=split)
    Result(listed[["frame"]], {}, listed).save(tmp_path / "scores")

    table, _ = evaluate(data, {"mine": weights}, split=split, data_dir=real_data)

    assert table["trained_on"]["mine"] == 3
    assert "Warning: mine trained on 3 of these 4 frames" in capsys.readouterr().err


def test_copies_of_training_frames_are_known_and_others_are_not(real_data, tmp_path):
    rows = wcebleedgen.read(real_data / "wcebleedgen")
    original = rows.query("fold == 3 and not test")["image"].iloc[0]
    (tmp_path / "bleeding").mkdir()
    paths = [tmp_path / name for name in (original.name, "renamed.jpg", "other.jpg")]
    paths.append(tmp_path / "bleeding" / f"{original.stem}.png")
    for path in paths[:2]:
        shutil.copy(original, path)
    paths[2].write_bytes(bytes(original.stat().st_size))  # the same size alone says nothing
    Image.open(original).save(paths[3])
    frames = pd.DataFrame({"frame": [path.name for path in paths], "image": paths})

    assert list(overlap.trained_on(shipped.MULTISCALE, frames, real_data)) == [1, 1, 0, 1]
    assert list(overlap.trained_on(shipped.MULTISCALE, frames)) == [1, 0, 0, 1]
    folds = dict(zip("01234", shipped.folds("multiscale"), strict=True))
    assert overlap.warning(folds, frames).endswith("0 on 2, 1 on 2, 2 on 2, 4 on 2.")
    assert overlap.warning({"mine": tmp_path / "mine.safetensors"}, frames) == ""
