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
# {cite:t}`encapsulate` run their automaton on an ESP32-S3, a chip small enough for a capsule. In
# this chapter we turn trained weights into firmware for it, count what a frame costs, and flash it.
#
# ```{warning}
# **Nothing here has run on a board.** Instructions are counted in an emulator, times are
# estimates, and unless you set `port` the flashing goes to a mock.
# [The last section](#what-has-been-checked) says what was checked, and how.
# ```
#
# From a terminal, the whole way is three commands:
#
# ```bash
# .venv/bin/capsule firmware generate --out my-firmware    # --weights FILE for your own model
# .venv/bin/capsule firmware flash my-firmware             # builds first, and finds the port
# .venv/bin/capsule firmware send FRAMES --out masks       # prints the true time of a frame
# ```
#
# To build you need [ESP-IDF](https://github.com/espressif/esp-idf) 5.5, which is the recommended
# way to a real board, or Debian's small Xtensa compiler. To emulate you need the latter and QEMU:
#
# ```bash
# sudo apt-get install gcc-xtensa-lx106 binutils-xtensa-lx106 qemu-user gcc libc6-dev
# ```
#
# Without them this chapter still generates the project and shows the stored counts. Nothing is
# trained here: any `mode` but `stored` counts again, unless the `budget` is `smoke`.

# %% tags=["parameters"]
mode = "stored"  # stored, evaluate or train
data_dir = ""  # empty: CAPSULE_DATA, then your cache folder
budget = "cpu"  # smoke, cpu or paper
device = "cpu"
seed = 0
out_dir = ""  # empty: runs/ in the working directory
port = ""  # your board's serial port, whose flash is then overwritten; empty: a mock
weights = ""  # a .safetensors or .nca file; empty: the shipped bleeding model

# %%
import shutil
import time
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from capsulelib import engine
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
# `generate` takes a list of quantised models and writes a whole ESP-IDF project, which PlatformIO
# opens too. It never replaces a file that is yours, or that you have edited. Here we give it the
# segmenter alone. The command adds [depth](08_depth.ipynb) and [the screen](11_screen.ipynb).

# %%
from capsulelib.device.generate import DISPLAY, generate, self_check_frame

path = Path(str(weights)).expanduser() if weights else shipped.DEFAULT
model = engine.load(path)
project = generate(settings.out_dir / "firmware", [(path.stem if weights else "bleeding", model)])

for folder in ("main", "main/app", "main/core", "main/kernels", "bare-metal"):
    print(f"{folder:<13}", *sorted(file.name for file in (project / folder).glob("*.[cS]")))

# %% [markdown]
# `models.c` holds the weights and all the memory that they run in, so a model that does not fit
# fails here or at link time, and not on the board. `core` and `kernels` are the engine of the last
# chapter. `app` is the application, the same on every board; what it needs of a board is six
# functions, in `board.h`.
#
# ## Wire it up
#
# Any ESP32-S3 with its native USB port will do, and needs no wires: frames come over USB. For the
# set-up of the paper's Fig. 1, generate with `--display` and connect an ST7789. With `--camera`,
# a XIAO ESP32-S3 Sense segments what it sees, with no computer attached. Both need ESP-IDF.

# %% tags=["hide-input"]
from capsulelib.figures.wiring import wiring


def overlay(frame, logits):
    """As the firmware draws it."""
    return np.where(logits[..., None] > 0, (frame + np.array([0, 255, 0])) // 2, frame)


built_in = self_check_frame(model.size)
screen = overlay(built_in, engine.run(model, [built_in]).logits[0])
figure = wiring({pin: wire.pad for pin, wire in DISPLAY.items()}, screen)
figure.suptitle("A drawing. On the screen: the synthetic frame of the self-check, and its mask")
plt.show()

# %% [markdown]
# The pins' order differs between displays, so go by their names. On another board, go by the GPIO
# numbers:

# %%
pd.DataFrame(DISPLAY, index=["XIAO pad", "GPIO"])

# %% [markdown]
# ## Build
#
# `build` calls `idf.py` where it is on your `PATH`. Otherwise it makes a *bare-metal* image with
# Debian's compiler: no SDK, only a linker script, a page of start-up code and a USB driver. That
# image lives wholly in internal RAM, has no camera or display, and keeps the slow clock that the
# chip boots with. So go by its cycles, not by its milliseconds.

# %%
from capsulelib.device.build import build

image = None
if (port and shutil.which("idf.py")) or not toolchain.missing(toolchain.COMPILER):
    image = build(project, bare_metal=not port)
    print(image.kind, {hex(offset): file.name for offset, file in image.files.items()})

# %% [markdown]
# ## Emulate
#
# QEMU runs the cross-compiled engine and counts its instructions. It lacks the S3's vector
# instructions (PIE), so a trap handler carries them out, and each counts as one. Does the chip's
# code give the desktop's answer?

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
# `capsule firmware emulate IMAGE --json` prints the same run's `instructions` and `ram_bytes`.
#
# ### What does the vector unit buy?
#
# Here are both segmenters, and the models of later chapters, on one synthetic frame, with no early
# stop, in portable C and with PIE. No emulator gives cycles, so **our times are estimates**: they assume
# {glue:text}`firmware_cpi` cycles an instruction at {glue:text}`firmware_mhz` MHz. The paper's
# times were measured on a board, with the authors' own code and model.

# %% tags=["hide-input"]
if settings.mode == "stored" or settings.budget == "smoke" or absent:
    counted = results.load(counts.STORED)
else:
    counted = counts.measure(settings.data_dir)
    counted.save(settings.out_dir / "device" / "counts")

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
comparison.loc[("paper", "scalar"), "the paper's seconds"] = str(theirs["scalar"])
comparison.loc[("paper", "PIE"), "the paper's seconds"] = str(theirs["SIMD"])
comparison

# %% tags=["remove-cell"]
work = common["instructions"]
vector = counted.table.query("configuration == 'capsule' and kernels == 'pie'")
worst = vector.loc[vector["instructions"].idxmax()]
chapter.glue("firmware_cpi", estimate.CYCLES_PER_INSTRUCTION)
chapter.glue("firmware_mhz", estimate.MHZ)
chapter.glue("firmware_compiler", counted.record["compiler"])
chapter.glue("firmware_gain", work["capsule", "scalar"] / work["capsule", "PIE"], ".0f")
chapter.glue("firmware_paper_gain", work["paper", "scalar"] / work["paper", "PIE"], ".0f")
chapter.glue("firmware_their_gain", theirs["scalar"] / theirs["SIMD"], ".0f")
chapter.glue("firmware_cascade", work["paper", "PIE"] / work["capsule", "PIE"], ".0f")
chapter.glue("firmware_trials", len(vector))
chapter.glue("firmware_worst", worst["instructions"], ",")
chapter.glue("firmware_worst_ms", 1000 * estimate.seconds(worst["instructions"]), ".0f")
chapter.glue("firmware_spread", worst["instructions"] / vector["instructions"].min() - 1, ".1%")
chapter.glue("firmware_ram", vector["ram_bytes"].max() / 1024, ".0f")
chapter.glue("firmware_budget", counts.BUDGET["instructions"], ",")
chapter.glue("firmware_ram_budget", counts.BUDGET["ram_bytes"] // 1024)

# %% [markdown]
# PIE divides the instructions by {glue:text}`firmware_gain` for "capsule", and by
# {glue:text}`firmware_paper_gain` for "paper". Do not read that against the factor of
# {glue:text}`firmware_their_gain` that the paper measured. Our scalar code comes from gcc
# {glue:text}`firmware_compiler` for a smaller core, with no zero-overhead loops and no `min` or
# `max`, so Espressif's compiler should need fewer instructions. And a vector instruction may wait
# for its load. The cascade of "capsule" saves another factor of {glue:text}`firmware_cascade`.
#
# ### The worst frame
#
# A capsule must keep up with its worst frame. With no early stop every frame takes every step, so
# the pixels decide only a few branches, and the seed how many cells fire. We tried
# {glue:text}`firmware_trials` runs of "capsule" with PIE; all frames but WCEBleedGen's are
# synthetic.

# %% tags=["hide-input"]
vector.groupby("source")["instructions"].agg(runs="size", fewest="min", most="max")

# %% [markdown]
# The worst took {glue:text}`firmware_worst` instructions, {glue:text}`firmware_spread` more than
# the best. That is an estimated {glue:text}`firmware_worst_ms` ms, against a budget of
# {glue:text}`firmware_budget` instructions. The engine's code, weights, state, stack, frame and map
# take {glue:text}`firmware_ram` KiB of a budget of {glue:text}`firmware_ram_budget`. The
# application's built-in frame and ESP-IDF come on top.
#
# One image can hold several models. They run one after another, in the same memory. With each on
# its own worst frame:

# %% tags=["hide-input"]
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
# `flash` drives esptool: it writes, has the chip compute a digest of what it stored, compares, and
# restarts it. It replaces all that was on the board, the bootloader too. To try the bare-metal
# image first, `capsule firmware flash my-firmware --ram` runs it from RAM until the next reset.

# %%
from capsulelib.device.flash import flash
from capsulelib.device.mock import mock_bootloader
from capsulelib.device.quiet import quiet_esptool

if image and port:
    flash(image.parts(), str(port))
elif image:
    with mock_bootloader() as mock, quiet_esptool():  # esptool prints timings
        flash(image.parts(), mock.port)
    print("The mock's flash holds the image:", mock.flash.startswith(image.parts()[0]))

# %% [markdown]
# ## Send a frame
#
# The vector kernels have met only our own model of the vector unit, so the firmware does not trust
# them. At boot it runs a built-in frame with both sets of kernels, and falls back to the portable
# ones if the results differ, or if it crashed. It also counts the cycles of both runs. **If you
# have a board, those are the first true times**, and `capsule firmware send` prints them.
#
# With no board, the same application runs under QEMU behind a pseudo-terminal, as with
# `capsule firmware send --emulate my-firmware`. It has no clock there. Frames travel in
# [acknowledged, checksummed chunks](../book/reference/serial.md).

# %%
from contextlib import nullcontext

from capsulelib.device.board import connect
from capsulelib.device.send import report
from capsulelib.device.virtual import build_virtual, virtual_board

where, logits = "the desktop", desktop
if port or not absent:
    time.sleep(3 if port else 0)  # after a reset, USB needs a moment to come back
    line = nullcontext(str(port)) if port else virtual_board(build_virtual(project))
    with line as name, connect(name, timeout=600) as board:
        print(report(board))
        board.write(frame)
        logits = board.run(seed=settings.seed).logits
    where = "the board" if port else "the emulated board"
    print(f"{np.sum(logits != desktop)} of {desktop.size} logits differ from the desktop's.")

# %% tags=["hide-input"]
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
# | `No reply`, with a large model | The self-check runs the portable kernels once, and the table above says how long that may take at full speed. Raise `--timeout`. |
# | the port has another name after flashing | The reset reconnects USB. Leave `--port` out, and the board is found again. |
# | the program is gone after `--ram` | Any reset ends it, and some serial monitors reset the chip as they open. |
# | a serial monitor shows nothing | The self-check's line was printed before the monitor opened. `capsule firmware send` asks for it again. |
# | `DIFFER` or `CRASH` | The masks come from the portable kernels, slowly. Our reading of the vector unit may be wrong: please report it, with the chip's revision. |
# | `do not fit`, or `dram0_0_seg` overflows | Use fewer models, fewer channels or a smaller grid. Channels are stored in sixteens, so 17 cost as much as 32. |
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
# | ESP-IDF layer | read against the source, and compiled for syntax and types against the headers, of ESP-IDF v5.5.5 and esp32-camera v2.1.5 | it has never been linked or run. The workflow `firmware.yml` builds it with ESP-IDF and PlatformIO, once the repository is on GitHub |
# | camera and display | their pixel arithmetic is tested on a desktop | everything electrical |
# | flashing | esptool against a mock bootloader, also with a bit stored wrongly | the resets |
#
# `python -m capsulelib.device.counts` stores the counts anew, and a test fails when they are not
# those of the shipped weights and the present engine.
