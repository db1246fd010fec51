import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from capsulelib.experiment import intervals, results
from capsulelib.tasks.anomaly import metrics


def test_the_papers_counts_give_its_row_with_one_normal_frame_in_five():
    counts = [(True, 1, 1096), (True, -1, 711), (False, 1, 1541), (False, -1, 22257 - 1541)]
    rows = pd.DataFrame(counts, columns=["anomaly", "forest", "weight"]).assign(source="all")
    found, printed = (
        metrics.figures(rows, "forest"),
        results.printed("ensemble-table1").loc["forest"],
    )
    for name, value in printed.drop("parameters").items():
        assert 100 * found[name] == pytest.approx(value, abs=0.01)


def test_a_resampling_is_the_area_of_the_sources_that_it_drew():
    rng = np.random.default_rng(1)
    rows = pd.DataFrame({"source": rng.integers(4, size=200), "anomaly": rng.random(200) < 0.3})
    rows["weight"], scores = np.where(rows["anomaly"], 1, 5), rng.integers(9, size=200)
    drawn = np.random.default_rng(0).multinomial(4, [0.25] * 4, intervals.RESAMPLINGS)
    for times, found in zip(drawn[:5], intervals.resampled(rows, pd.Series(scores)), strict=False):
        weights = rows["weight"] * times[rows["source"]]
        assert found == pytest.approx(roc_auc_score(rows["anomaly"], scores, sample_weight=weights))


def test_the_best_threshold_lies_between_the_classes():
    assert metrics.best_threshold(pd.Series([0, 0, 1, 1]), np.array([1.0, 2, 6, 7])) == 4
