"""Find and call Debian's Xtensa compiler and QEMU."""

import re
import shutil
import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path

from capsulelib.engine.sources import firmware_dir
from capsulelib.errors import CapsuleError

COMPILER, QEMU, HOST_COMPILER = "xtensa-lx106-elf-gcc", "qemu-xtensa", "cc"
PACKAGES = {
    COMPILER: "gcc-xtensa-lx106 binutils-xtensa-lx106",
    QEMU: "qemu-user",
    HOST_COMPILER: "gcc libc6-dev",
}
# The lx106's instructions are a subset of the S3's. Nothing is linked in, not even libgcc.
FLAGS = ("-std=c11", "-O2", "-Wall", "-Wextra", "-ffreestanding", "-nostdlib", "-static")


def missing(*tools: str) -> list[str]:
    """Which of the tools, by default all three, are not on PATH."""
    return [tool for tool in tools or PACKAGES if not shutil.which(tool)]


def require(*tools: str) -> None:
    if absent := missing(*tools):
        packages = " ".join(PACKAGES[tool] for tool in absent)
        raise CapsuleError(
            f"Not found: {', '.join(absent)}. On Debian or Ubuntu: sudo apt-get install {packages}"
        )


def call(command: Sequence[str | Path], stdin: bytes = b"") -> subprocess.CompletedProcess[bytes]:
    """Run one of the tools to its end. A failure is an error that holds what the tool said."""
    require(str(command[0]))
    done = subprocess.run(command, input=stdin, capture_output=True)
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip()
        raise CapsuleError(f"{command[0]} failed with status {done.returncode}:\n{said}")
    return done


def cross_compile(
    sources: Iterable[Path], linker_script: Path, output: Path, flags: Iterable[str] = ()
) -> Path:
    """Compile and link an ELF file. Every source's folder, and the engine's, is searched."""
    files = [path.absolute() for path in sources]  # so that no name is taken for an option
    folders = dict.fromkeys([*(path.parent for path in files), firmware_dir() / "core"])
    includes = [f"-I{folder}" for folder in folders]
    script, output = linker_script.absolute(), output.absolute()
    call([COMPILER, *FLAGS, *flags, *includes, "-T", script, *files, "-o", output])
    return output


def compile_for_qemu(sources: Iterable[Path], output: Path, flags: Iterable[str] = ()) -> Path:
    """Link a `main` with the start-up code, the system calls and the model of PIE."""
    board = firmware_dir() / "boards" / "emulator"
    runtime = [board / "start.S", board / "pie_model.c"]
    return cross_compile([*runtime, *sources], board / "link.ld", output, flags)


def compile_counter(output: Path) -> Path:
    """Build the plugin that counts instructions, for the QEMU that is installed."""
    major = re.search(rb"version (\d+)", call([QEMU, "--version"]).stdout)
    version = 2 if major and int(major[1]) >= 9 else 1  # QEMU 9 dropped plugins of version 1
    source = firmware_dir() / "boards" / "emulator" / "count.c"
    options = ["-O2", "-shared", "-fPIC", f"-DPLUGIN_VERSION={version}"]
    call([HOST_COMPILER, *options, source, "-o", output.absolute()])
    return output.absolute()


def qemu_command(program: Path, plugin: Path | None = None) -> list[str]:
    require(QEMU)
    counting = ["-plugin", "file=" + str(plugin).replace(",", ",,")] if plugin else []
    return [QEMU, "-cpu", "lx106", "-xtensa-abi-call0", *counting, str(program.absolute())]
