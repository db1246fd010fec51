"""A project's firmware under qemu-xtensa, behind a pseudo-terminal that stands for its USB."""

import os
import subprocess
import tty
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from capsulelib.device import project, toolchain
from capsulelib.engine.native import firmware_dir


def build_virtual(
    folder: str | Path, extra: Iterable[Path] = (), flags: Iterable[str] = ()
) -> Path:
    """Compile the project's application and engine for QEMU, with the board layer in boards/pty."""
    board = firmware_dir() / "boards" / "pty" / "board.c"
    sources = [board, *project.portable_sources(Path(folder)), *extra]
    toolchain.require(toolchain.COMPILER, toolchain.QEMU)
    out = Path(folder) / "build-emulator"
    out.mkdir(exist_ok=True)
    return toolchain.compile_for_qemu(sources, out / "capsule.elf", flags)


@contextmanager
def virtual_board(program: Path) -> Iterator[str]:
    """Boot `program`, and give the name of its port."""
    command = toolchain.qemu_command(program)
    board, host = os.openpty()
    with open(board, "rb", 0), open(host, "rb", 0):  # `host` stays open between connections
        tty.setraw(host)
        with subprocess.Popen(command, stdin=board, stdout=board) as qemu:
            try:
                yield os.ttyname(host)
            finally:
                qemu.kill()
