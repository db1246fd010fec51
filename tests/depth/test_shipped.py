"""The stored results are those of the shipped weights."""

from itertools import chain, islice

import numpy as np
import pytest

from capsulelib import engine
from capsulelib.book import chapter
from capsulelib.data.files import ASSETS, sha256
from capsulelib.experiment import results
from capsulelib.tasks.depth import maps, metrics, scoring
from capsulelib.tasks.depth.study import Study

STEM = ASSETS / "depth/scores"


@pytest.fixture(scope="module")
def stored():
    return results.load(STEM)


def test_a_sample_is_recomputed(stored, real_data, same_frames):
    study = same_frames(Study(chapter.start(data_dir=real_data)), STEM)
    assert stored.record["sha256"] == sha256(study.weights.values())
    name, teacher = study.teacher
    if teacher is None:
        pytest.skip("DINOv2-small does not download")
    assert name == stored.record["teacher"]
    unseen = study.data().frames.query("part == 'unseen'")
    cases = chain(
        scoring.phantom_cases([1, 2]),
        islice(scoring.simcol3d_cases(real_data), 1),
        scoring.teacher_cases(unseen[::100], teacher),
    )
    keys, figures = ["data", "frame", "model"], ["absrel", "spearman"]
    again = scoring.score(scoring.predictors(study.weights, teacher), cases).set_index(keys)
    before = stored.table.set_index(keys).loc[again.index]
    # The teacher ran in bfloat16, which this CPU may lack.
    np.testing.assert_allclose(again[figures], before[figures], atol=0.02)


def test_the_multiscale_student_is_small_beats_the_baselines_and_survives_int8(stored):
    figures = metrics.summarise(stored.table)
    assert len(engine.load("multiscale-depth").blob) < 70_000
    assert figures.xs("multiscale-int8", level="model")["float_correlation"].min() >= 0.99
    ours, phantom = figures.loc[("phantom", "multiscale-int8")], figures.loc["phantom"]
    trivial = phantom.loc[list(scoring.BASELINES)]
    assert ours["spearman"] > trivial["spearman"].max() and ours["absrel"] < trivial["absrel"].min()
    assert ours["holes"] < phantom.loc["darker", "holes"] / 4


def test_the_multiscale_student_sees_no_funnel_in_a_flat_wall():
    plain = np.full((64, 64, 3), (204, 120, 98), np.uint8)
    lit = plain * (1 - 0.25 * maps.centre_is_farther(plain)[..., None] ** 2)
    for found in engine.run(engine.load("multiscale-depth"), [plain, lit.astype(np.uint8)]).logits:
        assert metrics.funnel(found) == pytest.approx(1, abs=0.1)
