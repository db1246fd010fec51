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
# Reading one recording takes a doctor 30 to 120 minutes. `capsule review` runs the spotter and the
# segmenter on every frame, groups what they mark into events, and puts those on one page, the most
# urgent first. It is **not for diagnosis**: no reader has been timed with it, and it misses lesions.
#
# ```bash
# .venv/bin/capsule review recording.mp4 --out result/
# ```
#
# Nothing is trained here, so this chapter does the same in every `mode`.
#
# %% tags=["parameters"]
mode = "stored"  # stored, evaluate or train
data_dir = ""  # empty: CAPSULE_DATA, then your cache folder
budget = "cpu"  # smoke, cpu or paper
device = "cpu"
seed = 0
out_dir = ""  # empty: runs/ in the working directory
recording = ""  # your video or folder of frames; empty: a short synthetic flight

# %%
import json
from pathlib import Path

import pandas as pd

from capsulelib.book import chapter
from capsulelib.data import paths, phantom
from capsulelib.data.files import write_whole
from capsulelib.data.images import png
from capsulelib.pipeline import folder
from capsulelib.review import bench
from capsulelib.review.analysis import Review
from capsulelib.review.events import events

settings = chapter.start(mode, data_dir, budget, device, seed, out_dir)

# %% [markdown]
# ## A small one
#
# With no `recording` of yours, we fly through the phantom, and let frames 12 to 15 bleed. We
# picked a calm flight: the spotter learned on real frames, and flags many healthy synthetic ones.

# %%
source = Path(paths.typed(recording)).expanduser()
if recording == "":
    source = settings.out_dir / f"flight-{settings.seed}"
    for number in range(30):
        image = phantom.render(
            settings.seed + 6, number, 128, "blood" if 12 <= number < 16 else "healthy"
        ).image
        write_whole(source / f"{number}.png", png(image))

out = settings.out_dir / "review" / source.resolve().name
frames, errors = folder.run(source, out, Review(device=settings.device), settings.mode != "stored")
rows = pd.read_csv(out / "frames.csv")
print(f"{source.resolve().name}: {frames} frames, {errors} errors, and a report.html")
found = events(
    *(rows[name].fillna(0).to_numpy() for name in ("anomaly_score", "bleeding_fraction"))
)
found.drop(columns="urgency").head(10).rename_axis("rank")

# %% [markdown]
# A frame is a finding if its anomaly score is over a half, or blood covers over 1% of it. Findings
# that lie close together are one event. An event is ranked by its *key* frame: the one with the
# highest anomaly score plus root of its share of blood.
#
# `report.html` shows the timeline, and each event's key frame with its mask, its depth and its
# neighbours. It is one file, needs no network, and works by keyboard. It holds pictures of the
# patient, so share it as you would the recording.
#
# ## A long one
#
# The frames stream through in pieces, and each piece is saved. After a kill or a full disk, the same
# command goes on where it was, to the same result. Does the cost stay in proportion? These are
# stored runs of `python -m capsulelib.review.bench`, on a synthetic video.

# %%
record = json.loads(bench.STORED.read_bytes())
runs = pd.DataFrame(record["runs"]).set_index(["command", "input", "frames"])
runs["frames a second"] = runs.index.get_level_values("frames") / runs["seconds"]
print(f"{record['processor']}, {record['cores']} cores; {record['data']}")
runs.round().astype(int)

# %%
short, long = (row for _, row in runs.loc["review"].iterrows())
chapter.glue("review_time", long["seconds"] / short["seconds"], ".1f")
chapter.glue("review_memory", long["peak MiB"] / short["peak MiB"], ".2f")

# %% [markdown]
# Ten times the frames take {glue:text}`review_time` times as long, in {glue:text}`review_memory`
# times the memory. The times include starting Python and decoding, and most of the rest is
# the spotter's convolutions. Our machine was shared, and its speed varied much with its load.

# %%
rate = runs["frames a second"]["score"].iloc[0]
aims = {
    "review: 50,000 frames in 600 s": (long["seconds"] <= 600, f"{long['seconds']:.0f}"),
    "review: under 2,048 MiB": (long["peak MiB"] < 2048, f"{long['peak MiB']:.0f}"),
    "score: 100 frames a second": (rate >= 100, f"{rate:.0f}"),
}
pd.DataFrame(aims, index=["reached", "synthetic frames"]).T.rename_axis(columns="our aim")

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
