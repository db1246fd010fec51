from itertools import product

import numpy as np
import pandas as pd
import pytest

from capsulelib.data import change
from capsulelib.review import events, gallery, scenes, timeline


def find(rows, **options):
    return events.find(scenes.locate(rows), **options)


def listed(rows, **options):
    return find(rows, **options)[["first", "last", "finding"]].to_numpy().tolist()


def test_either_model_opens_an_event_alone(rows_of):
    rows = rows_of(300, (10, 12, "blood", 0.8), (100, 102, "ulcer", 0.99))
    rows.loc[200:221, "bleeding_fraction"] = 0.5
    rows.loc[210, "bleeding_fraction"] = 0.6
    assert listed(rows) == [[200, 221, "blood"], [10, 12, "blood"], [100, 102, "ulcer"]]
    assert find(rows).loc[0, ["key", "bleeding_fraction"]].tolist() == [210, 0.6]


def test_specks_of_mask_on_healthy_frames_open_no_event(rows_of):
    rows = rows_of(450).assign(bleeding_fraction=np.resize([0, 0.02, 0.06], 450))
    assert listed(rows) == []
    assert events.named(find(rows), scenes.locate(rows)).empty


def test_one_bleed_is_one_event_whatever_the_scene_the_class_or_a_short_gap(rows_of):
    rows = rows_of(300, (10, 50, "blood", 0.99), (60, 70, "angiectasia", 0.999))
    rows.loc[[*range(51, 65), *range(80, 150), *range(200, 210)], "bleeding_fraction"] = 0.3
    rows.loc[100:, "colour_layout"] = np.resize(["b" * 48, "bc" * 24], 200)
    rows["frame"] = [f"a_{i + 12 * (i > 120)}.jpg" for i in range(300)]
    assert listed(rows) == [[10, 149, "blood"], [200, 209, "blood"]]
    assert events.named(find(rows), scenes.locate(rows))["also"].tolist() == ["angiectasia", ""]
    rows["frame"] = [f"a_{i + 500 * (i > 120)}.jpg" for i in range(300)]
    assert len(listed(rows)) == 3


def test_a_red_ulcer_keeps_its_name_and_ranks_with_blood(rows_of):
    rows = rows_of(200, (10, 40, "ulcer", 0.8), (100, 110, "angiectasia", 0.999))
    rows.loc[20:22, "bleeding_fraction"] = 0.2
    assert listed(rows) == [[10, 40, "ulcer"], [100, 110, "angiectasia"]]
    assert find(rows)["best"][0].keys() == {"ulcer", "blood"}


def test_a_lasting_change_of_class_splits_an_event_and_a_flicker_is_only_listed(rows_of):
    rows = rows_of(99, (10, 59, "ulcer", 0.99), (60, 80, "polyp", 0.9))
    rows.loc[30, ["finding", "p_ulcer", "p_erosion"]] = "erosion", 0.4, 0.6
    assert listed(rows) == [[10, 59, "ulcer"], [60, 80, "polyp"]]
    assert find(rows)["best"][0]["erosion"] == 30


def test_a_detector_with_no_classes_gives_anomalies_and_the_segmenter_blood(rows_of):
    rows = rows_of(99, (10, 19, "ulcer", 0.9)).filter(regex="^(?!p_)").assign(finding="")
    rows.loc[50:52, "bleeding_fraction"] = 0.3
    assert listed(rows) == [[50, 52, "blood"], [10, 19, "anomaly"]]


def test_a_new_scene_splits_an_event_and_a_glance_away_does_not(rows_of):
    rows = rows_of(60, (10, 49, "ulcer", 0.999))
    rows.loc[[15, *range(30, 60)], "colour_layout"] = "b" * 48
    assert listed(rows) == [[10, 29, "ulcer"], [30, 49, "ulcer"]]


def test_a_jump_in_the_names_or_the_times_splits_an_event(rows_of):
    rows, late = rows_of(20, (0, 19, "ulcer", 0.999)), np.arange(20) > 7
    named = rows.assign(frame=[f"a1_{i}.jpg" for i in np.arange(20) + 500 * late])
    for broken in (named, rows.assign(seconds=rows["seconds"] + 60 * late)):
        assert [span[:2] for span in listed(broken)] == [[0, 7], [8, 19]]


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
def test_stretches(rows_of, names, expected):
    rows = rows_of(len(expected)).assign(frame=names.split(), seconds=np.nan)
    assert scenes.locate(rows)["stretch"].tolist() == expected


def test_events_follow_the_threshold_and_not_usable(rows_of):
    rows = rows_of(90, (10, 19, "ulcer", 0.3), (50, 50, "ulcer", 0.0101), (80, 89, "blood", 0.99))
    rows.loc[80:, "usable"] = 0
    assert listed(rows, threshold=0.01) == [[80, 89, "blood"], [10, 19, "ulcer"]]


def test_two_faint_frames_open_an_event_and_a_lone_one_must_be_sure(rows_of):
    rows = rows_of(90, (10, 11, "ulcer", 0.51), (30, 30, "ulcer", 0.72), (50, 50, "ulcer", 0.74))
    assert listed(rows) == [[50, 50, "ulcer"], [10, 11, "ulcer"]]


def test_smoothing_finds_the_best_of_all_paths():
    rng = np.random.default_rng(0)
    for _ in range(20):
        likelihoods, costs = rng.normal(size=(5, 3)), rng.choice([0, 0.7, 3], 5)
        paths = np.array(list(product(range(3), repeat=5)))
        worth = likelihoods[np.arange(5), paths].sum(1) - (np.diff(paths) != 0) @ costs[1:]
        assert events.smooth(likelihoods, costs).tolist() == paths[worth.argmax()].tolist()


def test_the_gallery_has_every_key_frame_and_no_two_alike(rows_of):
    rows = rows_of(600, (0, 399, "blood", 0.999), (450, 459, "erosion", 0.99))
    letters = np.random.default_rng(0).choice(list("gh"), (600, 48))
    rows["colour_layout"] = ["".join(word) for word in letters]
    rows.loc[[500, 550], ["anomaly_score", "colour_layout"]] = 0.4, "c" * 48
    rows.loc[590, ["anomaly_score", "usable"]] = 0.45, 0
    chosen = list(gallery.choose(scenes.locate(rows), find(rows)))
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


def test_a_stall_does_not_join_sightings_that_are_far_apart(rows_of):
    rows = rows_of(400, (10, 13, "ulcer", 0.999), (300, 303, "ulcer", 0.99))
    assert len(listed(rows.assign(colour_layout="h" * 48))) == 2


def test_the_player_takes_no_context_from_beyond_a_gap(rows_of):
    rows = rows_of(30, (10, 12, "ulcer", 0.999))
    rows["frame"] = [f"{i + 500 * (i > 8) + 500 * (i > 12)}.jpg" for i in range(30)]
    assert gallery.clips(scenes.locate(rows), find(rows), {}) == {1: [9, 10, 11, 12]}


def test_a_slow_drift_a_gap_and_an_unread_frame_are_no_repeats(rows_of):
    words = ["i" * 5 * n + "h" * (48 - 5 * n) for n in (0, 1, 2, 3, 4, 4, 4, 4, 4)]
    rows = rows_of(9).assign(colour_layout=words)
    rows.loc[5:6, "colour_layout"], rows.loc[8, "frame"] = "", "000900.png"
    found = scenes.locate(rows)
    assert found.index[found["repeat"]].tolist() == [1, 2, 4]
    assert found["change"].dropna().to_dict() == dict.fromkeys([1, 2, 3, 4], 5 / change.UNRELATED)


def test_ticks_stand_at_their_frames(rows_of):
    assert timeline.ticks(rows_of(1000), 1000)[:2] == [(0.0005, "0:00:00"), (0.3005, "0:01:00")]
    files = rows_of(8).assign(seconds=np.nan, frame=[f"a_{70 + i}.jpg" for i in range(8)])
    assert timeline.ticks(files, 8)[:2] == [(0.0625, "70"), (0.3125, "72")]
    assert [timeline.clock(time) for time in (3599.9996, 1.001)] == ["0:59:59.999", "0:00:01.001"]


def unrelated(count):
    return ["".join(word) for word in np.random.default_rng(0).choice(list("efghij"), (count, 48))]


def test_unrelated_stills_are_not_one_bleed(rows_of):
    rows = rows_of(100, (10, 39, "blood", 0.99)).assign(colour_layout=unrelated(100))
    assert [span[:2] for span in listed(rows)] == [[i, i] for i in range(10, 40)]


def test_unrelated_scenes_are_not_one_bleed_where_everything_alarms(rows_of):
    rows = rows_of(100, (0, 99, "blood", 0.99)).assign(colour_layout=np.repeat(unrelated(5), 20))
    rows["bleeding_fraction"] = 0.6
    assert [span[:2] for span in listed(rows)] == [[i, i + 19] for i in range(0, 100, 20)]


@pytest.mark.parametrize("timed", [True, False])
@pytest.mark.parametrize("repeats", [[6], [15], [7, 8], [5, 5, 5, 15]])
def test_copies_of_frames_change_no_event(rows_of, repeats, timed):
    marks = [(10, 12, "blood"), (38, 40, "blood"), (67, 68, "blood"), (80, 81, "ulcer")]
    marks += [(87, 88, "ulcer"), (95, 96, "ulcer")]
    rows = rows_of(99, *((*mark, 0.99) for mark in marks))
    counts = np.resize(repeats if timed else repeats[:2], len(rows))
    export = rows.loc[rows.index.repeat(counts)]
    export = export.assign(copy=export.index.duplicated().astype(int)).reset_index(drop=True)
    export["frame"] = [f"{i:06d}.png" for i in export.index]
    export["seconds"] = export.index / 30 if timed else np.nan
    assert listed(export) == listed(rows) and len(listed(rows)) == 4
    assert scenes.locate(export)["held"].tolist() == counts.tolist()


def test_a_view_that_stands_still_for_long_still_takes_its_time(rows_of):
    rows = rows_of(900, (0, 29, "blood", 0.99), (870, 899, "blood", 0.99))
    rows = rows.assign(seconds=rows.index / 30, copy=1 - rows.index.isin([0, 30, 870]))
    assert listed(rows) == [[0, 4, "blood"], [145, 149, "blood"]]


def test_a_threshold_near_1_still_opens_events(rows_of):
    rows = rows_of(99, (10, 19, "ulcer", 1 - 1e-12), (50, 50, "ulcer", 1 - 9e-10))
    assert listed(rows, threshold=1 - 1e-9) == [[10, 19, "ulcer"]]


def test_a_folder_with_a_few_views_of_many_copies_keeps_its_frames(rows_of):
    rows = rows_of(60, (5, 9, "blood", 0.99), (50, 54, "blood", 0.99))
    rows = rows.assign(seconds=np.nan, copy=1 - rows.index.isin([0, 5, 10, 50, 55]))
    assert listed(rows) == [[5, 9, "blood"], [50, 54, "blood"]]
