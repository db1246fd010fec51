# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # An engine in eight bits
#
# The automata so far ran in PyTorch, in float. A capsule's processor has a few hundred kilobytes,
# and its vector unit multiplies only integers. In this chapter we turn a trained automaton into
# bytes, see what that changes, and run those bytes on one small C engine: the one that
# `capsule segment` uses, and that the next chapter puts on a chip.
#
# With `mode` other than `stored`, and `budget` other than `smoke`, the benchmark at the end runs on
# your machine, which takes about a minute.

# %% tags=["parameters"]
mode = "stored"  # stored, evaluate or train
data_dir = ""  # empty: CAPSULE_DATA, then your cache folder
budget = "cpu"  # smoke, cpu or paper
device = "cpu"
seed = 0
out_dir = ""  # empty: runs/ in the working directory
dataset = "auto"  # wcebleedgen, kid2, phantom, or your folder of images with masks
weights = ""  # a .safetensors file of yours; empty: the shipped model

# %%
import json

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch

from capsulelib import engine
from capsulelib.book import chapter
from capsulelib.data import paths, phantom, view, wcebleedgen
from capsulelib.data.files import write_whole
from capsulelib.data.images import read_image
from capsulelib.engine import bench, blob, reference
from capsulelib.errors import CapsuleError
from capsulelib.models.nca.model import NCA
from capsulelib.models.nca.weights import load
from capsulelib.tasks.bleeding import metrics, shipped, tables
from capsulelib.tasks.bleeding.study import Study

settings = chapter.start(mode, data_dir, budget, device, seed, out_dir)

# %% [markdown]
# ## From floats to bytes
#
# To hold a number in eight bits we must know its range. `quantise` runs the float automaton on a
# few synthetic frames, notes the range of every activation, and folds those scales into the
# weights. What is left for the chip is to multiply bytes, add, shift and clip. There is no
# further training.

# %%
trained = load(str(weights) or shipped.DEFAULT)
model = engine.quantise(trained)

chapter.glue("engine_float_bytes", sum(t.nbytes for t in trained.tensors.values()), ",")
chapter.glue("engine_blob_bytes", len(model.blob), ",")
pd.DataFrame(
    {
        "grid": level.size,
        "steps": level.steps,
        "channels": level.channels,
        "hidden units": len(level.hidden.bias),
        "int8 weights": sum(v.weights.size for v in (level.banks, level.hidden, level.update)),
    }
    for level in model.levels
).rename_axis("level")

# %% [markdown]
# The float weights take {glue:text}`engine_float_bytes` bytes. The integer model, with its biases,
# tables and checksum, is a *blob* of {glue:text}`engine_blob_bytes`. Does it still see the same?

# %%
if paths.has_files(settings.data_dir / "wcebleedgen"):
    rows = wcebleedgen.read(settings.data_dir / "wcebleedgen")
    rows = rows.sample(frac=1, random_state=settings.seed).sort_values("bleeding", kind="stable")
    images = [read_image(path) for path in rows["image"].tail(16)]
    credit = "real frames of WCEBleedGen (Handa et al.)"
else:
    images = [phantom.render(settings.seed + 100 + i, category="blood").image for i in range(16)]
    credit = "synthetic frames of the phantom"
frames = np.stack([view.shrink(image, model.size) for image in images])

in_int8 = engine.run(model, frames, settings.seed).logits
with torch.no_grad():
    in_float = NCA.from_weights(trained)(torch.from_numpy(frames).float(), settings.seed).numpy()

# %% tags=["hide-input"]
limit = np.abs(in_float).max()
maps = {"float": in_float, "int8": in_int8, "int8 − float": in_int8 - in_float}
figure, axes = plt.subplots(4, 6, figsize=(8, 5.4), subplot_kw={"xticks": [], "yticks": []})
for column, frame in zip(axes.T, frames, strict=False):
    column[0].imshow(frame)
for row, (name, logits) in zip(axes[1:], maps.items(), strict=True):
    for axis, values in zip(row, logits, strict=False):
        shown = axis.imshow(values, cmap="RdBu_r", vmin=-limit, vmax=limit)
    row[0].set_ylabel(name)
figure.colorbar(shown, ax=axes[1:], label="logit: above 0 is blood", shrink=0.7)
figure.suptitle(f"Float and int8 on {credit}", fontsize=10)
chapter.show_photos(figure)

chapter.glue("engine_frames", f"{len(frames)} {credit}")
chapter.glue("engine_same_pixels", np.mean((in_int8 > 0) == (in_float > 0)), ".1%")

# %% [markdown]
# On {glue:text}`engine_frames`, the two masks agree at {glue:text}`engine_same_pixels` of the
# pixels. Both models draw their noise and their firing cells from the same integer hash, so the
# bottom row is rounding and saturation alone. What does that cost over the whole protocol?

# %%
study, scores = Study(settings, dataset), {}
for name in ("paper", "capsule"):
    for kind, result in (("float", study.result(name)), ("int8", study.quantised(name))):
        scores[tables.TITLES[name], kind] = metrics.summarise(result.table)
names = {
    "seen_dice": "Dice, seen",
    "unseen_dice": "Dice, unseen",
    "unseen_false_alarms": "false alarms",
}
scores = pd.DataFrame(scores).T[list(names)].rename(columns=names)
change = scores.xs("int8", level=1) - scores.xs("float", level=1)
chapter.glue("engine_change", change.filter(like="Dice").min().min(), "+.3f")
scores.round(3).rename_axis(columns=result.record["data"])

# %% [markdown]
# At worst, eight bits change a Dice by {glue:text}`engine_change`. We aimed at losing at most 0.01.
#
# ## Updates smaller than one step
#
# Our cascade keeps its state between −1 and 1 and takes a few large steps, which suits eight bits.
# The paper's automaton has no bound, and takes many small steps. Say a cell wants to grow by 0.3
# of an integer step, forty times. What does rounding make of that?

# %%
wish, steps = 0.3, 40
dither = np.random.default_rng(settings.seed).random((1000, steps))
pd.Series(
    {
        "exact": wish * steps,
        "rounded to the nearest": round(wish) * steps,
        "rounded at random, mean of 1,000 cells": np.floor(wish + dither).sum(1).mean(),
    }
).round(1).to_frame("growth")

# %% [markdown]
# Rounded to the nearest, the cell never moves. So for an unbounded state the engine adds a random
# fraction before it rounds down. The fraction comes from the hash that it has already computed to
# see whether the cell fires.
#
# ## One answer on every processor
#
# Integer sums do not depend on the order of their terms. So we can ask more than "close": plain
# C, two kinds of x86 vector code and the chip's own must each give the very bytes of a short
# definition in numpy. The next cell checks those that this computer runs.

# %%
expected = reference.run(model, frames, settings.seed).logits
differing = sum(
    np.count_nonzero(engine.run(model, frames, settings.seed, kernels=name).logits != expected)
    for name in engine.KERNELS
)
print(f"{differing} of {expected.size:,} outputs differ from the reference.")

# %% [markdown]
# The tests do the same for the chip's kernels under an emulator, and for random models of odd
# sizes. This is what lets us score the engine on a desktop and quote the score for the chip.
#
# A blob travels over a serial line and lies in flash, so the engine checks it before it runs.
# Let us flip one bit.

# %%
damaged = bytearray(model.blob)
damaged[len(damaged) // 2] ^= 1
try:
    blob.parse(bytes(damaged))
except CapsuleError as error:
    print(error)

# %% [markdown]
# ## How fast is it on a desktop?
#
# `capsule bench` times one frame of the paper's automaton on one thread. A slow rival would make
# any engine look good, so PyTorch, `torch.compile` and ONNX Runtime each try three ways to write a
# step. `dense` computes every cell and masks the result. `gather` sends only the cells that fire
# through the MLP, and `taps` also perceives only those. The rivals run in float32.

# %%
if settings.mode == "stored" or settings.budget == "smoke":
    record = json.loads((chapter.ASSETS / "engine" / "bench.json").read_bytes())
else:
    record = {**bench.run(seed=settings.seed), "command": "bench.run()"}
    write_whole(settings.out_dir / "engine" / "bench.json", json.dumps(record, indent=1).encode())
assert record["format_version"] == bench.VERSION
print(f"{record['command']}\n{record['processor']}, one thread; {record['data']}")

# %% tags=["hide-input"]
figure, axis = plt.subplots(figsize=(7, 3.8))
for owner, times in record["variants"].items():
    names = [f"{owner}: {name}" for name in times]
    bars = axis.barh(names, [1000 * seconds for seconds in times.values()])
    axis.bar_label(bars, fmt="%.0f", padding=3)
axis.invert_yaxis()
axis.set_xlabel("milliseconds a frame: {steps} steps of {size} × {size}".format(**record["shape"]))
plt.show()

speedup, share = record["speedup"], record["share_of_peak"]
chapter.glue("engine_kernels", record["kernels"])
chapter.glue("engine_ms", 1000 * record["seconds"]["native"], ".1f")
chapter.glue("engine_over_eager", speedup["torch"], ".1f")
chapter.glue("engine_over_compiled", min(speedup["torch_compile"], speedup["onnxruntime"]), ".1f")
chapter.glue("engine_share", f"{share:.0%}" if share else "an unmeasured share")

# %% [markdown]
# With its {glue:text}`engine_kernels` kernels the engine takes {glue:text}`engine_ms` ms. That is
# {glue:text}`engine_over_eager` times as fast as the best eager PyTorch, and
# {glue:text}`engine_over_compiled` times as fast as the better of `torch.compile` and ONNX Runtime.
# The model's multiply-adds come to {glue:text}`engine_share` of what the core can do when it does
# nothing else.
#
# Part of the gain is the format: one instruction multiplies four times as many bytes as floats.
# The rest is that a cell goes through perception, MLP and update in one pass, and that a cell
# which does not fire costs little more than a hash. The portable kernels, which Arm and macOS get,
# leave the vector code to the compiler, and the chart shows what that costs.
#
# [The reference page](../book/reference/engine.md) has the arithmetic, the blob's format and the C
# interface.
