"""The book's live page: one file that holds the engine, as WebAssembly, and the shipped models.

As a Sphinx extension, it writes live/index.html into the built book.
"""

import base64
import json
import subprocess
import sys
import tempfile
from importlib.resources import files
from pathlib import Path
from typing import Any

from capsulelib import engine
from capsulelib.data import depth_benchmark, phantom, view
from capsulelib.data.files import write_whole
from capsulelib.data.images import png
from capsulelib.device import counts
from capsulelib.device import shipped as on_chip
from capsulelib.errors import CapsuleError

MODELS = {
    "bleeding": on_chip.PATHS["bleeding"],
    "depth": on_chip.PATHS["depth"],
    "bleeding, the paper's design": counts.WEIGHTS["paper"],
}


def webassembly() -> bytes:
    """Compiled by Zig's clang, which pip installs."""
    root = engine.firmware_dir()
    sources = [
        root / "boards/web/main.c",
        root / "kernels/portable.c",
        *sorted(root.glob("core/*.c")),
    ]
    options = ["--target=wasm32-freestanding", "-O2", "-s", "-nostdlib", "-Wl,--no-entry"]
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder) / "engine.wasm"
        command = [sys.executable, "-m", "ziglang", "cc", *options, f"-I{root / 'core'}"]
        done = subprocess.run([*command, *sources, "-o", out], capture_output=True, text=True)
        if done.returncode:
            raise CapsuleError(f"The live page's engine does not compile: {done.stderr}")
        return out.read_bytes()


def page() -> str:
    models = {name: engine.load(path) for name, path in MODELS.items()}
    categories = ["blood", "blood", "healthy", *depth_benchmark.listed()["category"].unique()[1:]]
    frames = [view.shrink(phantom.render(i + 1, 0, 128, c).image) for i, c in enumerate(categories)]
    data = {
        "engine": _text(webassembly()),
        "models": {
            name: {"blob": _text(m.blob), "levels": len(m.levels)} for name, m in models.items()
        },
        "frames": [
            [name, _text(png(frame))] for name, frame in zip(categories, frames, strict=True)
        ],
    }
    html, script = (
        files(__name__).joinpath(f"live.{x}").read_text("utf-8") for x in ("html", "js")
    )
    return html.replace("$script", script).replace("$data", json.dumps(data))


def setup(sphinx: Any) -> dict[str, bool]:
    def write(sphinx: Any) -> None:
        if sphinx.builder.format == "html":
            write_whole(Path(sphinx.outdir) / "live" / "index.html", page().encode())

    sphinx.connect("builder-inited", write)
    return {"parallel_read_safe": True}


def _text(content: bytes) -> str:
    return base64.b64encode(content).decode()
