# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Training and scoring the segmenter
#
# We train both automata to mark bleeding, and ask three questions. How well do they do on
# patients that they have met? How well on new ones? And how often do they raise an alarm on a
# healthy frame, which the paper never counts?
#
# By default the tables below are computed from stored per-frame results. `mode=evaluate` runs the
# shipped weights on `dataset`, and `mode=train` starts from scratch.
#
# %% tags=["parameters"]
mode = "stored"  # stored, evaluate or train
data_dir = ""  # empty: CAPSULE_DATA, then your cache folder
budget = "cpu"  # smoke, cpu or paper
device = "cpu"
seed = 0
out_dir = ""  # empty: runs/ in the working directory
dataset = "auto"  # wcebleedgen, kid2, phantom, or your folder of images with masks
borrow = True  # also train on Kvasir-Capsule and SEE-AI, where present

# %%
import pandas as pd
import torch

from capsulelib.book import chapter
from capsulelib.figures import colours, panels, segmentation
from capsulelib.tasks.bleeding import batches, metrics, sets, tables
from capsulelib.tasks.bleeding.study import Study

settings = chapter.start(mode, data_dir, budget, device, seed, out_dir)
study = Study(settings, dataset, borrow)

# %% [markdown]
# ## The leak, first
#
# Before we train anything, let us see what a score is worth. Here is a "model" that knows nothing
# about blood. It finds the training frame that looks most like the test frame, and copies its
# mask. Beside it is a colour rule: blood is where red is over 2.4 times green, and over 40.

# %%
rows = {name: study.result(name) for name in ("nearest-frame", "colour-rule")}
data = rows["colour-rule"].record["data"]
chapter.glue("segmenter_data", data)
tables.scores(tables.figures(rows)).rename_axis(columns=data)

# %% [markdown]
# These are scores on {glue:text}`segmenter_data`, at each frame's own size. Each is a mean over
# sources, and in brackets is its 95% interval from resampling sources. A *false alarm* is a
# healthy frame of an unseen source whose mask covers over 1% of it.
#
# On WCEBleedGen, copying beats the rule on seen sources, and fails on unseen ones. A test frame's
# neighbours in the video are in the training set, and they are nearly the same picture. So a
# held-out test set drawn frame by frame rewards memory. The rule has no memory, and scores alike
# on both. **The unseen-source figure is the one to believe.**
#
# ## What the models learn from
#
# Nine bleeding sources are few, and a network soon learns to tell the *patients* apart instead of
# finding blood. So every model in this book draws the same mixed batches:
#
# | kind | frames | masks |
# |---|---|---|
# | bleeding, healthy | the data set's own training rows | its own |
# | normal | Kvasir-Capsule and SEE-AI; the reddest are drawn most often | empty |
# | reddest | SEE-AI's class "bleeding" | made by a rule: the reddest part of the frame |
# | boxed | Kvasir-Capsule's angiectasias | made by a rule: an ellipse in the publisher's box |
# | stained | normal frames with synthetic blood | the stain |
#
# No frame is borrowed from the two Kvasir-Capsule videos that WCEBleedGen's blood comes from.
# SEE-AI names no patients, so we cannot rule out that it shares one with WCEBleedGen.
#
# A row's five models start from one that learned from the borrowed frames alone. No fold holds
# those out, so that work is done once.

# %%
pd.Series(batches.MIX, name="of 16 training frames").to_frame().T

# %% [markdown]
# Each frame is turned, mirrored and mildly recoloured. Here is a batch.

# %%
from pathlib import Path
from tempfile import TemporaryDirectory

with TemporaryDirectory() as scratch:
    torch.manual_seed(settings.seed)
    drawn = sets.load("phantom", settings.data_dir, Path(scratch))
    frames, masks = batches.Batches(drawn, fold=0).draw(8)
pairs = zip(frames.byte().numpy(), masks.numpy() > 0.5, strict=True)
pictures = {str(i): [frame, colours.overlay(frame, mask)] for i, (frame, mask) in enumerate(pairs)}
chapter.show_photos(
    panels.grid(pictures, "Synthetic frames: a batch of the phantom, and its masks")
)

# %% [markdown]
# ## Two automata
#
# Both learn from Dice loss plus binary cross-entropy, at 64×64. **"paper"** is eNCApsulateS as
# described: 18 channels, noise at the start, half of the cells firing, each batch duplicated. Two
# cores cannot give it the paper's training, so at `budget=cpu` it differs:
#
# | | the paper, and `budget=paper` | `budget=cpu` |
# |---|---|---|
# | batches | 48,500 of 4 frames: our reading of 1,000 epochs | 2,400 of 8 frames, the first 1,600 borrowed |
# | a sample | the whole frame | a 20×20 crop |
# | steps | 80, all with gradients | 10 to 80, the last 10 with gradients |
# | Adam's rate | 0.0016, × 0.9999 a batch | 0.005, falling in a line |
#
# It is always scored on whole frames, for 80 steps, the number that the paper's totals imply.
# **Its scores here are a floor for that design, and no verdict on the authors' model.**
#
# **"capsule"** adds a loss at each coarse level, and uses the Muon optimiser for its matrices. Its
# Dice loss weighs missed blood above a false mark, and has a term against any mark on a healthy
# frame. A fold takes minutes on one core.
#
# A closer fit to so few patients is a worse one to the next, so we hold it back: a short schedule,
# strong weight decay, dropout on the coarse levels, and a penalty on speckled logits. The learning
# rate never falls. What we keep is a running mean of the weights, over about a sixth of the run.
#
# It also *rehearses*. The shared start does better on new patients than a model that went on to
# learn WCEBleedGen's few. So we learn those gently, and add to each batch some bleeds in strange
# colours, with the masks that the start gives them. That leaves it timid, so at the end we raise
# its logits by a constant.

# %%
rows |= {name: study.result(name) for name in ("paper", "capsule")}
table = tables.figures(rows)
tables.scores(table).rename_axis(columns=data)

# %%
ours = table.loc["capsule"]
reached = {
    "Dice on seen sources ≥ 0.65": (ours["seen_dice"] >= 0.65, f"{ours['seen_dice']:.3f}"),
    "Dice on unseen sources ≥ 0.45": (ours["unseen_dice"] >= 0.45, f"{ours['unseen_dice']:.3f}"),
    "false alarms ≤ 10%": (
        ours["unseen_false_alarms"] <= 0.1,
        f"{ours['unseen_false_alarms']:.1%}",
    ),
    "bytes at int8 ≤ 47,152": (ours["weights"] <= 47_152, f"{ours['weights']:,.0f}"),
}
chapter.glue("segmenter_printed", table.loc["paper", "printed_dice"], ".3f")
pd.DataFrame(reached, index=["reached", f'"capsule" on {data}']).T.rename_axis(columns="our aim")

# %% [markdown]
# The paper's Dice is {glue:text}`segmenter_printed`, on KID2's vascular lesions, by a protocol
# like our seen-source one. That is other data, so the two figures do not rank the two models.
#
# The three aims pull against each other. In validation, training longer and without rehearsal
# raised the seen-source Dice, lowered the unseen one and raised the false alarms. We kept the
# recipe that serves a new patient.
#
# A mean over so few sources hides a great deal. Which of them are hard?

# %%
sources = {
    tables.TITLES[name]: metrics.by_source(rows[name].table.query("view == 'unseen'"))
    for name in ("colour-rule", "paper", "capsule")
}
figure = segmentation.by_source(sources, data)

# %% [markdown]
# WCEBleedGen's masks are coarse, and its sources differ in what counts as blood: one outlines a
# whole reddened wall, another a single clot. Frames of a source that a model never saw cannot tell
# it which is wanted.
#
# We chose the recipe and that constant, out of some dozens of runs, by training on folds 0 to 2 and
# validating on the training rows of folds 3 and 4, with a few more runs of model 4. We went back to
# that search after scorings that missed our aims. Those rows are part of the unseen-source figure,
# so **the figure flatters "capsule"**. The next chapter
# [takes them out](04_dice_against_size.ipynb#is-the-lead-real).

# %% [markdown]
# ## The masks
#
# Each frame below is segmented now, by the model that did not train on its source. The number is
# its Dice.

# %%
examples, caption = study.examples(4)
columns, notes = {"frame": [example.image for example in examples]}, {}
if examples[0].truth is not None:
    columns["true mask"] = [colours.overlay(e.image, e.truth) for e in examples]
for name in ("colour-rule", "paper", "capsule"):
    found = [(example, study.mask(name, example)) for example in examples]
    columns[tables.TITLES[name]] = [colours.overlay(e.image, mask) for e, mask in found]
    notes[tables.TITLES[name]] = [e.note(mask) for e, mask in found]
chapter.show_photos(panels.grid(columns, caption, notes))

# %% [markdown]
# ## On your own frames
#
# `capsule segment` uses a sixth "capsule" model, trained in the same way on all folds and on the
# test rows too. No frame of WCEBleedGen is left to score it on, so take the unseen-source figures
# above as its estimate.
#
# ```bash
# .venv/bin/capsule segment my-frames/ --out result/
# ```
#
# The same from Python, for an array:

# %%
from capsulelib.tasks.bleeding.segment import Segmenter

found = Segmenter()(examples[-1].image)
print(
    f"{caption}. The last one has {found.bleeding_fraction:.0%} blood, after {found.steps} steps."
)

# %% [markdown]
# To train on your own masks, rerun this chapter. A run that is killed resumes where it was.
#
# ```bash
# .venv/bin/papermill notebooks/03_segmenter.ipynb mine.ipynb -p mode train -p dataset my-set/
# ```
