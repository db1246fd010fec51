"""The stored counts are those of today's weights and engine, and within the budget."""

import json

import pytest
from capsulelib.device.shipped import PATHS
from PIL import Image

from capsulelib import engine
from capsulelib.device import counts
from capsulelib.device.emulate import KERNELS, emulate
from capsulelib.experiment import results
from capsulelib.models.nca import weights

STALE = f"the stored counts are stale: run `{counts.COMMAND}`"


@pytest.fixture(scope="module")
def stored():
    return results.shipped("device/counts")


@pytest.mark.parametrize("name", counts.WEIGHTS)
def test_they_are_of_the_shipped_weights(stored, name):
    model = engine.load(counts.WEIGHTS[name])
    assert stored.record["blobs"][name] == model.fingerprint, STALE


def test_the_default_segmenter_has_the_shape_that_was_counted():
    counted, default = map(weights.load, (counts.WEIGHTS["multiscale"], PATHS["bleeding"]))
    assert default.config == counted.config


@pytest.mark.parametrize("kernels", KERNELS)
def test_they_are_of_this_engine(xtensa, stored, kernels):
    model = engine.load(counts.WEIGHTS["multiscale"])
    run = emulate(model, counts.common_frame(model.size), kernels)
    row = stored.table.set_index(["configuration", "kernels", "frame"]).sort_index()
    row = row.loc[[("multiscale", kernels, "common")]].iloc[0]
    slack = 0 if stored.record["compiler"] == counts.compiler() else 0.2
    assert run.instructions == pytest.approx(row["instructions"], rel=slack), STALE
    assert run.ram_bytes == pytest.approx(row["ram_bytes"], rel=slack), STALE


@pytest.mark.parametrize(
    ("group", "instructions", "kibibytes"),
    [
        ("bleeding", 8e6, 200),
        ("bleeding and depth", 16e6, 230),
        ("all three", 24e6, 230),
        ("joint", 8e6, 160),
    ],
)
def test_the_worst_frame_is_within_the_budget(stored, group, instructions, kibibytes):
    worst = counts.totals(stored.table).loc[group]
    assert worst["instructions"] <= instructions and worst["ram_bytes"] <= kibibytes * 1024


def test_the_command_counts_all_three_alike(xtensa, capsule, stored, tmp_path, capsys):
    Image.fromarray(counts.common_frame(64)).save(tmp_path / "a.png")
    options = "--json", "--weights", "bleeding", "depth", "triage"
    assert capsule("firmware", "emulate", tmp_path / "a.png", *options) == 0
    printed, worst = (
        json.loads(capsys.readouterr().out),
        counts.totals(stored.table).loc["all three"],
    )
    slack = 0.02 if stored.record["compiler"] == counts.compiler() else 0.2
    for cost in ("instructions", "ram_bytes"):
        assert printed[cost] == pytest.approx(worst[cost], rel=slack), STALE
