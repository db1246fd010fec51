"""The stored results are those of the shipped weights, on real frames."""

from dataclasses import asdict, replace
from functools import partial

import numpy as np
import pandas as pd
import pytest

from capsulelib import engine
from capsulelib.book import chapter
from capsulelib.commands import cli
from capsulelib.data import kvasir, wcebleedgen
from capsulelib.experiment import results
from capsulelib.models.nca.config import ENCAPSULATE, MULTISCALE
from capsulelib.tasks.bleeding import metrics, models, scoring, sets, shipped, steps, tables
from capsulelib.tasks.bleeding.batches import Batches
from capsulelib.tasks.bleeding.recipes import RECIPES
from capsulelib.tasks.bleeding.study import Study
from capsulelib.tasks.bleeding.unlearned import ColourRule

INT8 = ["multiscale-int8", "encapsulate-int8"]


def stored(name):
    return results.shipped(f"bleeding/{name}")


def predictors(name):
    if name == "colour-rule":
        return [partial(models.predict, ColourRule())] * 5
    if name in INT8:
        return [engine.predictor(engine.load(p)) for p in shipped.folds(name.removesuffix("-int8"))]
    return [partial(models.predict, models.load(path)[0]) for path in shipped.folds(name)]


@pytest.mark.parametrize("name", [*tables.ROWS, "nearest-frame", *INT8])
def test_a_result_covers_the_whole_protocol_and_says_how_it_was_made(name):
    result, split = stored(name), wcebleedgen.split()
    counts = result.table["view"].value_counts()
    assert (counts["seen"], counts["unseen"]) == (split["test"].sum(), len(split))
    assert (result.record["data"], result.record["budget"]) == ("wcebleedgen", "cpu")
    assert result.record["data_digest"] == stored("multiscale").record["data_digest"]
    assert {"seed", "command"} <= set(result.record)


@pytest.mark.parametrize("name", [*shipped.WITH_WEIGHTS, *INT8])
def test_a_result_names_the_shipped_weights(name):
    assert stored(name).record["sha256"] == results.sha256(
        shipped.folds(name.removesuffix("-int8"))
    )


def test_the_shipped_automata_have_the_configurations_that_the_book_describes():
    for path in [shipped.MULTISCALE, *shipped.folds("multiscale")]:
        assert models.load_automaton(path).config == MULTISCALE
    assert {models.load_automaton(path).config for path in shipped.folds("encapsulate")} == {
        ENCAPSULATE
    }


@pytest.mark.parametrize("name", [*shipped.WITH_WEIGHTS, *INT8, "colour-rule"])
def test_a_sample_of_each_result_is_recomputed(real_data, name):
    table = wcebleedgen.read(real_data / "wcebleedgen")
    sample = table.groupby(["fold", "bleeding", "test"]).sample(1, random_state=0)
    again = scoring.score(predictors(name), sample).set_index(["view", "frame"])
    before = stored(name).table.set_index(["view", "frame"]).loc[again.index]
    # Another CPU's rounding may flip a pixel of the float models, or a few.
    np.testing.assert_allclose(again["area"], before["area"], atol=1e-3)
    np.testing.assert_allclose(again["dice"], before["dice"], atol=1e-2)


@pytest.mark.parametrize("name", ["multiscale", "encapsulate"])
def test_int8_costs_at_most_a_hundredth_of_dice(name):
    exact, rounded = (metrics.summarise(stored(n).table) for n in (name, f"{name}-int8"))
    assert (exact - rounded)[["seen_dice", "unseen_dice"]].max() <= 0.01


def test_a_sample_of_the_step_counts_is_recomputed(real_data, tmp_path):
    paths = [shipped.folds(name)[0] for name in ("encapsulate", "multiscale")]
    result = stored("steps")
    assert result.record["sha256"] == results.sha256(paths)
    dataset = sets.load("wcebleedgen", real_data, tmp_path, borrow=False)
    chosen = steps.choose_exit(models.load_automaton(paths[1]), Batches(dataset, 0))
    assert result.record["healthy_below"] == chosen
    whole = steps.recording(real_data, dataset)
    rows = whole.table.groupby("bleeding").sample(3, random_state=0).index
    sample = replace(
        whole,
        table=whole.table.loc[rows].reset_index(drop=True),
        images=[whole.images[row] for row in rows],
        masks={i: whole.masks[row] for i, row in enumerate(rows) if row in whole.masks},
    )
    keys = ["model", "policy", "setting", "number"]
    again = steps.measure(*map(models.load_automaton, paths), sample)
    again = again.query("policy != 'carry'").set_index(keys)  # that one needs the frames before
    before = result.table.set_index(keys).loc[again.index]
    assert again["updates"].tolist() == before["updates"].tolist()
    np.testing.assert_allclose(again["dice"], before["dice"], atol=1e-2)


def test_the_default_model_finds_the_recordings_blood(real_data, tmp_path):
    """The default trained on this video's blood, so this checks the command, not the model."""
    folder = real_data / "recordings" / steps.VIDEO
    if not folder.is_dir():
        pytest.skip("the recording is not in CAPSULE_DATA")
    assert cli.main(["segment", str(folder), "--out", str(tmp_path)]) == 0
    rows = pd.read_csv(tmp_path / "frames.csv")
    assert len(rows) == len(list(tmp_path.glob("masks/*.png"))) == len(list(folder.iterdir()))
    rows = rows.merge(kvasir.labels(real_data / "kvasir-capsule"), on="frame")
    alarms = (rows["bleeding_fraction"] > metrics.ALARM_AREA).groupby(rows["label"]).mean()
    assert alarms[kvasir.BLOOD] > 0.9 and alarms[kvasir.NORMAL] < 0.5


@pytest.mark.parametrize("name", [name for name in tables.ROWS if RECIPES[name].train])
def test_a_stored_row_was_trained_on_todays_schedule(name):
    assert asdict(RECIPES[name].train.args[1]["cpu"]).items() <= stored(name).record.items()


def test_a_larger_copy_holds_the_frames_of_the_stored_rows(real_data, same_frames):
    same_frames(Study(chapter.start(data_dir=real_data)), shipped.FOLDER / "resnet-18")
