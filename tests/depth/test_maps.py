import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from capsulelib.tasks.depth import losses, maps, metrics, scenes

DEPTH = np.linspace(5, 60, 400)
NO_BLOOD = np.zeros(400, bool)


@given(st.floats(0.01, 100), st.floats(-5, 5))
def test_scale_and_shift_of_a_disparity_cost_nothing(scale, shift):
    found = metrics.compare(scale / DEPTH + shift, DEPTH, NO_BLOOD)
    assert [found[k] for k in ("absrel", "delta1", "spearman")] == pytest.approx(
        [0, 1, 1], abs=1e-6
    )


def test_depth_in_place_of_disparity_is_found_out():
    assert metrics.compare(DEPTH, DEPTH, NO_BLOOD)["spearman"] == pytest.approx(-1)
    assert maps.depth(np.array([4.0, 4, 2, 1, 0])).tolist() == [1, 1, 2, 4, maps.FARTHEST]


def test_a_hole_is_counted_only_on_the_blood():
    blood = (DEPTH > 8) & (DEPTH < 10)
    assert metrics.compare(1 / DEPTH, DEPTH, blood)["holes"] == 0
    assert metrics.compare(np.where(blood, 0.01, 1 / DEPTH), DEPTH, blood)["holes"] == 1


def test_the_funnel_is_the_depth_of_the_middle_over_that_of_the_corners():
    middle = maps.centre_is_farther(np.zeros((64, 64))) < 0.5
    for near, expected in ((1.0, 1), (0.5, 2), (2.0, 0.5)):
        assert metrics.funnel(np.where(middle, near, 1.0)) == pytest.approx(expected)


@given(st.floats(0, 1000), st.booleans())
def test_the_filter_rejects_a_constant_map_with_or_without_a_border(level, round_view):
    y, x = np.ogrid[-1:1:64j, -1:1:64j]
    flat = np.where(round_view & (np.hypot(x, y) > 1), np.nan, level)
    assert maps.roughness(flat) == 0


def test_the_filter_counts_both_axes_and_any_size():
    for side in (64, 200):
        waves = 2 + np.sin(np.linspace(0, 4 * np.pi, side)) * np.ones((side, 1))
        assert maps.roughness(waves) == pytest.approx(8 / 3, rel=0.02)
        assert maps.roughness(waves.T) == pytest.approx(maps.roughness(waves))


@pytest.mark.parametrize("loss", [losses.as_printed, losses.relative])
def test_a_loss_is_zero_for_the_truth_alone(loss):
    true = torch.linspace(0.1, 1, 32).expand(2, 32, 32)
    assert loss(true, true) == pytest.approx(0, abs=1e-4) and loss(true.mT, true) > 0.1


def two_walls():
    """Both are red enough not to be taken for a border."""
    disparity = np.where(np.arange(96) < 30, 1.0, 0.2) * np.ones((96, 1))
    return (200 * disparity[..., None] * [1, 0.5, 0.2]).astype(np.uint8), disparity


def test_a_map_of_any_size_loses_the_bars_that_its_frame_loses():
    image, disparity = two_walls()
    barred = np.pad(image, ((0, 0), (48, 0), (0, 0)))
    half = np.pad(disparity, ((0, 0), (48, 0)), "edge")[::2, ::2]
    found, expected = scenes.pack(barred, half, 96), scenes.pack(image, disparity, 96)
    assert np.abs(found - expected).mean((1, 2)).max() < 0.01


def test_randomising_keeps_each_map_with_its_frame():
    image, disparity = two_walls()
    torch.manual_seed(0)
    packed = torch.from_numpy(scenes.pack(image, disparity, 96)).expand(16, -1, -1, -1)
    for frame, true in zip(*scenes.randomise(packed, 64, 0.5), strict=True):
        lit = true > 0
        if true[lit].std() > 0.1:
            assert np.corrcoef(frame[..., 0][lit], true[lit])[0, 1] > 0.8
