"""capsule firmware: from trained weights to an ESP32-S3."""

from __future__ import annotations

import argparse
import json
import sys
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from capsulelib import commands
from capsulelib.errors import CapsuleError

if TYPE_CHECKING:
    from capsulelib.device.build import Image
    from capsulelib.models.nca.config import Stop

WEIGHTS = (
    "each a .safetensors or .nca file, or joint, bleeding, depth, triage, distilled, multiscale"
)
PORT = "default: the one ESP32-S3 on native USB"


def register(subparsers: argparse._SubParsersAction) -> None:
    summary = "generate, build, emulate and flash ESP32-S3 firmware, and send it frames"
    firmware = subparsers.add_parser("firmware", help=summary, description=summary)
    steps = firmware.add_subparsers(required=True, metavar="STEP")

    def step(run: Callable[[argparse.Namespace], int]) -> argparse.ArgumentParser:
        parser = steps.add_parser(run.__name__, help=run.__doc__, description=run.__doc__)
        parser.set_defaults(run=run)
        return parser

    add = step(generate).add_argument
    add("--out", type=Path, required=True, metavar="DIR")
    add(
        "--weights",
        action="extend",
        nargs="+",
        help=f"{WEIGHTS}; default: joint; "
        "with --triage, --threshold or --calibration, bleeding, depth and triage",
    )
    add("--triage", metavar="WEIGHTS", help="a triage model, to decide which frames are sent")
    add(
        "--threshold",
        type=int,
        metavar="SCORE",
        help="of an alarm; default: the triage model's own",
    )
    add("--calibration", type=Path, metavar="FILE", help="thresholds from `capsule calibrate`")
    add("--before", type=int, metavar="N", help="frames sent before an alarm; default: 1")
    add("--after", type=int, metavar="N", help="frames sent after an alarm; default: 1")
    add("--heartbeat", type=int, metavar="N", help="send at least every N-th frame; default: 100")
    add(
        "--same",
        type=int,
        metavar="N",
        help="a view that differs less from the last one sent is dropped; default: 12, 0 for never",
    )
    add("--camera", action="store_true", help="use the camera of the XIAO ESP32-S3 Sense")
    add("--display", action="store_true", help="show the overlay on a 240 x 240 ST7789")
    add("--bare-metal", action="store_true", help="allow models that fit only without ESP-IDF")
    add("--force", action="store_true", help="replace files that are yours, or that you edited")

    building, emulating, flashing, sending = map(step, (build, emulate, flash, send))
    for parser in (building, flashing):
        parser.add_argument("project", type=Path, metavar="DIR", help="what `generate` wrote")
        parser.add_argument("--bare-metal", action="store_true", help="even if ESP-IDF is active")
    target = flashing.add_mutually_exclusive_group().add_argument
    target("--port", help=PORT)
    target("--mock", action="store_true", help="with no board: write to a mock of its bootloader")
    flashing.add_argument(
        "--ram", action="store_true", help="run the bare-metal image, and leave the flash alone"
    )

    add = emulating.add_argument
    add(
        "image",
        type=Path,
        metavar="FRAME",
        help="a picture to run the models on, not a firmware image",
    )
    add("--weights", action="extend", nargs="+", help=f"{WEIGHTS}; default: bleeding")
    add(
        "--kernels",
        choices=("pie", "portable"),
        default="pie",
        help="default: pie, the vector unit",
    )
    add("--no-depth", action="store_true", help="let a joint model stop where it sees nothing")
    add("--json", action="store_true")

    frames, board = (sending.add_mutually_exclusive_group().add_argument for _ in range(2))
    frames("input", nargs="?", type=Path, metavar="INPUT", help="an image, a folder or a video")
    frames("--capture", type=int, metavar="N", help="take N frames with the board's camera instead")
    board("--port", help=PORT)
    board("--emulate", type=Path, metavar="PROJECT", help="run this project under QEMU instead")
    add = sending.add_argument
    add("--out", type=Path, metavar="DIR", help="for masks/ and frames.csv")
    add("--model", type=int, default=0, metavar="N", help="which of the board's models, from 0")
    add("--triage", action="store_true", help="no masks: write which frames the board would send")
    add("--timeout", type=float, default=120, metavar="SECONDS", help="of silence; default: 120")

    for add in (emulating.add_argument, sending.add_argument):
        add("--seed", type=int, default=0, help="of the cells' firing and noise")
        add("--stop-threshold", type=float, metavar="CHANGE", help="as in `capsule segment`")
        add("--healthy-below", type=float, metavar="LOGIT", help="as in `capsule segment`")


def generate(arguments: argparse.Namespace) -> int:
    """write an ESP-IDF project, which PlatformIO opens too"""
    from capsulelib import engine
    from capsulelib.device.generate import generate
    from capsulelib.engine.policy import Policy
    from capsulelib.pipeline import calibration

    a = arguments
    names = a.weights or ["joint"]
    models = [(Path(name).stem, engine.load(_path(name))) for name in names]
    if a.triage:
        models.append((Path(a.triage).stem, engine.load(_path(a.triage)).as_task("triage")))
    last = models[-1][1]
    policy = Policy(0) if last.joint else Policy.of(_path(a.triage)) if a.triage else None
    keys = ("threshold", "before", "after", "heartbeat", "same")
    changes = {key: value for key in keys if (value := getattr(a, key, None)) is not None}
    if changes and not policy:
        raise CapsuleError(f"--{next(iter(changes))} needs a triage model: add --triage triage.")
    policy = replace(policy, **changes) if policy else None
    if a.calibration and names:
        name, model = models[0]
        fitted = calibration.threshold(a.calibration, "bleeding", [model.fingerprint])
        models[0] = name, model.with_threshold(fitted)
    if a.calibration and policy and a.threshold is None:
        fitted = calibration.threshold(a.calibration, "triage", [last.fingerprint])
        policy = replace(policy, threshold=int(fitted))
    generate(a.out, models, a.camera, a.display, a.force, policy, a.bare_metal)
    print(f"Wrote a project to {arguments.out}. Next: `capsule firmware build` or `flash` on it.")
    return 0


def build(arguments: argparse.Namespace) -> int:
    """compile a project with ESP-IDF, or else with Debian's Xtensa compiler"""
    _build(arguments.project, arguments.bare_metal)
    return 0


def emulate(arguments: argparse.Namespace) -> int:
    """run one frame on the cross-compiled engine under QEMU, and count its instructions"""
    from capsulelib import engine
    from capsulelib.data import view
    from capsulelib.data.images import read_image
    from capsulelib.device.emulate import emulate, together
    from capsulelib.device.estimate import ASSUMPTION, seconds

    a, picture = arguments, read_image(arguments.image)
    models = [engine.load(_path(name)) for name in a.weights or ["bleeding"]]
    early = getattr(a, "no_depth", False) and a.healthy_below is None
    stops = [
        replace(_stop(a), healthy_below=m.stop.healthy_below) if early else _stop(a) for m in models
    ]
    runs = [
        emulate(m, view.shrink(picture, m.size), a.kernels, a.seed, stop)
        for m, stop in zip(models, stops, strict=True)
    ]
    instructions, ram = together(runs)
    marked = round(float((view.enlarge(runs[0].logits, picture) > 0).mean()), 6)
    figures = {
        "format_version": 1,
        "kernels": a.kernels,
        "instructions": instructions,
        "ram_bytes": sum(ram.values()),
        "ram": ram,
        "steps": sum(run.steps for run in runs),
        "marked_fraction": None if models[0].task == "depth" else marked,
        "estimated_seconds": round(seconds(instructions), 4),
        "estimate_assumes": ASSUMPTION,
    }
    lines = "\n".join(f"{name:<18} {value}" for name, value in list(figures.items())[1:])
    print(json.dumps(figures, indent=1) if arguments.json else lines)
    return 0


def flash(arguments: argparse.Namespace) -> int:
    """build a project, write it to a board, verify it and start it"""
    from capsulelib.device.flash import flash, load_ram
    from capsulelib.device.mock import mock_bootloader
    from capsulelib.device.ports import find_port

    a = arguments
    parts = _build(a.project, a.bare_metal or a.ram).parts()
    with ExitStack() as stack:
        port = stack.enter_context(mock_bootloader()).port if a.mock else a.port or find_port()
        if a.ram:
            load_ram(parts[0], port)
        else:
            port = flash(parts, port)
    if a.mock:
        print("That was a mock, which runs nothing. Next: `capsule firmware send --emulate DIR`.")
    else:
        print(f"The board is on {port}. Next: `capsule firmware send` prints its self-check.")
    return 0


def send(arguments: argparse.Namespace) -> int:
    """print a board's self-check and speed; given frames, segment them on it"""
    from capsulelib.device.board import connect
    from capsulelib.device.ports import find_port
    from capsulelib.device.send import BoardSegmenter, capture, report, triage_files
    from capsulelib.device.virtual import build_virtual, virtual_board
    from capsulelib.tasks.bleeding.segment import segment_files

    source, out = arguments.input, arguments.out
    if (source is None and arguments.capture is None) != (out is None):
        raise CapsuleError("--out goes with INPUT or --capture: give both, or neither.")
    if source and not source.exists():
        raise CapsuleError(f"There is no file or folder {source}.")
    with ExitStack() as stack:
        if arguments.emulate:
            port = stack.enter_context(virtual_board(build_virtual(arguments.emulate)))
        else:
            port = arguments.port or find_port()
        tell = partial(print, file=sys.stderr)
        tell(f"Waiting for the self-check on {port}. After a reset it can take minutes.")
        board = stack.enter_context(connect(port, arguments.timeout, tell))
        print(report(board))
        if out is None:
            return int(any(model.status for model in board.models))
        if not arguments.triage:
            segmenter = BoardSegmenter(board, arguments.model, _stop(arguments), arguments.seed)
        source = source or capture(board, arguments.capture, out / "camera")
        if arguments.triage:
            return commands.report("Triaged", *triage_files(board, source, out), out)
        return commands.report("Segmented", *segment_files(source, out, segmenter), out)


def _path(weights: str) -> Path:
    from capsulelib.models import registry

    return registry.find(weights)


def _build(folder: Path, bare_metal: bool) -> Image:
    from capsulelib.device import project
    from capsulelib.device.build import BARE_METAL, build

    image, manifest = build(folder, bare_metal), project.read(folder)
    for offset, path in sorted(image.files.items()):
        shown = folder / path.relative_to(folder.absolute())
        print(f"Built for {image.kind}: {shown}, {path.stat().st_size:,} bytes at {offset:#x}")
    if image.kind == BARE_METAL and (manifest["camera"] or manifest["display"]):
        print("capsule: this image has no camera or display: they need ESP-IDF.", file=sys.stderr)
    return image


def _stop(arguments: argparse.Namespace) -> Stop:
    from capsulelib.models.nca.config import Stop

    return Stop(arguments.stop_threshold, healthy_below=arguments.healthy_below)
