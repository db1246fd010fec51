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
from capsulelib.data import depth_benchmark, phantom
from capsulelib.data.files import write_whole
from capsulelib.data.images import png
from capsulelib.engine.blob import ONE
from capsulelib.errors import CapsuleError
from capsulelib.models import registry
from capsulelib.models.nca.config import NEVER

MODELS = {
    "bleeding": registry.MODELS["multiscale"],
    "depth": registry.MODELS["multiscale-depth"],
    "bleeding, eNCApsulate's design": registry.MODELS["encapsulate"],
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
    categories = ["blood", "blood", "healthy", *depth_benchmark.listed()["category"].unique()[1:]]
    frames = [phantom.render(i + 1, 0, 128, c).image for i, c in enumerate(categories)]
    data = {
        "engine": _text(webassembly()),
        "models": {name: _described(name, engine.load(path)) for name, path in MODELS.items()},
        "patience": [NEVER.min_steps, NEVER.cooldown],
        "frames": [
            [name, _text(png(frame))] for name, frame in zip(categories, frames, strict=True)
        ],
    }
    html, *scripts = (
        files(__name__).joinpath(name).read_text("utf-8")
        for name in ("live.html", "decode.js", "surround.js", "view.js", "live.js")
    )
    return html.replace("$script", "\n".join(scripts)).replace("$data", json.dumps(data))


def _described(name: str, model: engine.Model) -> dict[str, object]:
    """The blob, and which of the two ways to stop early can shorten its run."""
    steps = [level.steps for level in model.levels]
    return {
        "blob": _text(model.blob),
        "scale": model.logit_scale / ONE,
        "steps": sum(steps),
        "stops": max(steps) > NEVER.earliest,
        "exits": len(steps) > 1 and name != "depth",
    }


def setup(sphinx: Any) -> dict[str, bool]:
    def write(sphinx: Any) -> None:
        if sphinx.builder.format == "html":
            write_whole(Path(sphinx.outdir) / "live" / "index.html", page().encode())

    sphinx.connect("builder-inited", write)
    return {"parallel_read_safe": True}


def _text(content: bytes) -> str:
    return base64.b64encode(content).decode()
