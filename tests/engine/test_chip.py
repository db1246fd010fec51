"""The cross-compiled engine under QEMU. Nothing here runs on a board."""

import os
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from capsulelib import engine
from capsulelib.device import counter, toolchain
from capsulelib.device.emulate import KERNELS, emulate
from capsulelib.engine import reference
from capsulelib.engine.native import chip_sources
from capsulelib.errors import CapsuleError
from capsulelib.models.nca.config import Stop

needs_tools = pytest.mark.skipif(bool(toolchain.missing()), reason="no Xtensa compiler or QEMU")


@needs_tools
@pytest.mark.parametrize("seed", range(24))
def test_random_models(random_case, seed):
    model, frames, seed, stop = random_case(seed)
    expected = reference.run(model, frames[:1], seed, stop)
    for kernels in KERNELS:
        found = emulate(model, frames[0], kernels, seed, stop)
        assert_array_equal(found.logits, expected.logits[0], kernels)
        assert (found.steps, found.updates) == (expected.steps[0], expected.updates[0])


@needs_tools
def test_the_shipped_model_is_exact(default_model, phantom_frames):
    saturated = np.full_like(phantom_frames[0], [255, 0, 255])
    for frame, task in ((phantom_frames[0], "bleeding"), (saturated, "depth")):
        model = default_model.as_task(task)
        assert_array_equal(
            emulate(model, frame).logits, reference.run(model, frame[None]).logits[0]
        )


@needs_tools
def test_the_random_models_take_every_path_of_the_vector_kernels(random_case):
    levels = [level for seed in range(24) for level in random_case(seed)[0].levels]
    assert {(len(v.zero), v.dither_bits > 0) for v in levels} >= {
        (stride, dithered) for stride in (16, 32, 48) for dithered in (False, True)
    }
    assert {len(v.hidden.bias) for v in levels} >= {16, 256}


@needs_tools
def test_a_coarse_answer_is_enlarged_exactly(default_model, phantom_frames):
    """Squares of 8 and of 4 pixels, in rows of whole vectors."""
    frame, hasty = phantom_frames[0], Stop(healthy_below=1000)
    for model in (default_model, replace(default_model, healthy_below=None)):
        expected = reference.run(model, [frame], stop=hasty).logits[0]
        assert len(np.unique(expected)) > 4
        assert_array_equal(emulate(model, frame, stop=hasty).logits, expected)
        assert_array_equal(engine.run(model, [frame], stop=hasty).logits[0], expected)


def assemble(folder, body):
    """A program that writes `pie_unseen`, with two marks around `body`."""
    source = folder / "main.S"
    mark = "movi a2, 120\n syscall\n"
    source.write_text(
        '#include "pie_macros.h"\n .text\n .literal_position\n .align 4\n .global main\n main:\n'
        f"{mark}{body}\n{mark} movi a2, 13\n movi a6, 1\n movi a3, pie_unseen\n movi a4, 4\n"
        "syscall\n movi a2, 0\n ret\n"
    )
    kernels = f"-I{engine.firmware_dir() / 'kernels'}"
    return toolchain.compile_for_qemu([source], folder / "main.elf", [kernels])


@needs_tools
def test_the_macros_give_the_bytes_of_an_s3_assembler(tmp_path):
    lines = Path(__file__).with_name("pie_encodings.txt").read_text().splitlines()
    rows = [line.split(maxsplit=1) for line in lines if not line.startswith("#")]
    codes, instructions = zip(*rows, strict=True)
    program = assemble(tmp_path, "\n".join(instructions))
    assert bytes.fromhex("".join(codes)) in program.read_bytes()


@needs_tools
@pytest.mark.parametrize("count", [counter.run, counter.from_log])
def test_each_instruction_is_counted_once(tmp_path, count):
    loop = """movi a7, 10
        1: ee.zero.q q0
        ee.zero.q q1
        mov a8, sp
        addi a8, a8, -32
        ee.vsmulas.s8.qacc.ld.incp q0, a8, q0, q1, 3
        ee.vmax.s8 q2, q0, q1
        ee.zero.q q0
        addi a7, a7, -1
        bnez a7, 1b"""
    unseen, counted = count(assemble(tmp_path, loop))
    assert counted + int.from_bytes(unseen, "little") == 1 + 10 * 9 + 2  # and the second mark's two


@needs_tools
def test_a_qemu_without_plugins_gives_the_same_count(random_case, tmp_path, monkeypatch):
    """Debian 13's does not list the option, and refuses it."""
    cases = map(random_case, range(24))
    model, frames, *_ = min(cases, key=lambda case: len(case[0].blob) * case[0].size ** 2)
    expected = [emulate(model, frames[0], kernels) for kernels in KERNELS]
    real = shutil.which(toolchain.QEMU)
    (tmp_path / toolchain.QEMU).write_text(
        f'#!/bin/sh\ncase "$*" in -help) exit 0;; *-plugin*) exit 1;; esac\nexec "{real}" "$@"'
    )
    (tmp_path / toolchain.QEMU).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    for kernels, wanted in zip(KERNELS, expected, strict=True):
        found = emulate(model, frames[0], kernels)
        assert (found.instructions, found.ram) == (wanted.instructions, wanted.ram)
        assert_array_equal(found.output, wanted.output)


@needs_tools
@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("addi a8, sp, -20\n ee.vld.128.ip q0, a8, 0", "misaligned"),
        ("ill", "unknown instruction"),
        (
            "addi a8, sp, -16\n movi a7, 127\n s8i a7, a8, 0\n ee.vldbc.8 q0, a8\n"
            ".rept 33\n ee.vmulas.s8.qacc q0, q0\n .endr",
            "20 bits",
        ),
    ],
)
def test_the_model_of_pie_stops_where_the_chip_would_go_wrong(tmp_path, body, message):
    with pytest.raises(CapsuleError, match=message):
        toolchain.call(toolchain.qemu_command(assemble(tmp_path, body)))


@needs_tools
def test_the_engine_is_freestanding(tmp_path):
    """On this target, float, division, the heap and libc would each be an undefined symbol."""
    whole, core = tmp_path / "engine.o", engine.firmware_dir() / "core"
    flags = [*toolchain.FLAGS, "-Werror", "-r", f"-I{core}"]
    toolchain.call([toolchain.COMPILER, *flags, *chip_sources(), "-o", whole])
    table = subprocess.check_output(["xtensa-lx106-elf-nm", whole], text=True)
    assert {line.split()[-2] for line in table.splitlines()} <= set("tTrR")  # and no variables


def test_missing_tools_name_their_packages(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(CapsuleError, match="install gcc-xtensa-lx106 .*qemu-user"):
        toolchain.require()
