"""The image with no SDK: its clock, its stack and its memory."""

import re
import subprocess

import pytest
from capsulelib.benchmarks import early_stop

from capsulelib import engine
from capsulelib.device import estimate, toolchain
from capsulelib.device.build import build
from capsulelib.device.generate import (
    BARE_METAL_RAM,
    MODEL_BYTES,
    arena_bytes,
    generate,
    self_check_frame,
)

BOARD = engine.firmware_dir() / "boards" / "bare-metal"
# Plain memory stands where the registers are. The exit status is the clock that the board reports.
BOOT = """
#include "app.h"
#include "board.h"
#include "system.h"

__attribute__((section(".registers"))) volatile uint32_t registers[0xC0100 / 4] = {
    [0xC0060 / 4] = CLOCK};

void app_run(bool crashed) {
    bool rest_kept = registers[0xC0060 / 4] >> 10 == CLOCK >> 10;
    system_call(SYS_EXIT, rest_kept && !crashed ? board_mhz() : 1, 0, 0, 0);
}

void board_main(bool crashed);
int main(void) { board_main(false); }
"""


@pytest.mark.parametrize("divider", [1, 2], ids=["from RAM", "from flash"])
def test_the_core_runs_at_the_crystals_speed(xtensa, divider, tmp_path):
    (tmp_path / "boot.c").write_text(BOOT)
    lowered = (BOARD / "board.c").read_text().replace("(0x600", "(0x200")  # QEMU has only 1 GiB
    (tmp_path / "board.c").write_text(lowered)
    clock = 1 << 19 | 40 << 12 | divider - 1  # SYSTEM_SYSCLK_CONF_REG, on a crystal of 40 MHz
    flags = [f"-DCLOCK={clock}", f"-I{engine.firmware_dir() / 'app'}"]
    flags += ["-Wl,--section-start=.registers=0x20000000"]
    sources = [tmp_path / "boot.c", tmp_path / "board.c"]
    program = toolchain.compile_for_qemu(sources, tmp_path / "boot.elf", flags)
    assert subprocess.run(toolchain.qemu_command(program)).returncode == estimate.BARE_METAL_MHZ


def test_a_frame_leaves_a_quarter_of_the_stack_free(xtensa, tmp_path):
    """The rest is for the few calls that lie between the main loop and a run."""
    (kibibytes,) = re.findall(r"\. \+= (\d+)K;", (BOARD / "link.ld").read_text())
    program = early_stop.watcher(engine.load("joint"), tmp_path, sent=True)
    _, stack = early_stop.watched(program, self_check_frame(64))
    assert 1024 < stack <= 0.75 * 1024 * int(kibibytes)


def test_a_model_at_the_limit_of_generate_would_link(xtensa, models, tmp_path):
    """What the link leaves free is no less than what `generate` takes to be free."""
    name, model = models[0]
    build(generate(tmp_path, [(name, model)], bare_metal=True), bare_metal=True)
    elf = tmp_path / "build-bare-metal" / "capsule.elf"
    table = subprocess.check_output(["xtensa-lx106-elf-nm", elf], text=True)
    address = {line.split()[2]: int(line.split()[0], 16) for line in table.splitlines()}
    needed = len(model.blob) + MODEL_BYTES + arena_bytes(model) + 7 * model.size**2
    assert address["RAM_END"] - address["_stack_top"] >= BARE_METAL_RAM - needed
