import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from capsulelib.data.splits import assign_folds, overlap
from capsulelib.errors import CapsuleError


def table(sizes):
    rows = [(f"s{i}", i % 2 == 0) for i, size in enumerate(sizes) for _ in range(size)]
    return pd.DataFrame(rows, columns=["source", "bleeding"], index=[7] * len(rows))


@given(st.lists(st.integers(2, 30), min_size=5, max_size=14), st.integers(0, 99))
def test_enough_sources_stay_whole(sizes, seed):
    split = assign_folds(table(sizes), seed)
    assert split[["source", "bleeding"]].equals(table(sizes))
    assert overlap(split, "fold", "source").empty
    assert set(split["fold"]) == set(range(5))
    assert abs(split["test"].sum() - len(split) / 5) < 1
    assert all(split["bleeding"][(split["fold"] != k) & ~split["test"]].any() for k in range(5))


def test_one_source_gets_the_papers_counts():
    split = assign_folds(table([303]), seed=0)
    assert split["test"].sum() == 61
    assert set(split[~split["test"]]["fold"].value_counts()) == {48, 49}
    assert split.equals(assign_folds(table([303]), 0))
    assert not split.equals(assign_folds(table([303]), 1))
    assert split.equals(assign_folds(split, 1))


def test_too_few_frames():
    with pytest.raises(CapsuleError, match="there are 9"):
        assign_folds(table([9]))


def test_overlap_counts_shared_groups():
    frames = pd.DataFrame({"video": list("aaabbc"), "part": [0, 0, 1, 1, 1, 0]})
    assert overlap(frames, "part", "video").to_dict("index") == {"a": {0: 2, 1: 1}}
