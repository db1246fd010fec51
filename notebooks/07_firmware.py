# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Onto the chip
#
# {cite:t}`encapsulate` run their automaton on an ESP32-S3, a chip small enough for a capsule. What
# does it take to get from trained weights to a mask from that chip, and what does a frame cost there?
# We go through five steps: generate, build, emulate, flash and send. Each has a command for the
# terminal, shown with the output to expect, and each works with no board.
#
# ```{warning}
# **Nothing here has run on a board.** Instructions are counted in an emulator, times are
# estimates, and unless you set `port` the flashing goes to a mock.
# [The last section](#what-has-been-checked) says what was checked, and how.
# ```
#
# ## What you need
#
# | part | for |
# |---|---|
# | an ESP32-S3 board with a socket for the chip's own USB, such as Seeed's XIAO ESP32-S3 | everything. Frames come over USB, so it needs no wiring |
# | a USB cable that carries data | power, flashing and frames |
# | optional: a 240 × 240 SPI display with an ST7789, for 3.3 V, and eight jumper wires | `--display`, the set-up of the paper's Fig. 1 |
# | optional: the XIAO ESP32-S3 *Sense* as the board, which has a camera | `--camera`: it segments what it sees, with no computer |
#
# **With no board,** install Debian's small Xtensa compiler and QEMU. Without them this chapter still
# generates the project and shows the stored counts.
#
# ```bash
# sudo apt-get install gcc-xtensa-lx106 binutils-xtensa-lx106 qemu-user gcc libc6-dev
# ```
#
# **For a board,** install Espressif's SDK, [ESP-IDF](https://github.com/espressif/esp-idf). It runs
# the chip at full speed, and the camera and the display need it. On Debian or Ubuntu:
#
# ```bash
# sudo apt-get install git wget flex bison gperf python3-venv cmake ninja-build ccache \
#     libffi-dev libssl-dev dfu-util libusb-1.0-0
# git clone --recursive --branch v5.5.5 https://github.com/espressif/esp-idf.git ~/esp/esp-idf
# ~/esp/esp-idf/install.sh esp32s3
# . ~/esp/esp-idf/export.sh    # in every new terminal, before `capsule` or Jupyter
# idf.py --version             # prints: ESP-IDF v5.5.5
# ```
#
# On other systems, follow
# [Espressif's guide](https://docs.espressif.com/projects/esp-idf/en/v5.5/esp32s3/get-started/), and
# use the terminal that it activates. Below, `capsule` is `.venv/bin/capsule`, and … stands for
# whatever depends on your compiler or your frame.

# %% tags=["parameters", "remove-cell"]
mode = "stored"  # stored, evaluate or train
data_dir = ""  # empty: CAPSULE_DATA, then your cache folder
budget = "cpu"  # smoke, cpu or paper
device = "cpu"
seed = 0
out_dir = ""  # empty: runs/ in the working directory
port = ""  # your board's serial port, whose flash is then overwritten; empty: a mock
weights = ""  # a .safetensors or .nca file; empty: the shipped multi-scale NCA

# %% tags=["hide-cell"]
from contextlib import ExitStack
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from capsulelib import aliases, engine
from capsulelib.book import chapter
from capsulelib.data import view
from capsulelib.device import counts, estimate, toolchain
from capsulelib.experiment import results
from capsulelib.tasks.bleeding import examples, shipped

settings = chapter.start(mode, data_dir, budget, device, seed, out_dir)
absent = toolchain.missing()
if absent:
    print("To build and emulate, install", *(toolchain.PACKAGES[tool] for tool in absent))

# %% [markdown]
# ## Generate
#
# ```console
# $ capsule firmware generate --out my-firmware --weights multiscale
# Wrote a project to my-firmware. Next: `capsule firmware build` or `flash` on it.
# ```
#
# This writes a whole ESP-IDF project, which PlatformIO opens too. It never replaces a file that is
# yours, or that you have edited. This chapter takes the {term}`multi-scale NCA`, and `--weights` also
# takes your own files. Without it, the project holds [one automaton](11_joint.ipynb) for bleeding,
# depth and what to send. To put a model into firmware of your own instead, [export it](../book/reference/export.md). In Python:

# %%
from capsulelib.device.generate import DISPLAY, generate, self_check_frame

path = Path(str(weights)).expanduser() if weights else shipped.MULTISCALE
model = engine.load(path)
project = generate(settings.out_dir / "firmware", [(path.stem if weights else "multiscale", model)])

for folder in ("main", "main/app", "main/core", "main/kernels", "bare-metal"):
    print(f"{folder:<13}", *sorted(file.name for file in (project / folder).glob("*.[cS]")))

# %% [markdown]
# `models.c` holds the weights after {term}`quantisation`, and all the memory that they run in. So a
# model that does not fit fails here or at link time, and not on the board. `core` and `kernels` are
# [the engine](06_engine.ipynb). `app` is the application, the same on every board, and this is its
# main loop. It checks each model, then serves a host's requests, and with no host it watches the camera.

# %% tags=["remove-input"]
chapter.source("app/app.c", "void app_run(")

# %% [markdown]
# The functions that start with `board_` are all that a new board has to supply. There are six.
#
# ## Wire it up
#
# The paper's Fig. 1 shows a real board with a mask on its display. Ours is a drawing of the same.
# Only the display needs wires. Generate with `--display`, and connect it like this. If your module has
# no CS pin, leave that wire out.

# %% tags=["remove-input"] mystnb={"image": {"alt": "A wiring diagram: eight wires from the pads of a XIAO ESP32-S3 to an ST7789 display, which shows a synthetic frame with its bleeding tinted green."}}
from capsulelib.figures.wiring import wiring


def overlay(frame, logits):
    """As the firmware draws it."""
    return np.where(logits[..., None] > 0, (frame + np.array([0, 255, 0])) // 2, frame)


built_in = self_check_frame(model.size)
displayed = overlay(built_in, engine.run(model, [built_in]).logits[0])
figure = wiring({pin: wire.pad for pin, wire in DISPLAY.items()}, displayed)
figure.suptitle("A drawing. On the display: the synthetic frame of the self-check, and its mask")
plt.show()

# %% [markdown]
# The pins' order differs between displays, so go by their names. On another board, go by the GPIO
# numbers:

# %% tags=["remove-input"]
pd.DataFrame(DISPLAY, index=["XIAO pad", "GPIO"])

# %% [markdown]
# ## Build
#
# ```console
# $ capsule firmware build my-firmware
# Built for bare metal: my-firmware/build-bare-metal/capsule.bin, … bytes at 0x0
# ```
#
# That is the output with no ESP-IDF. A *bare-metal* image has no SDK, only a linker script, a page of
# start-up code and a USB driver. It lives wholly in internal RAM, has no camera or display, and keeps
# the slow clock that the chip boots with. So go by its cycles, not by its milliseconds.
#
# Where ESP-IDF is active, you see its own messages, and then three lines that start with
# `Built for ESP-IDF`: the bootloader, the partition table and the application.

# %%
from capsulelib.device.build import build

image = None
if port or not toolchain.missing(toolchain.COMPILER):  # a board with no compiler is an error
    image = build(project, bare_metal=not port)
    print(image.kind, {hex(offset): file.name for offset, file in image.files.items()})

# %% [markdown]
# ## Emulate
#
# `emulate` takes a picture of a frame, not a firmware image. It runs the cross-compiled engine on that
# frame under QEMU, and counts its instructions.
#
# ```console
# $ capsule firmware emulate frame.png --weights multiscale
# kernels            pie
# instructions       …
# ram_bytes          …
# …
# estimate_assumes   … not run on a board
# ```
#
# QEMU lacks the S3's vector instructions (PIE), so a trap handler carries them out, and each counts
# as one. Does the chip's code give the same {term}`logits <logit>` as the desktop?

# %%
from capsulelib.device.emulate import emulate

found, caption = examples.at_hand(settings.data_dir, 3, settings.seed)
frame = view.shrink(found[1].image, model.size)
desktop = engine.run(model, [frame], settings.seed).logits[0]

if not absent:
    run = emulate(model, frame, "pie", settings.seed)
    print(f"{np.sum(run.logits != desktop)} of {desktop.size} logits differ. {caption}.")
    if weights:  # the shipped model's counts follow
        print(f"{run.instructions:,} instructions, {run.ram_bytes:,} bytes of RAM")

# %% [markdown]
# ### What does the vector unit buy?
#
# Nearly all the work is one loop, which multiplies a cell's inputs by a layer's weights. In portable
# C, each product needs a load, a multiplication and an addition:

# %% tags=["remove-input"]
chapter.source("kernels/portable.c", "void accumulate(")

# %% [markdown]
# PIE has an accumulator of sixteen sums, QACC. One `ee.vsmulas` multiplies sixteen weights by one
# input, adds the products to those sums, and loads further weights. Two registers of weights take
# turns, so that a load has an instruction's time to arrive:

# %% tags=["remove-input"]
chapter.source("kernels/pie_cell.S", "/* QACC = biases", ".endm")

# %% [markdown]
# Here are both segmenters, and the models of later chapters, on one synthetic frame, with no early
# stop, in portable C and with PIE. No emulator gives cycles, so **our times are estimates**: they assume
# {glue:text}`firmware_cpi` cycles an instruction at {glue:text}`firmware_mhz` MHz. The paper's
# times were measured on a board, with the authors' own code and model.

# %% tags=["remove-input"]
if settings.mode == "stored" or settings.budget == "smoke" or absent or not toolchain.has_plugins():
    counted = results.shipped("device/counts")
else:
    counted = counts.measure(settings.data_dir)
    counted.save(settings.out_dir / "device" / "counts")
    counted = counted.reworded(aliases.current)

common = counted.table.query("frame == 'common'").replace({"portable": "scalar", "pie": "PIE"})
common = common.set_index(["configuration", "kernels"])
theirs = results.printed("encapsulate-chip")["seconds"]
comparison = pd.DataFrame(
    {
        "steps": common["steps"],
        "million instructions": (common["instructions"] / 1e6).round(2),
        "RAM, KiB": (common["ram_bytes"] / 1024).round(1),
        "estimated seconds": common["instructions"].map(estimate.seconds).round(3),
        "the paper's seconds": "",
    }
)
comparison.loc[("encapsulate", "scalar"), "the paper's seconds"] = str(theirs["scalar"])
comparison.loc[("encapsulate", "PIE"), "the paper's seconds"] = str(theirs["SIMD"])
comparison

# %% tags=["remove-cell"]
work = common["instructions"]
vector = counted.table.query("configuration == 'multiscale' and kernels == 'pie'")
worst = vector.loc[vector["instructions"].idxmax()]
chapter.glue("firmware_cpi", estimate.CYCLES_PER_INSTRUCTION)
chapter.glue("firmware_mhz", estimate.MHZ)
chapter.glue("firmware_compiler", counted.record["compiler"])
chapter.glue("firmware_gain", work["multiscale", "scalar"] / work["multiscale", "PIE"], ".0f")
chapter.glue(
    "firmware_paper_gain", work["encapsulate", "scalar"] / work["encapsulate", "PIE"], ".0f"
)
chapter.glue("firmware_their_gain", theirs["scalar"] / theirs["SIMD"], ".0f")
chapter.glue("firmware_cascade", work["encapsulate", "PIE"] / work["multiscale", "PIE"], ".0f")
chapter.glue("firmware_trials", len(vector))
chapter.glue("firmware_worst", worst["instructions"], ",")
chapter.glue("firmware_worst_ms", 1000 * estimate.seconds(worst["instructions"]), ".0f")
chapter.glue("firmware_spread", worst["instructions"] / vector["instructions"].min() - 1, ".1%")
chapter.glue("firmware_ram", vector["ram_bytes"].max() / 1024, ".0f")

# %% [markdown]
# PIE divides the instructions by {glue:text}`firmware_gain` for the multi-scale NCA, and by
# {glue:text}`firmware_paper_gain` for eNCApsulate's design. Do not read that against the factor of
# {glue:text}`firmware_their_gain` that the paper measured. Our scalar code comes from gcc
# {glue:text}`firmware_compiler` for a smaller core, with no zero-overhead loops and no `min` or
# `max`, so Espressif's compiler should need fewer instructions. And a vector instruction may wait
# for its load. Working from coarse to fine saves another factor of {glue:text}`firmware_cascade`.
#
# These are stored counts. With `mode` set to `evaluate` the chapter counts again, if your QEMU
# [can load plugins](../book/reference/engine.md#the-emulator).
#
# ### The worst frame
#
# A capsule must keep up with its worst frame. With no early stop every frame takes every step, so
# the pixels decide only a few branches, and the seed how many cells fire. We tried
# {glue:text}`firmware_trials` runs of the multi-scale NCA with PIE; all frames but WCEBleedGen's are
# synthetic.

# %% tags=["remove-input"]
vector.groupby("source")["instructions"].agg(runs="size", fewest="min", most="max")

# %% [markdown]
# The worst took {glue:text}`firmware_worst` instructions, {glue:text}`firmware_spread` more than
# the best. That is an estimated {glue:text}`firmware_worst_ms` ms. The engine's code, weights, state,
# stack, frame and map take {glue:text}`firmware_ram` KiB. The application's built-in frame and ESP-IDF
# come on top.
#
# One image can hold several models. They run one after another, in the same memory. With each on
# its own worst frame:

# %% tags=["remove-input"]
totals = counts.totals(counted.table)
pd.DataFrame(
    {
        "million instructions": (totals["instructions"] / 1e6).round(2),
        "RAM, KiB": (totals["ram_bytes"] / 1024).round(1),
        "estimated seconds": totals["instructions"].map(estimate.seconds).round(3),
    }
)

# %% [markdown]
# ## Flash
#
# `flash` builds, and then drives esptool: it writes, has the chip compute a digest of what it stored,
# compares, and restarts the chip. With `--mock`, a stand-in for the chip's bootloader takes the image:
#
# ```console
# $ capsule firmware flash my-firmware --mock
# Built for bare metal: …
# …
# Detecting chip type... ESP32-S3
# …
# Hash of data verified.
# …
# That was a mock, which runs nothing. Next: `capsule firmware send --emulate DIR`.
# ```
#
# For a board, leave `--mock` out. The port is found, and the last line names it: after the reset it
# may be another. Flashing replaces all that was on the board, the bootloader too. To try the
# bare-metal image first, `--ram` runs it from RAM until the next reset.

# %%
from capsulelib.device.flash import flash
from capsulelib.device.mock import mock_bootloader
from capsulelib.device.quiet import quiet_esptool

if port:
    port = flash(image.parts(), str(port))
elif image:
    with mock_bootloader() as mock, quiet_esptool():  # esptool prints timings
        flash(image.parts(), mock.port)
    print("The mock's flash holds the image:", mock.flash.startswith(image.parts()[0]))

# %% [markdown]
# ## Send a frame
#
# The vector kernels have met only our own model of the vector unit, so the firmware does not trust
# them. At boot it runs a built-in frame with both sets of kernels, and compares checksums of the
# states. It falls back to the portable ones if those differ, or if the last boot crashed:

# %% tags=["remove-input"]
chapter.source("app/infer.c", "if (!crashed) {", "model->verdict = vector_checksum")

# %% [markdown]
# The portable run is the slow one: seconds under ESP-IDF, and up to minutes at the bare-metal clock. So the
# board reports its steps while `send` waits. With `--emulate`, the same application runs under QEMU,
# behind a pseudo-terminal:
#
# ```console
# $ capsule firmware send frame.png --out masks --emulate my-firmware
# Waiting for the self-check on …
# …
# Model 0, 'multiscale': the vector kernels agree with the portable ones, and are used.
# Segmented 1 of 1 frames into masks. Not for diagnosis.
# ```
#
# For a board, leave out `--emulate my-firmware`. A board has a clock, so two more lines follow the
# verdict, of the form `vector: … cycles a frame, … ms at 240 MHz`. **Those are the first true times.**
# Frames travel in [acknowledged, checksummed chunks](../book/reference/serial.md).

# %%
from capsulelib.device.board import connect
from capsulelib.device.send import report
from capsulelib.device.virtual import build_virtual, virtual_board

where, logits = "the desktop", desktop
if port or not absent:
    with ExitStack() as stack:
        name = port or stack.enter_context(virtual_board(build_virtual(project)))
        board = stack.enter_context(connect(name, progress=print if port else None))
        print(report(board))
        board.write(frame)
        logits = board.run(seed=settings.seed).logits
    where = "the board" if port else "the emulated board"
    print(f"{np.sum(logits != desktop)} of {desktop.size} logits differ from the desktop's.")

# %% tags=["remove-input"] mystnb={"image": {"alt": "A capsule frame as it was sent, and beside it the same frame with the returned mask tinted green."}}
figure, axes = plt.subplots(1, 2, figsize=(5.5, 3))
titles = "The frame, as sent", f"The mask from {where}"
for axis, shown, title in zip(axes, (frame, overlay(frame, logits)), titles, strict=True):
    axis.imshow(shown, interpolation="nearest")
    axis.set(title=title)
    axis.set_axis_off()
figure.suptitle(caption)
chapter.show_photos(figure)

# %% [markdown]
# ## What goes wrong
#
# | you see | do this |
# |---|---|
# | `No ESP32-S3 is on USB` | Use a cable that carries data, in the socket marked USB, not UART. Hold BOOT, press and release RESET, then release BOOT: the chip is now in download mode, whatever was on it. |
# | `Cannot open`, or `No bootloader answers` | Close any serial monitor. On Linux, join the group `dialout` and log in again. Then use BOOT and RESET as above. |
# | `No reply`, perhaps with `waiting for download` | Press RESET alone. A reset over native USB [can leave the chip in download mode](https://github.com/espressif/esptool/issues/970); `flash` resets by the watchdog to avoid that. |
# | `No reply`, with a large model | One step, or one frame with the portable kernels, took longer than `--timeout`. Raise it. |
# | `Built for bare metal`, though ESP-IDF is installed | It is not active in this terminal. Run its `export.sh`, which sets `IDF_PATH` and `IDF_PYTHON_ENV_PATH`. |
# | the port has another name after flashing | The reset reconnects USB. Leave `--port` out, and the board is found again. |
# | the program is gone after `--ram` | Any reset ends it, and some serial monitors reset the chip as they open. |
# | a serial monitor shows nothing | The self-check's line was printed before the monitor opened. `capsule firmware send` asks for it again. |
# | `DIFFER` or `CRASH` | The masks come from the portable kernels, slowly. Our reading of the vector unit may be wrong: please report it, with the chip's revision. |
# | `KiB of RAM`, `do not fit`, or `dram0_0_seg` overflows | Use fewer models, fewer channels or a smaller grid. Channels are stored in sixteens, so 17 cost as much as 32. What `generate` takes ESP-IDF to leave is an estimate; `generate --bare-metal` allows more, for a build without it. |
# | `The camera needs PSRAM` | ESP-IDF keeps its first configuration. Delete `sdkconfig` (PlatformIO: `sdkconfig.xiao`) and build again. |
# | PlatformIO finds `a whitespace character` | Generate into a path with no spaces. |
# | a dark display, or inverted colours | Check BLK and RES. Panels differ: try `false` in `esp_lcd_panel_invert_color`, in `main/display.c`. |
# | nonsense from the camera | The model knows only the inside of a gut, under a capsule's own light. It may mark anything red. |
#
# (what-has-been-checked)=
# ## What has been checked
#
# | part | how | what that leaves open |
# |---|---|---|
# | engine, application, protocol | cross-compiled and run under QEMU, with lost and damaged bytes, a wrong bit in the vector kernels' result, and a cut blob | whether our model of PIE is the chip's; all timing |
# | bare-metal image | booted in Renode 1.16.1 with `firmware/boards/renode/boot.resc`. It wrote the watchdogs' registers, trapped on its first vector instruction, which Renode lacks, fell back, ran the built-in frame, printed its line and answered `HELLO` | the ROM's loader, and the real USB, clocks and watchdogs: the script's are stand-ins. Renode's cycle counter means nothing |
# | ESP-IDF layer | read against the source, and compiled for syntax and types against the headers, of ESP-IDF v5.5.5 and esp32-camera v2.1.5 | it has never been linked or run, and the display's SPI mode and the UART's copy of the text were only read against that source. The workflow `firmware.yml` is written to build it with ESP-IDF and PlatformIO and to boot it under `idf.py qemu`. The workflows pass actionlint, and have not run |
# | camera and display | their pixel arithmetic is tested on a desktop | everything electrical |
# | flashing | esptool against a mock bootloader, also with a bit stored wrongly | the resets, and the port's return after one |
#
# `python -m capsulelib.device.counts` stores the counts anew, and a test fails when they are not
# those of the shipped weights and the present engine.

# %% [markdown]
# ## Exercises
#
# **1.** One `ee.vsmulas` does sixteen multiply-adds, and `MULTISCALE.macs` is their number in a frame.
# How few instructions could a frame take? How far is the count from that, and what do the others do?

# %% tags=["solution", "hide-cell"]
from capsulelib.models.nca.config import MULTISCALE

fewest, taken = MULTISCALE.macs / 16, work["multiscale", "PIE"]
assert fewest < taken < 3 * fewest
print(f"At least {fewest / 1e6:.1f} million; counted: {taken / fewest:.1f} times that.")
# The others load biases, shift and store sums, copy rows, encode the frame and draw who fires.

# %% [markdown]
# **2.** `link.pack` turns a request into a packet, and `link.unpack` reads what lies between its two
# zeros. Flip each bit of a packet in turn. How many of the damaged packets get through?

# %% tags=["solution", "hide-cell"]
from capsulelib.device import link

packet = link.pack(b"a request")[1:-1]
assert link.unpack(packet) == b"a request"
damaged = [
    packet[:at] + bytes([byte ^ 1 << bit]) + packet[at + 1 :]
    for at, byte in enumerate(packet)
    for bit in range(8)
]
# A byte that has turned to zero cuts the packet in two.
accepted = [part for copy in damaged for part in copy.split(b"\0") if link.unpack(part)]
assert not accepted
print(f"{len(accepted)} of {len(damaged)}. With no reply, the host sends the request again.")
