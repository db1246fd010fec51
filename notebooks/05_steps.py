# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # How many steps?
#
# An automaton pays for its size in steps. {cite:t}`encapsulate` stop a frame's run once its
# {term}`hidden channels <hidden channel>` have settled, and report five times fewer steps on a
# recording, at the same quality. Is it the rule that saves them, or would any early stop do?

# %% tags=["parameters", "remove-cell"]
mode = "stored"  # stored, evaluate or train
data_dir = ""  # empty: CAPSULE_DATA, then your cache folder
budget = "cpu"  # smoke, cpu or paper
device = "cpu"
seed = 0
out_dir = ""  # empty: runs/ in the working directory
dataset = "auto"  # wcebleedgen, kid2, phantom, or your folder of images with masks
label = ""  # of the lesion in your masks, such as 2 or red; empty: their only one

# %% tags=["hide-cell"]
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch

from capsulelib.book import chapter
from capsulelib.data import phantom
from capsulelib.experiment import results
from capsulelib.figures import steps as figures
from capsulelib.models.nca import stopping
from capsulelib.models.nca.config import Stop
from capsulelib.tasks.bleeding import metrics
from capsulelib.tasks.bleeding.study import Study

settings = chapter.start(mode, data_dir, budget, device, seed, out_dir)
study, finding = Study(settings, dataset, label=label), chapter.findings(settings)
result = study.result("steps")
runs, recording = result.table, result.record["recording"]
policies = metrics.by_policy(runs)


def one(model, policy, setting):
    return runs.query("model == @model and policy == @policy and setting == @setting")


def show(names):
    """Some rows of `policies`, under readable names."""
    table = policies.loc[list(names.values())].set_axis(list(names))
    formats = {
        "total_steps": ("total steps", "{:,.0f}"),
        "steps": ("steps a frame", "{:.1f}"),
        "updates": ("cell updates a frame, 95% healthy", "{:,.0f}"),
        "dice": ("Dice by frame", "{:.3f}"),
        "false_alarms": ("false alarms", "{:.1%}"),
    }
    cells = {title: table[key].map(form.format) for key, (title, form) in formats.items()}
    return pd.DataFrame(cells).rename_axis(columns=recording)


# %% tags=["remove-input"]
chapter.announce(study, models=["encapsulate", "multiscale"])

# %% [markdown]
# ## The paper's rule
#
# After each step, measure how much the hidden channels moved.

# %% tags=["remove-input"]
chapter.source(stopping.change)

# %% [markdown]
# From step 10 on, a change under the threshold counts down from 5, and any other sets the counter
# back to 5. At zero the frame stops. The paper's text gives a threshold of 0.1, and its code 0.01.

# %% tags=["remove-input"]
chapter.source(stopping.count_down)

# %% [markdown]
# Let us run eNCApsulate's design on a healthy and a bleeding frame of the {term}`phantom`.

# %%
kinds = ["healthy", "blood"]
frames = torch.tensor(np.stack([phantom.render(1, 0, 64, kind).image for kind in kinds])).float()
model = study.model("encapsulate", 0).cpu()
changes = np.array([change for _, change in stopping.evolve(model, frames)])  # (steps, frames)
ends = {threshold: stopping.stops(changes, Stop(threshold)) for threshold in (0.1, 0.01)}

# %% tags=["remove-input"] mystnb={"image": {"alt": "The change of the hidden channels at each of 80 steps, on a log axis, for a healthy and a bleeding frame. Dots mark where the rule stops at thresholds of 0.1 and 0.01."}}
figure, axis = plt.subplots(figsize=(6, 2.8))
axis.plot(np.arange(len(changes)) + 1, changes, label=kinds)
for threshold, steps in ends.items():
    axis.axhline(threshold, color="0.6", linestyle=":")
    axis.plot(steps, changes[steps - 1, [0, 1]], "ko")
axis.set(xlabel="step", ylabel="change", yscale="log")
axis.set_title("Synthetic frames: the phantom. Dots: where the run ends, at 0.1 and at 0.01")
axis.legend()
plt.show()

# %% [markdown]
# Where the change is under 0.1 by step 10, the rule stops as early as it can, whatever the frame
# shows. At 0.01 it may never stop. The paper's own totals suggest the former.

# %% tags=["remove-input"]
full = runs.query("model == 'encapsulate' and policy == 'full'")
printed = results.printed("encapsulate-steps")["steps"]
their_frames = printed["full"] / full["steps"].max()
chapter.glue("steps_their_frames", their_frames, ",.0f")
chapter.glue("steps_their_mean", printed["rule"] / their_frames, "g")
pd.DataFrame(
    {"total steps": printed.map("{:,}".format), "steps a frame": printed / their_frames}
).set_axis(["without the rule", "with it"]).rename_axis(columns="the paper's figures")

# %% [markdown]
# At 80 steps a frame the first total is {glue:text}`steps_their_frames` frames, and then the second
# is exactly {glue:text}`steps_their_mean` steps a frame. It seems to have stopped every frame there.
# So the control, which the paper lacks, is to stop *every* frame after a fixed number of steps,
# without looking at it.
#
# ## On a recording
#
# We run model 0 on frames that it did not train on, in their order, and take the {term}`Dice` on
# the bleeding ones that have a mask. For WCEBleedGen that is a video of Kvasir-Capsule, whose blood
# it has masks for. For another `dataset`, its {term}`fold` 0 stands in as the recording.

# %% tags=["remove-input"]
print(f"{recording}: {len(full):,} frames, of which {full['bleeding'].sum():,} bleed,", end=" ")
print(f"and {full['dice'].count():,} of those have a mask.")
rule = policies.loc[("encapsulate", "rule", 0.1)]
fixed = policies.loc[("encapsulate", "fixed")]
equal = (fixed["steps"] - rule["steps"]).abs().idxmin()
chapter.glue("steps_saving", full["steps"].sum() / rule["total_steps"], ".1f")
chapter.glue("steps_their_saving", printed["full"] / printed["rule"], ".1f")
chapter.glue("steps_over_control", rule["dice"] - fixed.loc[equal, "dice"], "+.3f")
show(
    {
        "no rule": ("encapsulate", "full", full["steps"].max()),
        "the rule at 0.1": ("encapsulate", "rule", 0.1),
        "the rule at 0.01": ("encapsulate", "rule", 0.01),
        f"control: always {equal:.0f} steps": ("encapsulate", "fixed", equal),
    }
)

# %% [markdown]
# The rule saves a factor of {glue:text}`steps_saving`, beside the paper's
# {glue:text}`steps_their_saving`. Against the control, its Dice differs by
# {glue:text}`steps_over_control`. Keep in mind that the shipped model
# [had a small budget](03_segmenter.ipynb#the-papers-design-and-our-departures), and trained mostly
# on short runs.
#
# ## Stopping at a coarse scale
#
# A {term}`multi-scale NCA` offers a better question than "has it settled?". Each level gives an
# answer, so after a coarse one we can ask "is anything here?". If every {term}`logit` is below a
# threshold, the finer levels are skipped.

# %% tags=["remove-input"]
chapter.source(stopping.run, "if stop.healthy_below", "alive, state =")

# %% [markdown]
# We take the highest threshold that costs at most 0.01 of Dice on model 0's validation frames, none of
# which is in the recording.
#
# A second idea: neighbouring frames are alike, so start from the previous frame's state, and take
# fewer steps on the first level.

# %% tags=["remove-input"]
below = result.record["healthy_below"]
whole = policies.loc[("multiscale", "full")].index[0]
early = policies.loc[("multiscale", "exit", below)]
lost = policies.loc[("multiscale", "full", whole), "dice"] - early["dice"]
show(
    {
        "eNCApsulate's, its rule": ("encapsulate", "rule", 0.1),
        "eNCApsulate's, 5 steps from the previous frame": ("encapsulate", "carry", 5),
        "eNCApsulate's, 5 steps from noise": ("encapsulate", "fixed", 5),
        "multi-scale, full run": ("multiscale", "full", whole),
        f"multi-scale, coarse exit below {below}": ("multiscale", "exit", below),
        "multi-scale, first level from the previous frame": ("multiscale", "carry", 1),
    }
)

# %% tags=["remove-input"]
finding(f"""
Our sample of the video has far more blood than a whole recording, so the cell updates are weighted
to one that is 95% healthy. There, the coarse exit needs {rule["updates"] / early["updates"]:.1f}
times fewer of them than eNCApsulate's design under its own rule, and its Dice is {lost:.3f} below
that of the full run. We settled on the allowance of 0.01 after a stricter one had saved too little
on this video, so **that saving is no blind test**. And here **eNCApsulate's design has the higher
Dice, and fewer false alarms**.

We do not keep the previous frame's state. The first level is already the cheapest, so there is
little to save, and on this video it costs Dice.
""")

# %% [markdown]
# To use the coarse exit, pass the table's threshold to
# `capsule segment --weights multiscale --healthy-below`. It is off by default, because it can lose a
# faint bleed, and a desktop has time.
#
# ## Where the steps go
#
# A rule that helps should spend its steps where the blood is.

# %% tags=["remove-input"] mystnb={"image": {"alt": "The steps of each frame along the recording, with the bleeding stretches shaded, for the paper's rule at two thresholds and for the coarse exit."}}
over_time = {
    "eNCApsulate's design, the rule at 0.1": one("encapsulate", "rule", 0.1),
    "eNCApsulate's design, the rule at 0.02": one("encapsulate", "rule", 0.02),
    f"multi-scale NCA, coarse exit below {below}": one("multiscale", "exit", below),
}
figure = figures.over_time(over_time, recording)

# %% [markdown]
# And here is every threshold that we swept. A rule is worth having where its curve lies above the
# curve of fixed steps.

# %% tags=["remove-input"] mystnb={"image": {"alt": "Dice against steps a frame, and Dice against cell updates, with a curve for each way of stopping early."}}
figure = figures.trade_off(policies.reset_index(), recording)

# %% [markdown]
# ## Exercises
#
# **1.** What is the earliest step at which the paper's rule can stop? Work it out, then give
# `stopping.stops` a frame that never changes.

# %% tags=["solution", "hide-cell"]
assert stopping.stops(np.zeros((80, 1)), Stop(0.1))[0] == 14  # steps 10 to 14 count down from 5

# %% [markdown]
# **2.** `capsule segment --stop-threshold` is the paper's rule. Why can no threshold shorten a run
# of the multi-scale NCA?

# %% tags=["solution", "hide-cell"]
cascade = study.model("multiscale", 0).cpu()
assert max(level.steps for level in cascade.config.levels) < 14  # each level ends sooner anyway
assert (stopping.run(cascade, frames, Stop(threshold=99)).steps == cascade.config.steps).all()
