"""The NEON kernels, cross-compiled and run under QEMU."""

import pytest
from capsulelib.benchmarks import arm
from numpy.testing import assert_array_equal

from capsulelib import engine
from capsulelib.device import toolchain
from capsulelib.engine import reference
from capsulelib.errors import CapsuleError

pytestmark = pytest.mark.skipif(
    bool(toolchain.missing(arm.COMPILER, arm.QEMU)),
    reason="no Arm compiler or QEMU",
)


@pytest.mark.parametrize("seed", range(12))
def test_random_models(random_case, seed):
    model, frames, seed, stop = random_case(seed)
    expected = reference.run(model, frames[:1], seed, stop).logits[0]
    assert_array_equal(arm.emulate(model, frames[0], "neon", seed, stop)[0], expected)


def test_the_shipped_model_is_exact_and_takes_fewer_instructions(default_model, phantom_frames):
    portable, neon = (arm.emulate(default_model, phantom_frames[0], k) for k in arm.KERNELS)
    for logits, _ in (portable, neon):
        assert_array_equal(logits, engine.run(default_model, phantom_frames[:1]).logits[0])
    assert 0 < 2.5 * neon[1] < portable[1]


def test_a_processor_with_no_dot_product_gets_the_portable_kernels(random_case, monkeypatch):
    older = arm.ARM._replace(qemu=(arm.QEMU, "-cpu", "cortex-a72"))
    monkeypatch.setattr(arm, "ARM", older)
    model, frames, *_ = random_case(0)
    expected = engine.run(model, frames).logits[0]
    assert_array_equal(arm.emulate(model, frames[0], "portable")[0], expected)
    with pytest.raises(CapsuleError, match="status 1"):  # its own refusal, and not SIGILL
        arm.emulate(model, frames[0], "neon")
