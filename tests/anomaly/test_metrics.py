import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from capsulelib.engine import policy
from capsulelib.engine.policy import Policy
from capsulelib.experiment import results
from capsulelib.tasks.anomaly import metrics, sending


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
    drawn = np.random.default_rng(0).multinomial(4, [0.25] * 4, metrics.RESAMPLINGS)
    for times, found in zip(drawn[:5], metrics.resampled(rows, pd.Series(scores)), strict=False):
        weights = rows["weight"] * times[rows["source"]]
        assert found == pytest.approx(roc_auc_score(rows["anomaly"], scores, sample_weight=weights))


def test_the_best_threshold_lies_between_the_classes():
    assert metrics.best_threshold(pd.Series([0, 0, 1, 1]), np.array([1.0, 2, 6, 7])) == 4


def test_the_policy_sends_alarms_their_context_and_a_heartbeat():
    scores, rule = (
        [0, 0, 0, 9, 0, 0, 9, 0, 0, 0, 0, 0, 0],
        Policy(5, before=2, after=1, heartbeat=4),
    )
    assert "".join(".#"[int(x)] for x in policy.sent(scores, rule)) == ".#######...#."
    assert [d.backlog for d in policy.decide(scores, rule) if d.reason == "alarm"] == [2, 1]


def test_a_lesion_is_a_run_of_labelled_frames_and_context_ends_at_a_gap():
    rows = pd.DataFrame({"number": [1, 2, 3, 500, 501, 900], "triage": [0, 0, 9, 0, 0, 0]})
    rows = rows.assign(source="a", label=["ulcer"] * 5 + ["normal"], anomaly=rows["number"] < 900)
    rows = sending.in_order(rows[::-1])
    sent = sending.replay(rows, Policy(5))
    assert sent.tolist() == [False, True, True, False, False, False]
    assert sending.outcome(rows, sent) == {"normal_sent": 0, "lesions_kept": 0.5}
    assert sending.outcome(rows.set_axis(rows.index + 50), sent)["lesions_kept"] == 0.5
    stills = pd.DataFrame({"triage": [5, 4, 9, 0, 0, 0], "anomaly": [True] * 2 + [False] * 4})
    assert sending.of_stills(stills, Policy(5)) == {"normal_sent": 0.25, "lesions_kept": 0.5}
    assert sending.every_nth(rows, [3]).loc[3].tolist() == pytest.approx([1 / 3, 5 / 6])
