# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Three answers from one pass
#
# We have an automaton for bleeding, one for [depth](08_depth.ipynb) and one that decides
# [what to send](11_joint.ipynb). On the chip they run one after another, on the same pixels. Can one
# automaton, `joint`, do the work of all three? What does it save, and what does it lose?

# %% tags=["parameters", "remove-cell"]
mode = "stored"  # stored, evaluate or train
data_dir = ""  # empty: CAPSULE_DATA, then your cache folder
budget = "cpu"  # smoke, cpu or paper
device = "cpu"
seed = 0
out_dir = ""  # empty: runs/ in the working directory
dataset = "auto"  # all, see-ai, kvasir-capsule, phantom, or your folder of class folders

# %% tags=["hide-cell"]
import numpy as np
import pandas as pd

from capsulelib import engine
from capsulelib.book import chapter
from capsulelib.data import samples, view
from capsulelib.device import counts, estimate
from capsulelib.experiment import results
from capsulelib.figures import colours, panels
from capsulelib.tasks.anomaly import sending
from capsulelib.tasks.depth import maps
from capsulelib.tasks.depth import metrics as depth_metrics
from capsulelib.tasks.joint import lessons, recipe, tables
from capsulelib.tasks.joint.study import Study
from capsulelib.tasks.transfer.tables import cell

settings = chapter.start(mode, data_dir, budget, device, seed, out_dir)
study, finding = Study(settings, dataset), chapter.findings(settings)

# %% tags=["remove-input"]
chapter.announce(study)

# %% [markdown]
# ## Three channels of one state
#
# A {term}`cell` has many channels, and a segmenter reads only the first. The joint automaton reads
# three: the {term}`logit` of blood, the logit of an anomaly, and disparity. The hidden channels serve
# all of them. Here is the shipped model, in int8, on one frame of each class.

# %%
images, caption = samples.of_each_class(settings.data_dir, settings.seed)
frames = np.stack([view.shrink(image) for image in images.values()])

model = engine.load("joint")
blood, anomaly, disparity = (
    engine.run(model.as_task(task), frames).logits for task in ("bleeding", "triage", "depth")
)

# %% tags=["remove-input"] mystnb={"image": {"alt": "One frame of each class with its bleeding mask, above its anomaly map and its depth map."}}
columns = {
    name: [
        colours.overlay(frame, blood[i] > 0),
        colours.channel(anomaly[i], 4),
        colours.nearness(maps.depth(np.where(view.inside(frame), disparity[i], np.nan))),
    ]
    for i, (name, frame) in enumerate(zip(images, frames, strict=True))
}
title = f"{caption}.\nRows: the mask; anomaly, red is suspect; depth, bright is near."
chapter.show_photos(panels.grid(columns, title))

# %% [markdown]
# Python runs it once for each map. The chip runs it once, and reads three channels.
#
# ## Two teachers
#
# The frames and their split are those of the distilled segmenter. Its teacher draws the masks and the
# anomaly maps, and [the substitute depth teacher](08_depth.ipynb#the-teacher) the depth, so most targets are
# {term}`model-labelled`. Both teachers are heads on DINOv2, so one pass of it labels a frame for both. A few
# frames of each batch are synthetic, and teach only depth: the {term}`phantom`, and flat walls.
#
# We start from the distilled segmenter, and give its rules more units. A new unit's outgoing weights
# are zero, so it changes nothing at first, as in Net2Net's function-preserving growth {cite:p}`net2net`.
# Where the new model updates its cells oftener, each update is made smaller.

# %% tags=["remove-input"]
chapter.source(recipe.grow)

# %% [markdown]
# The loss is the segmenter's, plus that of depth, plus two for anomalies. One is on the teacher's map,
# where a lesion's cells count twice. The other is on the frame's score: the mean of its highest cells.
# Each level must answer, not only the last. Training ends with a stage at a lower learning rate, and
# with little weight decay. We chose the shipped model's settings on the validation sources:

# %% tags=["remove-input"]
first, last = recipe.SCHEDULES["cpu"]
chosen = {
    "real frames in a batch": sum(lessons.REAL.values()),
    "synthetic frames in a batch": lessons.BATCH - sum(lessons.REAL.values()),
    "batches of the first stage": first.batches,
    "batches of the last stage": last.batches,
    "its learning rate, as a share of the first's": recipe.LATE_RATE,
    "its weight decay": recipe.LATE_DECAY,
    "MAP_WEIGHT": recipe.MAP_WEIGHT,
    "DEPTH_WEIGHT": recipe.DEPTH_WEIGHT,
    "COARSE_WEIGHT": recipe.COARSE_WEIGHT,
}
pd.Series(chosen).map("{:,g}".format).to_frame("setting")

# %% tags=["remove-input"]
chapter.source(recipe.loss)

# %% [markdown]
# ## Stop when nothing is there
#
# Every level answers, so a run can stop early. After each coarse level, the engine asks:

# %% tags=["remove-input"]
chapter.source("core/engine.c", "static bool looks_healthy(")

# %% [markdown]
# `healthy_below` is chosen on validation frames, so that one alarm in fifty would be cut short. A run
# that stops has no fine depth. So if the policy sends the frame after all, [as context or as a heartbeat](11_joint.ipynb#the-policy),
# the firmware takes the remaining levels from where it stopped:

# %% tags=["remove-input"]
chapter.source("app/infer.c", "void app_finish(")

# %% [markdown]
# ## What does it lose?
#
# All models run in int8, and the *separate* ones are the shipped segmenter, depth automaton and
# {term}`triage model`. The joint model and the segmenter share a teacher that was
# [designed after a look at test scores](10_mobilenet.ipynb#first-the-split).
#
# First the masks. {term}`Dice` is a mean over sources that no model here trained
# on, and an alarm is a mask over 1% of the frame.

# %% tags=["remove-input"]
masks = tables.masks(study.result("masks").table)
shown = masks.reindex(columns=["dice", "recall", "false_alarms"]).map(cell)
shown.columns = ["Dice", "bleeding frames found", "false alarms"]
shown.rename_axis([None, None])

# %% [markdown]
# Then the {term}`rank correlation` of depth. The real frames are from the test sources of Kvasir-Capsule
# and SEE-AI, and have only the substitute teacher's depth. The separate model trained on some of those sources, and the joint one on none.

# %% tags=["remove-input"]
ranks = depth_metrics.summarise(study.result("depth").table)["spearman"].unstack(0)
DATA = {"phantom": "phantom, synthetic", "simcol3d": "SimCol3D, synthetic"}
DATA["teacher"] = "real frames"
RULES = {"darker": "darker is farther", "centre": "the centre is farther"}
ranks.rename(columns=DATA, index=RULES).round(3).rename_axis(index=None, columns=None)

# %% [markdown]
# Last, what to send, with the early stop on. The joint model's {term}`threshold` sends a fifth of the
# normal frames of the validation videos. The last column is the best case: the threshold that sends a
# fifth of that very test set's. SEE-AI has only stills, so each abnormal frame is a lesion.

# %% tags=["remove-input"]
scored = study.result("joint").table
sent = tables.triage(scored)
if len(videos := scored.query("set == 'kvasir-capsule'")):
    videos = sending.in_order(videos)
    sent.loc[("kvasir-capsule", "every 5th frame"), :] = sending.every_nth(videos, [5]).loc[5]
shown = sent.sort_index().map(cell)
shown.set_axis(["AUROC", "normal frames sent", "lesions kept", "kept at 20% sent"], axis=1)

# %% tags=["remove-input"]
dropped = 1 - tables.triage(results.shipped("joint/joint").table).loc["see-ai", "lesions_kept"]
finding(f"""
The joint automaton outlines blood as well as the segmenter, and finds more of SEE-AI's bleeding
frames. **It loses some depth**: most on the phantom, of which its batches hold fewer frames, and
little on SimCol3D and on real frames. On Kvasir-Capsule it keeps fewer lesions than the
triage model. On SEE-AI **it drops {dropped["joint"]:.0%} of the abnormal frames, and the triage
model {dropped["separate"]:.0%}**, so neither should decide alone what a reader never sees.
""")

# %% [markdown]
# ## What does it save?
#
# These are stored counts of the shipped models under [the emulator](07_firmware.ipynb#emulate), on the
# worst frame and with all three maps. **Nothing has run on a board**, so the times are estimates.

# %% tags=["remove-input"]
counted = results.shipped("device/counts").table
totals = counts.totals(counted)
worst = totals.loc[["joint", "all three"]].rename({"all three": "separate"})
pd.DataFrame(
    {
        "million instructions": (worst["instructions"] / 1e6).round(2),
        "weights, kB": (worst["blob_bytes"] / 1000).round(1),
        "RAM, KiB": (worst["ram_bytes"] / 1024).round(1),
        "estimated frames a second": (1 / worst["instructions"].map(estimate.seconds)).round(1),
    }
)

# %% [markdown]
# Most frames are not the worst. A frame that is dropped needs only its score, from either firmware. So we
# replay the policy on three recordings of Kvasir-Capsule, and give each frame the count of the levels that
# it took. The policy's own arithmetic is left out on both sides.

# %% tags=["remove-input"]
played = results.shipped("joint/recordings").table
by_steps = counted.query("configuration == 'joint' and kernels == 'pie'").groupby("steps")
costs = tables.costs(played, by_steps["instructions"].max(), totals["instructions"])
each = pd.DataFrame(
    {
        "joint: stops early": played["steps"] < recipe.CONFIG.steps,
        "joint: sent": played["joint"],
        "separate: sent": played["separate"],
        "joint: million instructions": costs["joint"] / 1e6,
        "separate: million instructions": costs["separate"] / 1e6,
    }
)
NAMES = {
    "d369e4f163df4aba": "bleeding",
    "eb0203196e284797": "erosions",
    "fe5d372e43f94f68": "healthy",
}
each.groupby(played["source"].map(NAMES).rename(None)).mean().T.assign(all=each.mean()).round(2)

# %% [markdown]
# Neither the joint model nor the triage model learned from these videos. The first two hold clips
# of lesions, so a whole examination is more like the third.
#
# ## On your own frames
#
# It is the model of the default firmware.
#
# ```bash
# .venv/bin/capsule segment my-frames/ --out masks/ --weights joint    # also: depth, score
# .venv/bin/capsule firmware emulate frame.png --weights joint --no-depth
# .venv/bin/capsule firmware generate --out my-firmware/
# .venv/bin/capsule train-joint --dataset my-classes/ --from shipped
# ```
#
# ## Exercises
#
# **1.** Raise `healthy_below` by one logit. Can a frame then take more steps?

# %% tags=["solution", "hide-cell"]
from capsulelib.models.nca.config import Stop

usual, hasty = (
    engine.run(model, frames, stop=Stop(healthy_below=model.stop.healthy_below + more)).steps
    for more in (0, 1)
)
assert (hasty <= usual).all()  # the levels before a stop are the same, so it can only come sooner
print(usual, hasty)
