# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Reviewing a recording
#
# Reading one recording takes a doctor 30 to 120 minutes. A score for each of its frames does not
# shorten that: the reader needs a short list, with one entry a lesion. How do frames become such a
# list, and what does it miss? `capsule review` is **not for diagnosis**: no reader has been timed
# with it, and it misses lesions.
#
# ```bash
# .venv/bin/capsule review recording.mp4 --out result/
# ```
#
# Nothing is trained here. In every `mode` the first part runs on your `recording`, and the rest
# shows stored results.

# %% tags=["parameters", "remove-cell"]
mode = "stored"  # stored, evaluate or train
data_dir = ""  # empty: CAPSULE_DATA, then your cache folder
budget = "cpu"  # smoke, cpu or paper
device = "cpu"
seed = 0
out_dir = ""  # empty: runs/ in the working directory
recording = ""  # your video or folder of frames; empty: a short synthetic flight

# %% tags=["hide-cell"]
import json
from pathlib import Path

import numpy as np
import pandas as pd

from capsulelib.book import chapter
from capsulelib.data import paths, phantom
from capsulelib.data.files import write_whole
from capsulelib.data.images import png
from capsulelib.experiment import results
from capsulelib.figures import detection
from capsulelib.pipeline import folder
from capsulelib.review import bench, evaluation, events
from capsulelib.review.analysis import SEGMENT_FROM, Review

settings = chapter.start(mode, data_dir, budget, device, seed, out_dir)

# %% [markdown]
# ## From frames to events
#
# [The detector](10_mobilenet.ipynb) marks frames, and gives each a score for every class. Marked
# frames that lie close together are one *event*, until the scene or the class changes. A frame's
# likeliest class flickers, so a change has a cost, and Viterbi's algorithm finds the best labels.

# %% tags=["remove-input"]
chapter.source(events.smooth)

# %% [markdown]
# Here are twelve frames' chances of class 1. One stray frame is overruled, and a lasting change
# is kept.

# %%
chance = np.array([0.1, 0.1, 0.8, 0.1, 0.2, 0.1, 0.9, 0.8, 0.9, 0.9, 0.8, 0.9])
events.smooth(np.log([1 - chance, chance]).T, costs=np.full(12, events.RULE.switch))

# %% [markdown]
# An event is listed only if its best frame is well over the {term}`threshold`. Its *key frame* is
# the one that shows its class best. Blood ranks first, since a reader must not miss it.
#
# With no `recording` of yours, we fly through the {term}`phantom`, and let frames 12 to 15 bleed.

# %% tags=["hide-input"]
source = Path(paths.typed(recording)).expanduser()
if recording == "":
    source = settings.out_dir / f"flight-{settings.seed}"
    for number in range(30):
        kind = "blood" if 12 <= number < 16 else "healthy"
        image = phantom.render(settings.seed + 6, number, 128, kind).image
        write_whole(source / f"{number}.png", png(image))
out = settings.out_dir / "review" / source.resolve().name

# %%
folder.run(source, out, Review(device=settings.device), overwrite=settings.mode != "stored")
pd.read_csv(out / "events.csv", usecols=["first", "last", "key", "finding"]).head(10)

# %% [markdown]
# Beside that file is [`report.html`](../book/reference/review.md), where the reader sees a gallery
# of the most suspect frames, plays each event, and confirms or rejects it.
#
# ## Lesions found against false events
#
# A lesion is a run of frames with one of Kvasir-Capsule's labels. It is found if an event holds
# one of its frames, and an event that holds no lesion is false. A video's class is shown if a key
# frame has that label. We chose the events' rule on the validation videos. These are test videos,
# of which no model has seen a frame.

# %% tags=["remove-input"]
scored = results.shipped("review/test").table
parts = dict(list(scored.groupby("set"))) | {"all": scored}
table = pd.DataFrame({name: evaluation.summary(rows) for name, rows in parts.items()})
table.round(1).map("{:,g}".format).rename_axis(columns="Kvasir-Capsule")

# %% [markdown]
# The recordings are runs of consecutive frames. The labelled images hold one normal frame in five,
# so fewer false frames merge into one event. Neither has a pylorus or an ileocecal valve as a
# whole video does, so **expect more false events than these**.
#
# Asking more or less of an event's best frame trades one error for the other. The trivial
# baseline shows evenly spaced frames.

# %% tags=["remove-input"] mystnb={"image": {"alt": "The share of lesions found rises with the false events per thousand normal frames, far above the line for evenly spaced frames. A dot marks the default."}}
curve = pd.DataFrame(evaluation.summary(scored, margin) for margin in np.arange(0, 7, 0.25))
curve["baseline"] = [evaluation.sampling(scored, rate) for rate in curve["false per 1,000"]]
figure = detection.lesions_found(curve, table["all"], "Kvasir-Capsule")

# %% [markdown]
# The events find far more lesions than evenly spaced frames do, and still miss about one in seven.
# Those that they miss are in view for only a few frames. **A list with no event does not mean that
# there is no lesion.**
#
# ## Speed
#
# Decoding overlaps with inference, and the detector runs in ONNX Runtime, without torch. Depth is
# estimated only for the report's pictures. The segmenter runs only where the detector sees a sign
# of blood. What does that lose, on the same test frames?

# %% tags=["remove-input"]
segmented, masked = scored["p_blood"] >= SEGMENT_FROM, scored["bleeding_fraction"] > events.BLEEDING
kinds = np.where(scored["label"].str.startswith("blood"), "labelled blood", "all others")
counts = {"frames": True, "segmented": segmented, "with a mask": masked}
counts["lost"] = masked & ~segmented
pd.DataFrame(counts).groupby(kinds).sum()

# %% [markdown]
# `--segment-all` turns that off. The frames stream through in pieces, so memory should not grow
# with a recording's length. These are stored runs of `python -m capsulelib.review.bench`.

# %% tags=["remove-input"]
record = json.loads(bench.STORED.read_bytes())
runs = pd.DataFrame(record["runs"]).set_index(["command", "input", "frames"])
runs["frames a second"] = runs.index.get_level_values("frames") / runs["seconds"]
chapter.glue("review_over_ffmpeg", record["review_over_ffmpeg"], ".1f")
chapter.glue("review_score_over_segment", record["score_over_segment"], ".1f")
print(f"{record['processor']}, {record['cores']} cores; {record['data']}")
runs.round().astype(int)

# %% [markdown]
# The times include starting Python and writing the report. In the same run, `review` took
# {glue:text}`review_over_ffmpeg` times as long as FFmpeg needed only to decode the shorter video,
# and `score` of one image {glue:text}`review_score_over_segment` times as long as `segment`.

# %% [markdown]
# ## Many
#
# Given several recordings, `review` and `score` hand each to a Dask worker: on this machine, or on
# a cluster. If a worker dies, another takes over its recording from the last saved piece.
#
# ```bash
# .venv/bin/capsule review videos/*.mp4 --out results/
# .venv/bin/capsule score galar/[0-9]* --out results/ --scheduler tcp://my-scheduler:8786
# ```
#
# [The reference](../book/reference/commands.md#capsule-score-and-capsule-review) has the details.
#
# ## Exercises
#
# **1.** In the twelve frames above, what is the highest cost of a change at which the stray frame
# still gets its own class?

# %% tags=["solution", "hide-cell"]
def stray(cost):
    return events.smooth(np.log([1 - chance, chance]).T, np.full(12, cost))[2]


# It gains log(0.8 / 0.2), and must pay for two changes.
assert (stray(np.log(4) / 2 - 0.01), stray(np.log(4) / 2 + 0.01)) == (1, 0)

# %% [markdown]
# **2.** Are the lesions that the events miss short or long? Use `scored`: a frame's event is listed
# if its `margin` is at least `events.RULE.margin`.

# %% tags=["solution", "hide-cell"]
listed = scored.assign(listed=scored["margin"] >= events.RULE.margin).query("lesion > 0")
lesions = listed.groupby(["source", "lesion"])["listed"].agg(frames="size", found="any")
length = lesions.groupby("found")["frames"].mean()
# Short: a lesion that stays in view has many chances of one high score.
assert length[False] < length[True]
