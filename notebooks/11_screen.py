# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # What should the capsule send?
#
# Both papers want a capsule that sends only the frames that matter, and neither builds it. The
# detectors of the last two chapters are too large for our engine. So we teach a third automaton,
# the *screen*, to copy them, and let the firmware decide.
#
# %% tags=["parameters"]
mode = "stored"  # stored, evaluate or train
data_dir = ""  # empty: CAPSULE_DATA, then your cache folder
budget = "cpu"  # smoke, cpu or paper
device = "cpu"
seed = 0
out_dir = ""  # empty: runs/ in the working directory
dataset = "auto"  # kvasir-capsule, see-ai, galar, phantom, or your folder of class folders

# %%
import pandas as pd

from capsulelib.book import chapter
from capsulelib.device import counts, estimate
from capsulelib.engine import policy
from capsulelib.engine.policy import Policy
from capsulelib.experiment import results
from capsulelib.figures import detection
from capsulelib.tasks.anomaly import metrics, sending, shipped
from capsulelib.tasks.anomaly.study import Study

settings = chapter.start(mode, data_dir, budget, device, seed, out_dir)
result = Study(settings, dataset).result("screen", shipped.BOTH)
data = result.table["set"].iloc[0]
rows = sending.in_order(result.table.query("unseen and set == @data"))

# %% [markdown]
# ## The screen
#
# It is a cascade on the 64×64 frame, and its score is the sum of its 32 highest cells. It learns
# from the spotter's batches, boxes and grafts. Its target for a frame is the mean of three things:
# the label, the shipped ensemble's score and the shipped spotter's.

# %%
found = {"screen, int8": (rows, "screen"), "screen, float": (rows, "float")}
if settings.mode == "stored":
    for name, folder, model in [
        ("the ensemble, with its forest", shipped.ENSEMBLE, "forest"),
        ("the spotter", shipped.DEFAULT.parent, "spotter"),
    ]:
        found[name] = results.load(folder / "scores").table.query("unseen and set == @data"), model
areas = pd.DataFrame({name: metrics.figures(*pair) for name, pair in found.items()}).T
areas = areas.reindex(columns=["area", "area_low", "area_high"])
areas.round(3).set_axis(["area under ROC", "95% from", "to"], axis=1).rename_axis(
    columns=f"unseen videos of {data}"
)

# %% [markdown]
# ## The policy
#
# A score from the threshold up is an *alarm*. The frame is sent, with a frame of *context* before
# and after it. A *heartbeat* goes out when nothing has for a while, so that the doctor can tell a
# quiet capsule from a dead one. Only a frame that is sent gets a mask and a depth map. In a small
# example, with a threshold of 5:

# %%
scores, example = [0, 0, 0, 9, 0, 0, 0, 0, 0, 0, 7, 8, 0, 0], Policy(5, heartbeat=4)
decisions = pd.DataFrame(policy.decide(scores, example))
decisions.assign(sent=policy.sent(scores, example)).T

# %% [markdown]
# That is Python's replay of `firmware/app/triage.c`, and a test holds the two equal under the
# emulator. The backlog counts earlier frames that go out after all. The firmware has no radio and
# keeps no earlier frame: it reports its decision, and a real capsule's camera would need a buffer.
#
# ## Frames sent against lesions kept
#
# A *lesion* is a run of frames with one label, and it is kept if any of them is sent. The threshold
# was set to send a quarter of the normal frames of videos that the screen never trained on. The
# rival looks at nothing, and sends every n-th frame.

# %%
chosen = Policy(result.record["threshold"])
outcome = sending.outcome(rows, sending.replay(rows, chosen))
curves = {
    "the screen, at each threshold": sending.sweep(rows),
    "every n-th frame": sending.every_nth(rows, (1, 2, 3, 4, 6, 11, 21)),
}
lengths = rows.groupby("lesion").size()
chapter.glue("screen_lesions", len(lengths))
chapter.glue("screen_videos", rows.dropna(subset="lesion")["source"].nunique())
chapter.glue("screen_median", lengths.median(), ".0f")
chapter.glue("screen_gap", sending.GAP)
figure = detection.sending(curves, outcome, data)

# %%
chip = counts.totals(results.load(counts.STORED).table).loc["all three"]
kept, sent, size = outcome["lesions_kept"], outcome["normal_sent"], result.record["bytes"]
gap = areas["area"].iloc[0] - areas["area"].get("the ensemble, with its forest", float("nan"))
aims = {
    "under 70,000 bytes": (size < 70_000, f"{size:,}"),
    "area within 0.05 of the ensemble's": (gap >= -0.05, f"{gap:+.3f}"),
    "95% of lesions kept": (kept >= 0.95, f"{kept:.1%}"),
    "at most 30% of normal frames sent": (sent <= 0.3, f"{sent:.1%}"),
    "three models in 24 million instructions": (
        chip["instructions"] <= 24e6,
        f"{chip['instructions']:,}",
    ),
    "and in 230 KiB": (chip["ram_bytes"] <= 230 * 1024, f"{chip['ram_bytes'] / 1024:.0f}"),
}
chapter.glue("screen_ms", 1000 * estimate.seconds(chip["instructions"]), ".0f")
pd.DataFrame(aims, index=["reached", data]).T.rename_axis(columns="our aim")

# %% [markdown]
# All three models would take an estimated {glue:text}`screen_ms` ms. **None has run on a board.**
#
# ## A labelled sample is not a recording
#
# - There are {glue:text}`screen_lesions` lesions here, but in only {glue:text}`screen_videos`
#   videos. One ulcer that comes into view again counts again. The median run has
#   {glue:text}`screen_median` frames, and long runs are easy for either policy.
# - The labelled frames are clips. We end a clip, and with it any context, at a step of over
#   {glue:text}`screen_gap` frame numbers. Short clips never reach a heartbeat, which adds at most
#   one frame in a hundred.
# - We have one normal frame in five, so a frame of context stands for five, and is dearer than it
#   would be.
# - The normal frames are clean mucosa. A recording also has the stomach, the valves, bubbles and
#   dirt, and the screen will send more of those.
#
# We count frames, and claim no saving of energy. On this chip, deciding costs more than sending.
