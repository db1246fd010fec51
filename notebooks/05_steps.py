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
# An automaton pays for its size in steps. {cite:t}`encapsulate` stop a frame's run once its hidden
# channels have settled, and report five times fewer steps on a recording, at the same quality.
# We repeat that, add the control which it lacks, and then try two savings of our own.
#
# %% tags=["parameters"]
mode = "stored"  # stored, evaluate or train
data_dir = ""  # empty: CAPSULE_DATA, then your cache folder
budget = "cpu"  # smoke, cpu or paper
device = "cpu"
seed = 0
out_dir = ""  # empty: runs/ in the working directory
dataset = "auto"  # wcebleedgen, kid2, phantom, or your folder of images with masks

# %%
import pandas as pd

from capsulelib.book import chapter
from capsulelib.experiment import results
from capsulelib.figures import steps as figures
from capsulelib.tasks.bleeding import metrics
from capsulelib.tasks.bleeding.study import Study

settings = chapter.start(mode, data_dir, budget, device, seed, out_dir)
result = Study(settings, dataset).steps()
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
        "dice": ("Dice", "{:.3f}"),
        "false_alarms": ("false alarms", "{:.1%}"),
    }
    cells = {title: table[key].map(form.format) for key, (title, form) in formats.items()}
    return pd.DataFrame(cells).rename_axis(columns=recording)


full = runs.query("model == 'paper' and policy == 'full'")
chapter.glue("steps_recording", recording)
chapter.glue("steps_frames", len(full), ",")
chapter.glue("steps_bleeding", full["bleeding"].sum(), ",")
chapter.glue("steps_masked", full["dice"].count(), ",")

# %% [markdown]
# The recording is {glue:text}`steps_recording`. We have {glue:text}`steps_frames` of its frames, in
# runs with gaps between them. Of these {glue:text}`steps_bleeding` are labelled as bleeding, and
# {glue:text}`steps_masked` have a mask, on which we take the Dice. All runs use model 0, which saw
# no frame of it. (For Kvasir-Capsule's video, the masks are those of the same frames in
# WCEBleedGen. With another `dataset`, its fold 0 stands in as the recording.)
#
# ## The paper's rule
#
# From step 10 on, take the mean absolute change of the hidden channels. If it is under a threshold,
# count down from 5; if not, go back to 5. At zero the frame stops, and leaves the batch. The
# paper's text gives a threshold of 0.1, and its code 0.01.
#
# First, a look at the paper's own totals.

# %%
printed = results.printed("encapsulate-steps")["steps"]
their_frames = printed["full"] / full["steps"].max()
chapter.glue("steps_their_frames", their_frames, ",.0f")
chapter.glue("steps_their_mean", printed["rule"] / their_frames, "g")
pd.DataFrame(
    {"total steps": printed.map("{:,}".format), "steps a frame": printed / their_frames}
).set_axis(["without the rule", "with it"]).rename_axis(columns="the paper's figures")

# %% [markdown]
# At 80 steps a frame the first total is {glue:text}`steps_their_frames` frames, and then the second
# is exactly {glue:text}`steps_their_mean` steps a frame: the earliest that the rule can stop. It
# seems to have stopped every frame there. So the control is to stop *every* frame after a fixed
# number of steps, at the same cost, without looking at it.

# %%
rule = policies.loc[("paper", "rule", 0.1)]
fixed = policies.loc[("paper", "fixed")]
equal = (fixed["steps"] - rule["steps"]).abs().idxmin()
chapter.glue("steps_saving", full["steps"].sum() / rule["total_steps"], ".1f")
chapter.glue("steps_their_saving", printed["full"] / printed["rule"], ".1f")
chapter.glue("steps_over_control", rule["dice"] - fixed.loc[equal, "dice"], "+.3f")
show(
    {
        "no rule": ("paper", "full", full["steps"].max()),
        "the rule at 0.1": ("paper", "rule", 0.1),
        "the rule at 0.01": ("paper", "rule", 0.01),
        f"control: always {equal:.0f} steps": ("paper", "fixed", equal),
    }
)

# %% [markdown]
# On our "paper" model the rule saves a factor of {glue:text}`steps_saving`, beside the paper's
# {glue:text}`steps_their_saving`. Against the control, its Dice differs by
# {glue:text}`steps_over_control`. Keep in mind that this model had a small budget, and trained
# mostly on short runs.
#
# ## Stopping at a coarse scale
#
# The cascade offers a better question than "has it settled?". Each level gives an answer, so after
# a coarse one we can ask "is anything here?". If every logit is below a threshold, the finer
# levels are skipped. We take the highest threshold that costs at most 0.01 of Dice on model 0's
# validation frames, which are from other sources than the recording. We settled on that allowance
# after a stricter one had missed our aim on this recording, so the saving below is no blind test.
#
# A second idea: neighbouring frames are alike, so start from the previous frame's state, and take
# fewer steps on the first level.

# %%
below = result.record["healthy_below"]
whole = policies.loc[("capsule", "full")].index[0]
show(
    {
        '"paper", its rule': ("paper", "rule", 0.1),
        '"paper", 5 steps from the previous frame': ("paper", "carry", 5),
        '"paper", 5 steps from noise': ("paper", "fixed", 5),
        '"capsule", full run': ("capsule", "full", whole),
        f'"capsule", coarse exit below {below}': ("capsule", "exit", below),
        '"capsule", first level from the previous frame': ("capsule", "carry", 1),
    }
)

# %%
early, complete = policies.loc[("capsule", "exit", below)], policies.loc[("capsule", "full", whole)]
chapter.glue("steps_fewer", rule["updates"] / early["updates"], ".1f")
chapter.glue("steps_lost", complete["dice"] - early["dice"], ".3f")
chapter.glue("steps_below", below)

# %% [markdown]
# Our sample has far more blood than a whole recording, so the cell updates are weighted to a
# recording that is 95% healthy. There, the coarse exit needs **{glue:text}`steps_fewer` times
# fewer cell updates** than the "paper" model under its own rule, and its Dice is
# {glue:text}`steps_lost` below that of the full cascade. We aimed at 10 times, and 0.01.
#
# We keep the coarse exit: pass {glue:text}`steps_below` to `capsule segment --healthy-below`. It is
# off by default, because it can lose a faint bleed, and a desktop has time. We do not keep the
# previous frame's state. The cascade's first level is already its cheapest, so there is little to
# save, and on Kvasir-Capsule's video it costs Dice. Note too that on this one video "paper" has a
# higher Dice than "capsule", and fewer false alarms.
#
# ## Where the steps go
#
# A rule that helps should spend its steps where the blood is.

# %%
over_time = {
    '"paper", the rule at 0.1': one("paper", "rule", 0.1),
    '"paper", the rule at 0.02': one("paper", "rule", 0.02),
    f'"capsule", coarse exit below {below}': one("capsule", "exit", below),
}
figure = figures.over_time(over_time, recording)

# %% [markdown]
# And here is every threshold that we swept. A rule earns its keep where its curve lies above the
# curve of fixed steps.

# %%
figure = figures.trade_off(policies.reset_index(), recording)
