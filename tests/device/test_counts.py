"""The stored counts are those of today's weights and engine, and within the budget."""

from itertools import accumulate

import pytest
from capsulelib.benchmarks import counts

from capsulelib import engine
from capsulelib.device.emulate import KERNELS, emulate
from capsulelib.experiment import results
from capsulelib.models.nca import probe

STALE = f"the stored counts are stale: run `{counts.COMMAND}`"


@pytest.fixture(scope="module")
def stored():
    return results.shipped("device/counts")


@pytest.mark.parametrize("name", counts.MODELS)
def test_they_are_of_the_shipped_weights(stored, name):
    assert stored.record["blobs"][name] == engine.load(name).fingerprint, STALE


@pytest.mark.parametrize("kernels", KERNELS)
def test_they_are_of_this_engine(xtensa, stored, kernels):
    run = emulate(engine.load("joint"), probe.frames(64)[0], kernels)
    rows = stored.table.query("configuration == 'joint' and frame == 'common'")
    row = rows.set_index("kernels").loc[kernels]
    slack = 0 if stored.record["compiler"] == counts.compiler() else 0.2
    assert run.instructions == pytest.approx(row["instructions"], rel=slack), STALE
    assert run.ram_bytes == pytest.approx(row["ram_bytes"], rel=slack), STALE


def test_joint_is_counted_wherever_a_run_may_end(stored):
    rows = stored.table.query("configuration == 'joint' and kernels == 'pie'")
    costs = rows.groupby("steps")["instructions"].max()
    _, *ends = accumulate(level.steps for level in engine.load("joint").levels)
    assert list(costs.index) == ends
    assert costs.is_monotonic_increasing


@pytest.mark.parametrize(
    ("names", "instructions", "kibibytes"),
    [
        (["joint"], 8e6, 160),
        (["multiscale"], 8e6, 200),
        (["multiscale", "multiscale-depth"], 16e6, 230),
    ],
)
def test_the_worst_frame_is_within_the_budget(stored, names, instructions, kibibytes):
    worst = stored.table.query("kernels == 'pie'").groupby("configuration").max().loc[names]
    shared = (worst["ram_bytes"] - worst["blob_bytes"]).max()  # they run in turn, in one arena
    assert worst["instructions"].sum() <= instructions
    assert shared + worst["blob_bytes"].sum() <= kibibytes * 1024
