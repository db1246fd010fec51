# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Fine-tuning on a few frames
#
# You have a shipped model, your own hospital's frames, and an afternoon to outline some of them.
# What do 10, 30 or 100 masks buy? We compare {term}`fine-tuning` with two cheaper things: a new
# {term}`threshold`, which needs no mask, and training from scratch, which needs no shipped model.

# %% tags=["parameters", "remove-cell"]
mode = "stored"  # stored; evaluate and train both run the experiment
data_dir = ""  # empty: CAPSULE_DATA, then your cache folder
budget = "cpu"  # smoke, cpu or paper
device = "cpu"
seed = 0
out_dir = ""  # empty: runs/ in the working directory
dataset = "auto"  # wcebleedgen, phantom, or your folder of images with masks
label = ""  # of the lesion in your masks, such as 2 or red; empty: their only one

# %% tags=["hide-cell"]
import tempfile
from pathlib import Path

import numpy as np

from capsulelib import engine
from capsulelib.book import chapter
from capsulelib.device.generate import generate
from capsulelib.experiment import results
from capsulelib.experiment.settings import check
from capsulelib.figures import segmentation
from capsulelib.models.nca import weights
from capsulelib.tasks.bleeding import few_frames, metrics, shipped
from capsulelib.tasks.bleeding.study import Study

settings = chapter.start(mode, data_dir, budget, device, seed, out_dir)
study, finding = Study(settings, dataset, False, label), chapter.findings(settings)

# %% [markdown]
# ## From your masks to a board
#
# Fine-tuning is the usual training, begun at trained weights and with a lower learning rate. It is
# one option, and the result is a model like any other.
#
# ```bash
# .venv/bin/capsule train --dataset hospital/ --from shipped --folds all
# .venv/bin/capsule firmware generate --weights runs/bleeding/hospital-*/*/all.safetensors --out project/
# ```
#
# Here is the same in Python, for two batches of the {term}`phantom`.

# %%
scratch = tempfile.TemporaryDirectory()
small = Study(check("train", "", "smoke", "cpu", 0, scratch.name), "phantom")
small.start = "shipped"
tuned = small.path("multiscale", None)
project = generate(Path(scratch.name, "project"), [("tuned", engine.load(tuned))])
print(weights.load(tuned).record["command"])

# %% [markdown]
# ## A fair test
#
# The model must never have met the hospital, and the test must hold patients that nobody labelled.
# So we label frames of some {term}`sources <source>`, and test on the others:

# %% tags=["remove-input"]
chapter.source(few_frames.hospital)

# %% tags=["remove-input"]
result = study.result("fine-tuning")
record, table = result.record, metrics.by_labelled(result.table)
new = result.table.query("view == 'unseen'").drop_duplicates("frame")
print(f"Data: {record['data']}. Labelled sources: {', '.join(record['labelled_sources'])}.")
print(f"New sources: {', '.join(new['source'].unique())}, with {len(new):,} frames.")
print(f"Each model trains for {record['batches']} batches of {record['batch_size']}.")
finding("""
Our hospital is {term}`fold` 4 of WCEBleedGen, and the shipped model is the
{term}`multi-scale NCA` that trained on the other four. Its sources are model-labelled, and stand in
for patients. The camera is not new to that model, and its recipe was chosen partly on this fold.
Both favour the shipped row.
""")

# %% [markdown]
# Half of the labelled frames bleed, and half are healthy. {term}`Calibration <calibration>` takes
# the labelled sources' healthy frames, and aims at 5% {term}`false alarms <false alarm>`. All
# automata are scored on the int8 engine.

# %% tags=["remove-input"] mystnb={"image": {"alt": "Dice on the labelled patients' other frames, Dice on new patients, and false alarms, against the number of labelled frames. Fine-tuning and training from scratch are curves; the shipped model, calibration and the colour rule are level lines."}}
figure = segmentation.by_labelled(table, record["data"])

# %% tags=["remove-input"]
table.round(2).set_axis(["Dice, new", "false alarms, new", "Dice, labelled patients"], axis=1)

# %% tags=["remove-input"]
if settings.mode == "stored":
    old, most, bare = (
        table.loc[key] for key in [("shipped", 0), ("fine-tuned", 100), ("from scratch", 100)]
    )
    finding(f"""
**One patient's masks teach the model that patient, and cost it the others.** With 100 frames, Dice
on the labelled patient rises from {old.seen_dice:.2f} to {most.seen_dice:.2f}, and most of that
comes with the first ten. On new patients it falls from {old.unseen_dice:.2f} to
{most.unseen_dice:.2f}, below the colour rule, and false alarms rise from
{old.unseen_false_alarms:.0%} to {most.unseen_false_alarms:.0%}. A test on the labelled patient's
own frames would have shown only the gain.

The shipped start is still worth something: from scratch, {bare.unseen_false_alarms:.0%} of the
new healthy frames raise an alarm. Calibration all but ends the false alarms, and loses most of the
blood with them, since it too has met only one patient.

This is one draw of frames, with one bleeding source to learn from and two to test on. The schedule
was not tuned, it is short for a start from scratch, and no {{term}}`auxiliary frames` were mixed
in, as `capsule train` does where they are present. So it does not say what many patients would buy.
It says to spread your masks over patients, to hold some patients out, and to keep the shipped model
unless [`capsule evaluate`](../book/reference/evaluate.md) shows a gain on those.
""")

# %% [markdown]
# To draw these curves for your own frames, pass `-p mode train -p dataset hospital/`.
#
# ## Exercises
#
# **1.** How far did the two batches above move the weights? Compare `tuned` with the shipped file.

# %% tags=["solution", "hide-cell"]
before, after = (weights.load(path).tensors for path in (shipped.DEFAULT, tuned))
moved = max(np.abs(after[name] - before[name]).max() for name in before)
assert 0 < moved < 0.01  # the learning rate is still warming up
scratch.cleanup()

# %% [markdown]
# **2.** A higher threshold can only shrink a mask. In the stored result, find the threshold that
# calibration chose, and check each frame's marked area against the shipped model's.

# %% tags=["solution", "hide-cell"]
stored = results.shipped("bleeding/fine-tuning")
areas = stored.table.query("labelled == 0").pivot(index="frame", columns="model", values="area")
growth = areas["calibrated"] - areas["shipped"]
assert (growth * stored.record["logit_threshold"] <= 0).all() and growth.any()
