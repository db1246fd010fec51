"""From a generated project to what is written to the chip."""

import json
import os
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

from esptool import cmds

from capsulelib.device import project, toolchain
from capsulelib.device.quiet import quiet_esptool
from capsulelib.errors import CapsuleError

BARE_METAL, ESP_IDF = "bare metal", "ESP-IDF"


class Image(NamedTuple):
    kind: str  # BARE_METAL or ESP_IDF
    files: dict[int, Path]  # by their offsets in flash

    def parts(self) -> dict[int, bytes]:
        return {offset: path.read_bytes() for offset, path in self.files.items()}


def build(folder: str | Path, bare_metal: bool = False) -> Image:
    """With ESP-IDF if idf.py is on PATH, else with Debian's compiler and no camera or display."""
    root = Path(folder).absolute()
    project.read(root)
    idf = None if bare_metal else shutil.which("idf.py")
    return _with_idf(root, idf) if idf else _bare_metal(root)


def _with_idf(root: Path, idf: str) -> Image:
    # idf.py needs its own Python, and the first on PATH may be ours.
    environment = os.environ.get("IDF_PYTHON_ENV_PATH")
    python = environment and shutil.which("python", path=Path(environment) / "bin")
    command = [python, idf] if python else [idf]
    if status := subprocess.run([*command, "build"], cwd=root).returncode:
        raise CapsuleError(f"idf.py failed with status {status}. --bare-metal does without it.")
    plan = json.loads((root / "build" / "flasher_args.json").read_bytes())["flash_files"]
    return Image(ESP_IDF, {int(offset, 0): root / "build" / name for offset, name in plan.items()})


def _bare_metal(root: Path) -> Image:
    board, out = root / "bare-metal", root / "build-bare-metal"
    toolchain.require(toolchain.COMPILER)
    out.mkdir(exist_ok=True)
    sources = [board / "start.S", board / "board.c", *project.portable_sources(root)]
    elf = toolchain.cross_compile(sources, board / "link.ld", out / "capsule.elf")
    with quiet_esptool():
        # The ROM reads two bits at a time, on any flash chip.
        cmds.elf2image(elf.read_bytes(), "esp32s3", str(out / "capsule.bin"), flash_mode="dio")
    return Image(BARE_METAL, {0: out / "capsule.bin"})
