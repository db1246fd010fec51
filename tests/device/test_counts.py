"""The stored counts are those of today's weights and engine, and within the budget."""

import pytest

from capsulelib import engine, results
from capsulelib.device import counts
from capsulelib.device.emulate import KERNELS, emulate

STALE = f"the stored counts are stale: run `{counts.COMMAND}`"


@pytest.fixture(scope="module")
def stored():
    return results.load(counts.STORED)


@pytest.mark.parametrize("name", counts.WEIGHTS)
def test_they_are_of_the_shipped_weights(stored, name):
    model = engine.load(counts.WEIGHTS[name])
    assert stored.record["blobs"][name] == counts.fingerprint(model), STALE


@pytest.mark.parametrize("kernels", KERNELS)
def test_they_are_of_this_engine(xtensa, stored, kernels):
    model = engine.load(counts.WEIGHTS["capsule"])
    run = emulate(model, counts.common_frame(model.size), kernels)
    row = stored.table.set_index(["configuration", "kernels", "frame"]).sort_index()
    row = row.loc[[("capsule", kernels, "common")]].iloc[0]
    slack = 0 if stored.record["compiler"] == counts.compiler() else 0.2
    assert run.instructions == pytest.approx(row["instructions"], rel=slack), STALE
    assert run.ram_bytes == pytest.approx(row["ram_bytes"], rel=slack), STALE


def test_the_worst_frame_is_within_the_budget(stored):
    worst = stored.table.query("configuration == 'capsule' and kernels == 'pie'")
    assert worst["instructions"].max() <= 8_000_000
    assert worst["ram_bytes"].max() <= 200 * 1024
