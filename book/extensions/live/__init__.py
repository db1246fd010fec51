"""The book's live page: one file that holds the engine, as WebAssembly, and the shipped models.

As a Sphinx extension, it writes live/index.html into the built book.
"""

import base64
import io
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from PIL import Image

from capsulelib import engine
from capsulelib.data import phantom
from capsulelib.data.files import write_whole
from capsulelib.data.images import png
from capsulelib.engine import policy
from capsulelib.engine.blob import MAPS, ONE
from capsulelib.errors import CapsuleError
from capsulelib.models import registry
from capsulelib.models.nca.config import NEVER

MODELS = {
    "joint": "blood, anomalies and depth",
    "multiscale": "blood",
    "encapsulate": "blood, the paper's design",
    "multiscale-depth": "depth",
}
FRAMES = ("blood", "blood", "healthy", "lesion", "bubbles", "debris", "complex_folds")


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
    data = {
        "engine": _text(webassembly()),
        "models": {name: _described(name) for name in MODELS},
        "patience": [NEVER.min_steps, NEVER.cooldown],
        "topCells": policy.TOP_CELLS,
        "plainJpeg": _text(_plain_jpeg()),
        "frames": [
            [category.replace("_", " "), _text(png(phantom.render(seed, 0, 128, category).image))]
            for seed, category in enumerate(FRAMES, 1)
        ],
    }
    html, *scripts = (
        Path(__file__).with_name(name).read_text("utf-8")
        for name in ("live.html", "decode.js", "jpeg.js", "surround.js", "view.js", "live.js")
    )
    return html.replace("$script", "\n".join(scripts)).replace("$data", json.dumps(data))


def _described(name: str) -> dict[str, object]:
    """The blob, the lane of each of its maps, and the ways to stop early that can shorten a run."""
    model = engine.load(name)
    steps = [level.steps for level in model.levels]
    return {
        "title": f"{name}: {MODELS[name]}",
        "blob": _text(model.blob),
        "lanes": MAPS if model.joint else {model.task: 0},
        "alarm": policy.Policy.of(registry.find(name)).threshold if model.joint else None,
        "scale": model.logit_scale / ONE,
        "steps": sum(steps),
        "stops": max(steps) > NEVER.earliest,
        "exits": len(steps) > 1 and model.task != "depth",
    }


def setup(sphinx: Any) -> dict[str, bool]:
    def write(sphinx: Any) -> None:
        if sphinx.builder.format == "html":
            write_whole(Path(sphinx.outdir) / "live" / "index.html", page().encode())

    sphinx.connect("builder-inited", write)
    return {"parallel_read_safe": True}


def _plain_jpeg() -> bytes:
    """One pixel, saved with the standard's Huffman tables."""
    buffer = io.BytesIO()
    Image.new("RGB", (1, 1)).save(buffer, "JPEG")
    return buffer.getvalue()


def _text(content: bytes) -> str:
    return base64.b64encode(content).decode()
