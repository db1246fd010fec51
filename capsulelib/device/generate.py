"""Write an ESP-IDF project that holds quantised models."""

import os
from collections.abc import Sequence
from dataclasses import astuple
from pathlib import Path
from typing import NamedTuple

import numpy as np

from capsulelib.data import phantom, view
from capsulelib.device import project
from capsulelib.engine.blob import Model, whole_vectors
from capsulelib.engine.policy import Policy
from capsulelib.engine.purpose import named
from capsulelib.engine.sources import chip_sources, firmware_dir
from capsulelib.errors import CapsuleError

# ESP-IDF's linker script has 333 KiB for static memory. Its own code and data take an estimated 68.
IDF_RAM = 265 * 1024
STATIC_RAM = 0x3FCE9700 - 0x3FC88000  # all that the ROM leaves free
BARE_METAL_RAM = STATIC_RAM - 24 * 1024  # less the code and the stack
MODEL_BYTES = 1024  # room for an `app_model` and its name


class Wire(NamedTuple):
    pad: str  # as printed on the XIAO ESP32-S3
    gpio: int


# By the names printed on the display. No strapping pin is among them, and none of the camera's.
DISPLAY = {
    "SCL": Wire("D8", 7),
    "SDA": Wire("D10", 9),
    "RES": Wire("D0", 1),
    "DC": Wire("D3", 4),
    "CS": Wire("D1", 2),
}
CAMERA_COMPONENT = 'dependencies:\n  espressif/esp32-camera: "2.1.5"\n'
CAMERA_CONFIG = """\
CONFIG_SPIRAM=y
CONFIG_SPIRAM_MODE_OCT=y
CONFIG_SPIRAM_SPEED_80M=y
# The driver's task copies every picture at a high priority, by default on the models' core.
CONFIG_CAMERA_CORE1=y
"""


def generate(
    out: str | Path,
    models: Sequence[tuple[str, Model]],
    camera: bool = False,
    display: bool = False,
    force: bool = False,
    policy: Policy | None = None,
    bare_metal: bool = False,
) -> Path:
    """Write a project that holds the named `models`. The display shows the first one.

    With a `policy`, the last model is a triage model, and the board decides which frames to send.
    A joint model is listed for bleeding and for depth, and for triage if it is that last model.
    `bare_metal` allows models that fit in RAM only without ESP-IDF.
    """
    models = _listed(models, policy)
    _check([model for _, model in models], bare_metal)
    files = _sources()
    files["main/models.c"] = _models_c(models, policy).encode()
    options = {"WITH_CAMERA": camera, "WITH_DISPLAY": display}
    numbers = {**options, **{f"DISPLAY_{name}": wire.gpio for name, wire in DISPLAY.items()}}
    files["main/options.h"] = "".join(f"#define {k} {v:d}\n" for k, v in numbers.items()).encode()
    if camera:
        files["main/idf_component.yml"] = CAMERA_COMPONENT.encode()
        files["sdkconfig.defaults"] += CAMERA_CONFIG.encode()
    record = {"models": [name for name, _ in models], "camera": camera, "display": display}
    project.write(Path(out), files, record, force)
    return Path(out)


def self_check_frame(size: int) -> np.ndarray:
    """A synthetic frame that bleeds, so that the display has something to mark at boot."""
    return view.shrink(phantom.render(1, category="blood").image, size)


def arena_bytes(model: Model) -> int:
    """The result of `nca_arena_bytes` for the PIE kernels. The portable ones need less."""
    state = max(v.size**2 * len(v.zero) for v in model.levels)
    for v in model.levels[-2:-1]:  # with the sums of `nca_place_image`
        state = max(state, whole_vectors(v.size**2 * (len(v.zero) + 12)))
    rows = max(3 * (v.size + 2) * len(v.zero) for v in model.levels)
    scratch = max(
        80
        + sum(layer.weights.shape[1] for layer in (v.hidden, v.update))
        + sum(64 * len(layer.shift) for layer in (v.banks, v.hidden, v.update))
        for v in model.levels
    )
    return state + rows + scratch


def _listed(models: Sequence[tuple[str, Model]], policy: Policy | None) -> list[tuple[str, Model]]:
    """As the board lists them: a joint model once for each map. Its blob is stored once."""
    found = []
    for index, (name, model) in enumerate(models, 1):
        last = bool(policy) and index == len(models)
        if model.task == "joint":
            found += [
                (name, model.as_task(task)) for task in ("bleeding", "depth", "triage")[: 2 + last]
            ]
        else:
            found.append((name, model.as_task("triage") if last else model))
    return found


def _blobs(models: Sequence[Model]) -> list[bytes]:
    return list(dict.fromkeys(model.blob for model in models))


def _check(models: Sequence[Model], bare_metal: bool) -> None:
    sizes = sorted({model.size for model in models})
    if len(sizes) != 1:
        raise CapsuleError(f"An image needs a model or more, all of one frame size, not {sizes}.")
    needed = sum(map(len, _blobs(models))) + MODEL_BYTES * len(models)
    needed += max(map(arena_bytes, models)) + 7 * sizes[0] ** 2  # with two frames and a map
    if needed > (BARE_METAL_RAM if bare_metal else IDF_RAM):
        raise CapsuleError(
            f"These models need {needed // 1024} KiB of RAM. "
            f"ESP-IDF leaves about {IDF_RAM // 1024}, and --bare-metal {BARE_METAL_RAM // 1024}. "
            "Use fewer models, fewer channels or a smaller grid."
        )


def _sources() -> dict[str, bytes]:
    root = firmware_dir()
    boards = root / "boards"
    headers = [*root.glob("core/*.h"), *root.glob("kernels/pie*.h")]
    shared = [*chip_sources(), *headers, *root.glob("app/*.[ch]")]
    places = {path: "main" / path.relative_to(root) for path in shared}
    places |= {path: path.relative_to(boards) for path in boards.glob("bare-metal/*.*")}
    places |= {p: p.relative_to(boards / "esp-idf") for p in boards.glob("esp-idf/**/*.*")}
    return {places[path].as_posix(): path.read_bytes() for path in sorted(places)}


def _models_c(models: Sequence[tuple[str, Model]], policy: Policy | None) -> str:
    numbers = ", ".join(f"{number:d}" for number in astuple(policy)) if policy else ""
    pointer = f"&(const app_policy){{{numbers}}}" if policy else "0"
    size, stored = models[0][1].size, _blobs([model for _, model in models])
    blobs = "".join(
        f"static _Alignas(NCA_LANES) uint8_t blob_{i}[] = {c_array(blob)};\n"
        for i, blob in enumerate(stored)
    )
    entries = "".join(
        f"    {{.name = {_string(named(name, model.task))}, .lane = {model.lane}, "
        f".blob = blob_{(i := stored.index(model.blob))}, .bytes = sizeof blob_{i}}},\n"
        for name, model in models
    )
    return f"""/* Written by `capsule firmware generate`. */
#include "app.h"

/* Not const: ESP-IDF would leave them in flash, and every cell reads all of its level's weights. */
{blobs}
app_model app_models[] = {{
{entries}}};
const uint32_t app_model_count = {len(models)}, app_size = {size};
const app_policy *const app_triage_policy = {pointer};

uint8_t app_frame[{size} * {size} * 3];
int8_t app_map[{size} * {size}];
_Alignas(NCA_LANES) uint8_t app_arena[{max(arena_bytes(model) for _, model in models)}];
const uint32_t app_arena_bytes = sizeof app_arena;

const uint8_t app_phantom[] = {c_array(self_check_frame(size).tobytes())};
"""


def c_array(content: bytes) -> str:
    """The initialiser of a C array of these bytes."""
    rows = (",".join(map(str, content[at : at + 24])) for at in range(0, len(content), 24))
    return "{\n" + "".join(f"    {row},\n" for row in rows) + "}"


def _string(text: str) -> str:
    """A C literal. All but letters and digits are escaped, so no name can become code."""
    return (
        '"'
        + "".join(chr(b) if bytes([b]).isalnum() else f"\\{b:03o}" for b in os.fsencode(text))
        + '"'
    )
