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
# ensemble and the patch classifier are too large for our engine. So we teach a third automaton, the
# {term}`triage model`, to copy them, and let the firmware decide. How many frames does that save, and
# how many lesions does it lose?

# %% tags=["parameters", "remove-cell"]
mode = "stored"  # stored, evaluate or train
data_dir = ""  # empty: CAPSULE_DATA, then your cache folder
budget = "cpu"  # smoke, cpu or paper
device = "cpu"
seed = 0
out_dir = ""  # empty: runs/ in the working directory
dataset = "auto"  # kvasir-capsule, see-ai, galar, phantom, or your folder of class folders
normal = ""  # your normal classes, with commas; empty: normal and healthy

# %% tags=["hide-cell"]
import numpy as np
import pandas as pd

from capsulelib import engine
from capsulelib.book import chapter
from capsulelib.data import samples, view
from capsulelib.engine import policy
from capsulelib.engine.policy import Policy
from capsulelib.experiment import results
from capsulelib.figures import colours, detection, panels
from capsulelib.tasks.anomaly import metrics, sending, shipped, triage
from capsulelib.tasks.anomaly.study import Study

settings = chapter.start(mode, data_dir, budget, device, seed, out_dir)
study, finding = Study(settings, dataset, normal=normal), chapter.findings(settings)

# %% tags=["remove-input"]
chapter.announce(study, shipped.BOTH)
result = study.result("triage", shipped.BOTH)
data = result.table["set"].iloc[0]
rows = sending.in_order(result.table.query("set == @data"))

# %% [markdown]
# ## From a map to a score
#
# The triage model is a {term}`multi-scale NCA` on the 64×64 frame. A lesion may cover only a few
# {term}`cells <cell>`, so a frame's score comes from its 32 highest ones. It learns from the
# {term}`patch classifier`'s batches and boxes. Its target for a frame is the mean of three things: the
# label, the shipped ensemble's score and the shipped patch classifier's ({term}`distillation`).

# %% tags=["remove-input"]
chapter.source(triage, "def _pool", "return fine")

# %% [markdown]
# Here is the shipped model, in int8, on one frame of each class.

# %%
images, caption = samples.of_each_class(settings.data_dir, settings.seed)
frames = np.stack([view.shrink(image) for image in images.values()])

model = engine.load(shipped.TRIAGE)
cells = engine.run(model, frames).logits
scores = policy.scores(model, frames)  # the sum of the 32 highest cells, as integers
alarms = scores >= Policy.of(shipped.TRIAGE).threshold

# %% tags=["remove-input"] mystnb={"image": {"alt": "One frame of each class, above the triage model's map with its score and whether that is an alarm."}}
columns = dict(zip(images, zip(frames, colours.channel(cells, 4), strict=True), strict=True))
notes = {
    name: ["", f"{score}{': alarm' * int(alarm)}"]
    for name, score, alarm in zip(images, scores, alarms, strict=True)
}
chapter.show_photos(panels.grid(columns, f"{caption}. Red is suspect.", notes))
chapter.glue("triage_bytes", len(model.blob), ",")

# %% [markdown]
# It takes {glue:text}`triage_bytes` bytes. How well does it rank frames, beside its teachers? This
# is the {term}`AUROC` on each whole test set, with 95% intervals. The ensemble never saw SEE-AI.

# %% tags=["remove-input"]
found = {"triage model, int8": (result, "triage"), "triage model, float": (result, "float")}
if settings.mode == "stored":
    for name, folder, column in [
        ("ensemble, forest", "kvasir-capsule/ensemble", "forest"),
        ("patch classifier", f"{shipped.BOTH}/patch-classifier", "patch-classifier"),
    ]:
        found[name] = results.shipped(f"anomaly/{folder}/scores"), column
form = "{auroc:.3f} ({auroc_low:.2f}–{auroc_high:.2f})"
aurocs = {
    name: {
        key: form.format(**metrics.figures(part, column)) for key, part in r.table.groupby("set")
    }
    for name, (r, column) in found.items()
}
pd.DataFrame(aurocs).T.fillna("–")

# %% [markdown]
# ## The policy
#
# A score from the {term}`threshold` up is an *alarm*. The frame is sent, with a frame of *context*
# before and after it. A *heartbeat* goes out when nothing has for a while, so that the doctor can
# tell a quiet capsule from a dead one. In the firmware:

# %% tags=["remove-input"]
chapter.source("app/triage.c", "static void decide(")

# %% [markdown]
# The backlog counts earlier frames that go out after all. The firmware has no radio and keeps no
# earlier frame: it reports its decision, and a real capsule's camera would need a buffer. Python has
# the same rule, and a test holds the two equal under the emulator.
# After this rule, the firmware also [drops a view that it has sent](17_motion.ipynb#the-same-view-again).
# The figures below are without that, as with `--same 0`.

# %%
example, rule = [0, 0, 0, 9, 0, 0, 0, 0, 0, 0, 7, 8, 0, 0], Policy(threshold=5, heartbeat=4)
pd.DataFrame(policy.decide(example, rule)).assign(sent=policy.sent(example, rule)).T

# %% [markdown]
# ## Frames sent against lesions kept
#
# A *lesion* is a run of frames with one label, and it is kept if any of them is sent. The threshold
# was set to send a quarter of the normal frames of some videos of `split_0`. The model never trained
# on those normal frames, but **it did train on the same videos' lesion frames**. The rival looks at
# nothing, and sends every n-th frame.

# %% tags=["remove-input"] mystnb={"image": {"alt": "Lesions kept against normal frames sent: a curve for the triage model at each threshold, one for sending every n-th frame, and a dot at the chosen threshold."}}
chosen = Policy(result.record["threshold"])
curves = {
    "the triage model, at each threshold": sending.sweep(rows),
    "every n-th frame": sending.every_nth(rows, (1, 2, 3, 4, 6, 11, 21)),
}
lengths = rows.groupby("lesion").size()
chapter.glue("screen_lesions", len(lengths))
chapter.glue("screen_videos", rows.dropna(subset="lesion")["source"].nunique())
chapter.glue("screen_median", lengths.median(), ".0f")
chapter.glue("screen_gap", sending.GAP)
figure = detection.sending(curves, sending.outcome(rows, sending.replay(rows, chosen)), data)

# %% tags=["remove-input"]
outcomes = {}
for name, part in {
    "all {} test videos": rows,
    "the {} that are not in training": rows[rows["unseen"]],
    "the other {}": rows[~rows["unseen"]],
}.items():
    if len(part):
        title = f"{data}, {name.format(part['source'].nunique())}"
        outcomes[title] = sending.outcome(part, sending.replay(part, chosen))
outcomes[f"{data}, every 4th frame"] = curves["every n-th frame"].loc[4]
for name, part in result.table.query("set != @data").groupby("set"):
    outcomes[f"{name}, each still alone"] = sending.of_stills(part, chosen)
shown = pd.DataFrame(outcomes).T[["lesions_kept", "normal_sent"]].map("{:.0%}".format)
shown.set_axis(["lesions kept", "normal frames sent"], axis=1)

# %% tags=["remove-input"]
finding("""
The first row is the result. The second is the easiest part of it, and the third shows how much the
videos differ. SEE-AI has stills and no runs, so each abnormal frame counts as a lesion, and gets
no help from context. **There the triage model loses a large share of the lesions**: a threshold
that suits one camera does not suit the next.
""")

# %% [markdown]
# [The firmware's chapter](07_firmware.ipynb) counts what all this costs on the chip.
# **None of it has run on a board.**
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
#   dirt, and the triage model will send more of those.
#
# We count frames, and claim no saving of energy. Whether deciding costs less than sending can only
# be measured on a board, with a radio.
#
# ## Exercises
#
# **1.** Replay the stored Kvasir-Capsule test with no context: `before=0, after=0`. What happens to
# the normal frames sent, and to the lesions kept?

# %% tags=["solution", "hide-cell"]
stored = results.shipped(f"anomaly/{shipped.BOTH}/triage/scores")
clips = sending.in_order(stored.table.query("set == 'kvasir-capsule'"))
usual, bare = (
    sending.outcome(clips, sending.replay(clips, Policy(stored.record["threshold"], n, n)))
    for n in (1, 0)
)
assert bare["normal_sent"] < usual["normal_sent"] and bare["lesions_kept"] <= usual["lesions_kept"]
print(f"{bare['lesions_kept']:.0%} kept, {bare['normal_sent']:.0%} sent")
