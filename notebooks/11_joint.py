# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # One automaton, and what it sends
#
# eNCApsulate trains one automaton for bleeding and another for depth. Both papers also want a capsule
# that sends only the frames that matter, and neither builds it. This chapter trains `joint`, which gives
# all three answers in one pass. It is the model of `capsule segment`, `capsule depth` and the firmware.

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
from capsulelib.device import estimate
from capsulelib.engine import policy
from capsulelib.experiment import results
from capsulelib.figures import colours, panels
from capsulelib.tasks.depth import maps
from capsulelib.tasks.depth import metrics as depth_metrics
from capsulelib.tasks.joint import batches, metrics, recipe
from capsulelib.tasks.joint.study import Study

settings = chapter.start(mode, data_dir, budget, device, seed, out_dir)
study, finding = Study(settings, chapter.text("dataset", dataset)), chapter.findings(settings)

# %% [markdown]
# ## Three channels of one state
#
# A {term}`cell` has many channels, and a segmenter reads only one. The joint automaton reads three: the
# {term}`logit` of blood, the logit of an anomaly, and disparity, which is the inverse of depth. The
# hidden channels serve all of them. Here is the shipped model, in int8, on one frame of each class. It
# may have trained on a real frame that is shown here.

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
# ## The recipe
#
# The automaton is a {term}`multi-scale NCA`, and it learns from scratch on
# [the MobileNet's split](10_mobilenet.ipynb#the-split), with the optimisers of
# [the multi-scale segmenter](03_segmenter.ipynb). These are its four levels.

# %%
pd.DataFrame(recipe.CONFIG.levels)

# %% [markdown]
# Every batch has the same mix of frames.

# %% tags=["remove-input"]
chapter.source(batches.Mix)

# %% [markdown]
# Only WCEBleedGen has masks, and those are of a few patients. SEE-AI has the bleeding frames of many
# more, but no masks. So we take each one's reddest part.

# %% tags=["remove-input"]
chapter.source(batches.redness)

# %% tags=["remove-input"]
chapter.source(batches.reddest_part)

# %% [markdown]
# The anomaly maps come from [the MobileNet's teacher](10_mobilenet.ipynb#a-teacher-that-turns-labels-into-maps),
# and the depth of real frames from [the substitute depth teacher](08_depth.ipynb). So most targets are
# {term}`model-labelled`. Colours are jittered only mildly, since strong changes teach a model to ignore
# the very colour of blood.
#
# The loss for blood has three terms. The last is on the frame's highest cells, because a few wrong cells
# cost little in the other two, and yet they are a false alarm.

# %% tags=["remove-input"]
chapter.source(recipe.blood_loss)

# %% [markdown]
# The anomaly channel learns likewise, and depth has [the depth chapter's](08_depth.ipynb) loss.

# %% tags=["remove-input"]
chapter.source(recipe.anomaly_loss)

# %% tags=["remove-input"]
chapter.source(recipe.loss)

# %% [markdown]
# The automaton learns neither blood nor anomalies from WCEBleedGen's healthy frames, so those stand in for
# a new camera. That is only roughly true, since its teacher saw some of them. With the validation sources,
# they set the {term}`thresholds <threshold>`. For blood, no set may have over 5% false alarms, where an
# alarm is a mask over 1% of the frame. The other settings are these.

# %% tags=["remove-input"]
chapter.source(recipe.Settings)

# %% [markdown]
# ## The results
#
# These are test figures of the *first fit*, which saw only the training sources, in int8. What ships is
# a {term}`refit`: the same model, trained on with every source but five videos, and with a threshold
# for blood that is no lower. {term}`Dice` is a mean
# over sources. The column "found at 5%" takes the threshold that gives 5% false alarms on that very
# set; for the colour rule, that is a threshold on the area that it marks.
#
# **The last column may be flattered.** The anomaly teacher was chosen in trials that saw test scores, and
# we scored this test a second time after changing [the early stop](#stop-when-nothing-is-there).

# %%
chapter.announce(study, models=["joint"])
figures = metrics.summarise(study.result("joint").table)

# %% tags=["hide-input"]
TITLES = {
    "dice": ("Dice", ".3f"),
    "recall": ("bleeding frames found", ".0%"),
    "false_alarms": ("false alarms", ".0%"),
    "recall_at_5": ("found at 5%", ".0%"),
    "anomaly_auroc": ("AUROC for any lesion", ".3f"),
}
shown = {
    title: figures[key].map(f"{{:{form}}}".format, na_action="ignore")
    for key, (title, form) in TITLES.items()
}
pd.DataFrame(shown).fillna("–").rename_axis([None, None])

# %% tags=["remove-input"]
stored = metrics.summarise(results.shipped("joint/joint/scores").table)
for key, name in {"joint": "joint", "rule": "colour rule"}.items():
    chapter.glue(f"{key}_dice", stored.loc[("wcebleedgen", name), "dice"], ".3f")
    chapter.glue(f"{key}_found", stored.loc[("see-ai", name), "recall_at_5"], ".0%")
lead = stored["dice"]["wcebleedgen", "joint"] - stored["dice"]["wcebleedgen", "colour rule"]
finding(f"""
At 5% false alarms it finds more bleeding frames than the colour rule. **Its outlines are worse**:
its Dice is {-lead:.3f} lower, on four sources with coarse masks. Our threshold is strict, for the
sake of new cameras, and that makes small masks smaller.

For lesions of any kind, its AUROC on SEE-AI is
{stored["anomaly_auroc"]["see-ai", "joint"]:.2f}, well
below [the MobileNet's](10_mobilenet.ipynb#the-results). At 64 pixels, a small erosion is a few
cells.
""")

# %% [markdown]
# Depth is scored by {term}`rank correlation` on synthetic frames, which have true depth. Neither fit saw
# these, and the table is the stored one in every `mode`. **We have no true depth from a patient.**

# %% tags=["hide-input"]
ranks = depth_metrics.summarise(results.shipped("joint/depth/scores").table)["spearman"].unstack(0)
chapter.glue("joint_depth", ranks.loc["joint", "simcol3d"], ".2f")
chapter.glue("darker_depth", ranks.loc["darker", "simcol3d"], ".2f")
ranks.rename(
    columns={"phantom": "the phantom", "simcol3d": "SimCol3D, ten frames"},
    index={"darker": "darker is farther", "centre": "the centre is farther"},
).round(3).rename_axis(index=None, columns=None)

# %% [markdown]
# ## What to send
#
# A frame's score is the sum of its 32 highest anomaly cells, and a score from 0 up is an *alarm*. The
# frame is sent, with a frame of *context* before and after it. A *heartbeat* goes out when nothing has
# for a while, so that the doctor can tell a quiet capsule from a dead one. While the capsule rests, a
# run of like alarms [is thinned](../book/reference/firmware.md#which-frames-are-sent), but its first
# alarm is always sent.

# %%
example, rule = [0, 0, 0, 9, 0, 0, 0, 0, 0, 0, 7, 8, 0, 0], policy.Policy(threshold=5, heartbeat=4)
pd.DataFrame(policy.decide(example, rule)).assign(sent=policy.sent(example, rule)).T

# %% [markdown]
# The backlog counts earlier frames that go out after all. The firmware has no radio and keeps no earlier
# frame: it reports its decision, and a real capsule would need a buffer. A test holds its C equal to this
# Python.
#
# We replay the default firmware, with the shipped weights, on three recordings of Kvasir-Capsule that no
# fit has seen. A *lesion* is a run of frames with one label, and it is kept if any of them is sent. The
# rival looks at nothing, and sends at least as many normal frames. **We changed the early stop after it
# lost one of these lesions**, so the first row is no independent test.

# %% tags=["hide-input"]
played = results.shipped("joint/recordings/scores").table
sent = metrics.sending(played)
chapter.glue("joint_lesions_kept", sent["kept"].iloc[0], ".0%")
chapter.glue("joint_normal_sent", sent["normal_sent"].iloc[0], ".0%")
chapter.glue("nth_lesions_kept", sent["kept"].iloc[1], ".0%")
shown = sent[["kept", "normal_sent"]].map("{:.0%}".format)
shown.set_axis([f"kept, of {sent['lesions'].iloc[0]:.0f} lesions", "normal frames sent"], axis=1)

# %% [markdown]
# These are clips of three patients, and their normal frames are clean mucosa. A whole examination also
# has the stomach, bubbles and dirt, of which the model will send more. **A frame that is dropped is
# lost**, so this model should not decide alone what a doctor never sees. We count frames, and claim no
# saving of energy.
#
# ## Stop when nothing is there
#
# Every level answers, so a run can end after a coarse one, if all its blood and anomaly logits lie below
# `healthy_below`. It never ends after the first level, since a small lesion does not show on 8 × 8 cells.
# We learned that from one of the three recordings, so their count below is no independent test. The limit
# is chosen so that no true alarm among the validation frames is cut short.

# %% tags=["remove-input"]
chapter.source(recipe.healthy_below)

# %% [markdown]
# A run that stops has only a coarse depth. So if the frame is sent after all, the firmware takes the
# remaining levels from where it stopped. Below are the means over each of Kvasir-Capsule's three
# recordings. A frame's instructions are those that its levels take on a synthetic frame under
# [the emulator](07_firmware.ipynb). **Nothing has run on a board**, so the rates are estimates.

# %% tags=["hide-input"]
counted = results.shipped("device/counts").table.query("configuration == 'joint'")
counted = counted.query("kernels == 'pie' and source.str.startswith('phantom') and seed == 0")
by_steps = counted.groupby("steps")["instructions"].max()
each = pd.DataFrame(
    {
        "stops early": played["steps"] < by_steps.index.max(),
        "sent": played["sent"],
        "million instructions": played["steps"].map(by_steps).mask(played["sent"], by_steps.max()),
    }
)
NAMES = {"d369": "bleeding", "eb02": "erosions", "fe5d": "healthy"}
means = each.groupby(played["source"].str[:4].map(NAMES).rename(None)).mean()
means.loc["sending every frame"] = [0, 1, by_steps.max()]
means["estimated frames a second"] = 1 / means["million instructions"].map(estimate.seconds)
means["million instructions"] /= 1e6
means.round(2)

# %% tags=["remove-input"]
found = played.query("lesion > 0").groupby("lesion")[["triage", "full"]].max() >= 0
lost = (found["full"] & ~found["triage"]).sum()
finding(
    f"The full pass raises an alarm for {found['full'].sum()} lesions. The early stop loses {lost}."
)

# %% [markdown]
# ## On your own frames
#
# ```bash
# .venv/bin/capsule segment my-frames/ --out masks/
# .venv/bin/capsule firmware generate --out my-firmware/
# .venv/bin/capsule train-joint joint joint-refit depth recordings   # repeat this chapter's results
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
