from itertools import product

import numpy as np
import pandas as pd
import pytest

from capsulelib.data import change
from capsulelib.review import events, gallery, scenes, timeline


def listed(rows, **options):
    return events.find(rows, **options)[["first", "last", "finding"]].to_numpy().tolist()


def test_without_classes_findings_are_grouped_ranked_and_cut():
    score, blood = np.zeros((2, 1000))
    score[[10, 16, 30]], blood[31], score[400:700] = (0.6, 0.7, 0.55), 0.25, 0.52
    score[31] = 0.4
    found = events.events(score, blood)[["first", "last", "key"]].to_numpy().tolist()
    assert found == [[30, 31, 31], [10, 16, 16], [400, 649, 400], [650, 699, 650]]
    assert events.events(score * 0, blood * 0).empty


def test_a_lesion_inside_a_bleed_is_its_own_event_and_a_flicker_is_not(rows_of):
    rows = rows_of(200, (10, 150, "blood", 0.99), (60, 80, "angiectasia", 0.999))
    rows.loc[30, ["p_blood", "p_erosion"]] = 0.4, 0.6
    rows.loc[[20, 40], ["anomaly_score", "bleeding_fraction"]] = [[0.995, 0.1], [0.9, 0.6]]
    assert listed(rows) == [[10, 59, "blood"], [81, 150, "blood"], [60, 80, "angiectasia"]]
    assert events.find(rows).loc[0, ["key", "bleeding_fraction"]].tolist() == [20, 0.6]


def test_a_new_scene_splits_an_event_and_a_glance_away_does_not(rows_of):
    rows = rows_of(60, (10, 49, "ulcer", 0.999))
    rows.loc[[15, *range(30, 60)], "colour_layout"] = "b" * 48
    assert listed(rows) == [[10, 29, "ulcer"], [30, 49, "ulcer"]]


@pytest.mark.parametrize("classes", [True, False])
def test_a_jump_in_the_names_splits_an_event(rows_of, classes):
    rows = rows_of(20, (0, 19, "blood", 0.999))
    rows["frame"] = [f"a1_{i + 500 * (i > 7)}.jpg" for i in range(20)]
    rows = rows if classes else rows.iloc[:, :6]
    assert [span[:2] for span in listed(rows)] == [[0, 7], [8, 19]]


@pytest.mark.parametrize(
    "names, expected",
    [
        ("f_0.png f_5.png f_10.png f_15.png f_500.png", [1, 1, 1, 1, 2]),  # every fifth was kept
        ("0.jp2 1.jp2 3.jp2 4.jp2 90.jp2", [1, 1, 1, 1, 2]),
        ("a/1.png a/2.png b/3.png b/x4.png", [1, 1, 2, 3]),
        ("7.png 900.png", [1, 2]),
        ("left.png right.png", [1, 1]),
        ("img(8)copy.png img(9)copy.png", [1, 1]),
        (f"{'9' * 400}.png", [1]),
    ],
)
def test_stretches(names, expected):
    assert scenes.stretches(pd.Series(names.split())).tolist() == expected


def test_events_follow_the_threshold_and_leave_out_unusable_frames(rows_of):
    rows = rows_of(90, (10, 19, "ulcer", 0.3), (50, 59, "ulcer", 0.0101), (80, 89, "blood", 0.99))
    rows.loc[80:, "usable"] = 0
    assert listed(rows, threshold=0.01) == [[10, 19, "ulcer"]]
    assert events.named(events.find(rows_of(9)), rows).empty


def test_smoothing_finds_the_best_of_all_paths():
    rng = np.random.default_rng(0)
    for _ in range(20):
        likelihoods, costs = rng.normal(size=(5, 3)), rng.choice([0, 0.7, 3], 5)
        paths = np.array(list(product(range(3), repeat=5)))
        worth = likelihoods[np.arange(5), paths].sum(1) - (np.diff(paths) != 0) @ costs[1:]
        assert events.smooth(likelihoods, costs).tolist() == paths[worth.argmax()].tolist()


def test_the_gallery_has_every_key_frame_and_no_two_alike(rows_of):
    rows = rows_of(600, (0, 399, "blood", 0.999), (450, 459, "erosion", 0.99))
    letters = np.random.default_rng(0).choice(list("ghi"), (600, 48))
    rows["colour_layout"] = ["".join(word) for word in letters]
    rows.loc[[500, 550], ["anomaly_score", "colour_layout"]] = 0.4, "c" * 48
    rows.loc[590, ["anomaly_score", "usable"]] = 0.45, 0
    chosen = gallery.choose(rows, events.find(rows))
    assert chosen[:2] == [0, 450] and sum(row < 400 for row in chosen) == gallery.EACH
    assert 500 in chosen and not {550, 590} & set(chosen)


def test_a_colour_layout_tells_scenes_apart():
    squares = [np.full((42, 42, 3), level, np.uint8) for level in (70, 198)]
    rows = pd.DataFrame({"colour_layout": map(scenes.colour_layout, squares)})
    assert change.difference(*scenes.layouts(rows)) == 48 * 8


def test_a_stall_joins_the_sightings_of_one_lesion(rows_of):
    rows = rows_of(400, *((i, i + 3, "ulcer", 0.999) for i in (10, 100, 200, 300)))
    assert len(listed(rows)) == 4
    rows.loc[:210, "colour_layout"] = "h" * 48  # at 300 the view is like it, after moving
    assert listed(rows) == [[10, 203, "ulcer"], [300, 303, "ulcer"]]
    rows.loc[150:210, "colour_layout"] = "gh" * 24  # a second stall, a little further on
    assert listed(rows)[:2] == [[10, 103, "ulcer"], [200, 203, "ulcer"]]


def test_a_slow_drift_a_gap_and_an_unread_frame_are_no_repeats(rows_of):
    words = ["i" * 5 * n + "h" * (48 - 5 * n) for n in (0, 1, 2, 3, 4, 4, 4, 4, 4)]
    rows = rows_of(9).assign(colour_layout=words)
    rows.loc[5:6, "colour_layout"], rows.loc[8, "frame"] = "", "000900.png"
    found = scenes.movement(rows)
    assert found.index[found["repeat"]].tolist() == [1, 2, 4]
    assert found["change"].dropna().to_dict() == dict.fromkeys([1, 2, 3, 4], 5 / change.UNRELATED)


def test_ticks_stand_at_their_frames(rows_of):
    assert timeline.ticks(rows_of(1000), 1000)[:2] == [(0.0005, "0:00:00"), (0.3005, "0:01:00")]
    untimed = rows_of(1318).assign(seconds=np.nan)
    assert [label for _, label in timeline.ticks(untimed, 1318)] == ["0", "500", "1,000"]
    assert timeline.clock(3599.9996) == "1:00:00.000"
