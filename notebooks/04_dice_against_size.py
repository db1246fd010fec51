# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Dice against size
#
# The central claim of {cite:t}`encapsulate` is their Table 1: an automaton of a few kilobytes
# segments bleeding better than U-Nets that are hundreds of times its size, and nearly as well as
# nnU-Net {cite:p}`nnunet`. Does that hold on open data? We had no KID2, the paper's own set, so
# WCEBleedGen stands in.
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
models = ""  # such as capsule,resnet-18; empty: every row, or a few on the smoke budget

# %%
import pandas as pd

from capsulelib.book import chapter
from capsulelib.figures import colours, panels, segmentation
from capsulelib.tasks.bleeding import metrics, tables, unets
from capsulelib.tasks.bleeding.study import Study

settings = chapter.start(mode, data_dir, budget, device, seed, out_dir)
study = Study(settings, dataset, borrow)

# %% [markdown]
# ## The rows
#
# Every row is five models, trained on the folds, the 64×64 input and the mixed batches of
# [the last chapter](03_segmenter.ipynb).
#
# - **The U-Nets** are those of segmentation-models-pytorch, on timm's encoders. They get
#   Dice-BCE, and the shared start and the rehearsal of "capsule", with early stopping: the weights
#   that validate best are kept. An encoder is pretrained on ImageNet and frozen, as the paper says.
#   If its weights do not download for you, it is trained whole from scratch, and its row gets a †.
# - **nnU-Net** is nnunetv2 in 2D, with its own plan, network, loss and optimiser. It gets our
#   batches in place of its augmentation, no mirroring at test time, and **a short schedule**:
#   its own has 250,000 batches.
# - The paper has no rival of its own size, so we add two: the **colour rule**, and a **tiny
#   U-Net** with the log colour, about the weights and all the training frames of "capsule".

# %%
names = [name.strip() for name in models.split(",") if name.strip()] or tables.TABLE_1
if settings.mode == "train" and settings.budget == "smoke" and not models:
    names = ["tiny-unet", "colour-rule", "capsule"]
if settings.mode == "evaluate":
    names = [name for name in names if study.has_weights(name)]
rows = {name: study.result(name) for name in names}
table = tables.figures(rows)
data = rows[names[0]].record["data"]

# %% [markdown]
# ## Table 1
#
# Our figures are means over sources; ± is the standard deviation over frames, as in the paper.
# Its columns are its authors', on other data.

# %%
tables.accuracy(table, data)

# %% [markdown]
# The spread over frames does not say how sure a mean is. For that we resample sources. The last
# column pairs each row with "capsule", source by source.

# %%
shown = tables.scores(table).rename_axis(columns=data)
if "capsule" in rows:
    leads = pd.DataFrame([metrics.lead(rows["capsule"].table, row.table) for row in rows.values()])
    texts = ["{:+.3f} ({:+.2f} to {:+.2f})".format(*lead) for lead in leads.to_numpy()]
    shown['lead of "capsule", unseen'] = texts
    shown.iloc[names.index("capsule"), -1] = tables.BLANK
shown

# %%
for view in ("seen", "unseen"):
    ranked = table.sort_values(f"{view}_dice", ascending=False)
    best = [f"{row['title']} {row[f'{view}_dice']:.3f}" for _, row in ranked.head(3).iterrows()]
    print(f"Best on {view} sources of {data}: {', '.join(best)}")

# %% [markdown]
# Where an interval of the lead includes zero, these few sources cannot tell the two models apart.
# Our aim for "capsule" was to lead every row but nnU-Net on unseen sources, and to come within 0.02
# of that one.

# %%
if set(names) >= set(tables.TABLE_1):
    dice = table["unseen_dice"]
    for rival, slack in ((dice.drop(["capsule", "nnunet"]).idxmax(), 0), ("nnunet", 0.02)):
        lead = dice["capsule"] - dice[rival]
        verdict = "reached" if lead >= -slack else "missed"
        print(f"Against {table.loc[rival, 'title']} on {data}: {lead:+.3f}, {verdict}")

# %% [markdown]
# ## Is the lead real?
#
# The recipe of "capsule" was chosen on the training rows of WCEBleedGen's folds 3 and 4. Of its
# rivals, only the tiny U-Net had its schedule chosen there. None has its dropout or its penalty on
# speckle, and the U-Nets' Dice-BCE weighs a false alarm more. So here is the unseen-source Dice
# again, on those folds and on the three that took no part in the choice.

# %%
parts = tables.by_tuning(rows).sort_values("clean", ascending=False)
parts = parts.rename(index=table["title"]).rename_axis(columns=f"Dice, unseen sources of {data}")
parts.rename(columns={"tuning": "folds 3 and 4", "clean": "folds 0 to 2"}).round(3)

# %% [markdown]
# **On WCEBleedGen the lead comes from the folds that we chose on.** On the other four bleeding
# sources, nnU-Net and most U-Nets are ahead, and "capsule" is level with the colour rule. So
# Table 1 does not show that it beats them on new patients. Four sources cannot settle that either
# way; it needs more patients.
#
# If you want to do better, these did not raise its validation Dice at equal false alarms: learning
# from ResNet-18's answers or its features; wider masks; more cross-entropy; a loss on each frame's
# highest logit; noise in the state; a longer schedule; one more step; and averaging over turned
# frames.
#
# ## Size and cost
#
# What did each row cost? The paper gives the size of one model beside the Dice of five, so we give
# both. Bytes are float32, as theirs are.

# %%
tables.cost(table)

# %% [markdown]
# Our EfficientNets and MobileNetV2 are smaller than the paper's because timm's encoders leave out
# the last wide layer of the classifier.
#
# Is the comparison fair? The tiny U-Net gets as many training frames as "capsule". A large U-Net
# costs far more for each, so it gets fewer frames, and still more arithmetic:

# %%
large = table[table.index.isin(unets.ENCODERS)]
if "capsule" in rows and len(large):
    frames = large["frames"] / table.loc["capsule", "frames"]
    work = frames * large["macs"] / table.loc["capsule", "macs"]
    print(f'The large U-Nets got {frames.mean():.0%} of the training frames of "capsule",')
    print(f"and {work.min():.1f} to {work.max():.1f} times its forward multiply-adds.")

# %% [markdown]
# That is far less than the paper gave them. The curves show who was still improving when the budget
# ended. `budget=paper` on a GPU lifts that limit.

# %%
curves = {
    table.loc[n, "title"]: r.record["validation"] for n, r in rows.items() if "weights" in r.record
}
figure = segmentation.learning(curves, data)

# %% [markdown]
# ## Fig. 3
#
# Automata are green. The pale bars are 95% intervals.

# %%
figure = segmentation.dice_against_size(table, data)

# %% [markdown]
# ## Fig. 4
#
# From a tiny bleed to a very large one, each segmented now by the model that did not train on its
# source. The frames are picked by size alone, and the last row is the one of twenty on which our
# model does worst. Of the U-Nets only the tiny one ships. The others appear here once you have
# trained them into `out_dir`.

# %%
candidates, caption = study.examples(20)
examples = [candidates[i] for i in (0, 4, 9, 14, 19)]
columns, notes = {}, {}
if examples[0].truth is not None:
    ours = "capsule" if "capsule" in rows else names[-1]
    scores = [metrics.compare(study.mask(ours, e), e.truth)["dice"] for e in candidates]
    examples.append(candidates[scores.index(min(scores))])
    columns["true mask"] = [colours.overlay(e.image, e.truth) for e in examples]
for name in filter(study.has_weights, names):
    found = [(example, study.mask(name, example)) for example in examples]
    columns[tables.TITLES[name]] = [colours.overlay(e.image, mask) for e, mask in found]
    notes[tables.TITLES[name]] = [e.note(mask) for e, mask in found]
columns = {"frame": [example.image for example in examples]} | columns
chapter.show_photos(panels.grid(columns, f"{caption}. Numbers are Dice.", notes))

# %% [markdown]
# ## The table on KID2, or on your frames
#
# One command reruns it all. A fifth of the frames are held out, five models are trained on the
# rest, and the "seen" columns are their ensemble on the held-out frames: the paper's protocol.
# Models that are done are not trained again, so you may stop it and start it anew.
#
# ```bash
# make env EXTRAS=nnunet
# .venv/bin/papermill notebooks/04_dice_against_size.ipynb table.ipynb \
#     -p mode train -p dataset kid2 -p borrow False -p budget paper -p device cuda
# ```
#
# For your own frames, give their folder as `dataset`. KID2 names no patients, and your folder may
# not either. The folds then split frames, and the "unseen" columns are no test on new patients.
# This is the count for the table above:

# %%
unseen = rows[names[0]].table.query("view == 'unseen'")
shared = (unseen.groupby("source")["fold"].nunique() > 1).sum()
print(f"{shared} of the {unseen['source'].nunique()} sources of {data} are in more than one fold.")
