# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # A detector that knows where to look
#
# Kvasir-Capsule's training anomalies come from about a dozen patients. A classifier that gets one
# label a frame can pass by learning those patients. But the data set also says *where* each lesion
# is, and the rest of such a frame is the same patient's healthy wall. Our detector, the *spotter*,
# learns from that difference.
#
# %% tags=["parameters"]
mode = "stored"  # stored, evaluate or train
data_dir = ""  # empty: CAPSULE_DATA, then your cache folder
budget = "cpu"  # smoke, cpu or paper
device = "cpu"
seed = 0
out_dir = ""  # empty: runs/ in the working directory
dataset = "auto"  # kvasir-capsule, see-ai, galar, phantom, or your folder of class folders
normal = ""  # your normal classes, with commas; empty: normal and healthy

# %%
import numpy as np
import pandas as pd
import torch

from capsulelib.book import chapter
from capsulelib.data import samples, view
from capsulelib.figures import colours, detection, panels
from capsulelib.tasks.anomaly import metrics, shipped, tables
from capsulelib.tasks.anomaly.detector import Detector
from capsulelib.tasks.anomaly.study import Study

settings = chapter.start(mode, data_dir, budget, device, seed, out_dir)
study = Study(settings, dataset, normal=normal)

# %% [markdown]
# ## The recipe
#
# - The network is the first three stages of an ImageNet ResNet-18, on 128×128 frames. It gives a
#   logit to each 16×16 spot, and the frame's score is their soft maximum.
# - Spots inside a publisher's box learn "lesion", and those well outside it "healthy".
# - Lesions are *grafted* into other patients' normal frames, in those frames' light. Healthy
#   wall is grafted too, so that the seam means nothing. Some normal frames get synthetic blood.
# - A lesion that was filmed for minutes is drawn little more often than one seen once.
# - Our frames are nearly square. Around a round field of view, the spotter sees the frame's mean
#   colour: it would take that much black for a lesion.
#
# We train it twice. A *draft* does without seven videos and five SEE-AI blocks, which choose the
# threshold, and on which we chose the recipe. No test frame had a say. The draft then draws a box
# around the lesion in each frame that has none, as all of SEE-AI's here. Those boxes are
# model-labelled. With them, and with all the frames, the spotter learns afresh.
#
# ## By the paper's protocol
#
# Trained on `split_0` alone, and tested on `split_1`. As in [the last chapter](09_ensemble.ipynb),
# the hardest normal classes are missing, so **our test is easier than the paper's**.

# %%
alone = study.result("spotter", "kvasir-capsule")
theirs = tables.printed("table1", "the paper's: kvasir-capsule").tail(1)
heading = tables.heading(alone)
parts = [tables.scores({heading: alone}), tables.scores({f"{heading}, unseen": alone}, "unseen")]
pd.concat([theirs, *parts])

# %% [markdown]
# ## The shipped default
#
# The default of `capsule score` also trains on SEE-AI, which adds another camera, polyps and
# erythema, and hundreds of patients. We score it on the sources of each set that it never saw.

# %%
both = study.result("spotter", shipped.BOTH)
unseen = {name: f"unseen and set == {name!r}" for name in both.table["set"].unique()}
pd.concat(tables.scores({f"{name}, unseen": both}, where) for name, where in unseen.items())

# %%
official, size = tables.figures(alone).loc["spotter"], both.record["parameters"]
areas = {name: tables.figures(both, where).loc["spotter", "area"] for name, where in unseen.items()}
wanted = {
    f"{alone.record['data']} alone: balanced accuracy": (official["balanced"], 0.77),
    f"{alone.record['data']} alone: area": (official["area"], 0.85),
    **{
        f"default: area on unseen {n}": (a, 0.85 if n == "see-ai" else 0.88)
        for n, a in areas.items()
    },
}
aims = {f"{aim} ≥ {least}": (got >= least, f"{got:.3f}") for aim, (got, least) in wanted.items()}
aims["default: parameters ≤ 4,000,000"] = size <= 4_000_000, f"{size:,}"
pd.DataFrame(aims, index=["reached", "spotter"]).T.rename_axis(columns="our aim")

# %% [markdown]
# A good mean can hide a class that is never found.

# %%
by_class = {
    f"{name}, unseen: the default": metrics.correct_by_class(both.table.query(where), "spotter")
    for name, where in unseen.items()
}
figure = detection.correct_by_class(by_class)

# %% [markdown]
# ## Where does it look?
#
# Here is the default on one frame of each class, with its spots above zero marked. The number is the
# frame's score; over a half is an anomaly. It never saw the phantom, and flags much of it.

# %%
trained = study.run("spotter", shipped.BOTH).folder if settings.mode == "train" else None
detector = Detector(trained and trained / "spotter.safetensors", settings.device)
images, caption = samples.of_each_class(settings.data_dir, settings.seed)
small = np.stack([view.shrink(image, detector.model.side) for image in images.values()])
small = view.unrounded(small)
scores = detector.many(list(images.values()))
with torch.no_grad():
    spots = detector.model.cpu().spots(detector.model.features(torch.from_numpy(small))).numpy()
columns = {
    name: [image, colours.overlay(image, view.enlarge(logits, image) > 0)]
    for (name, image), logits in zip(images.items(), spots, strict=True)
}
notes = {name: ["", f"{score:.2f}"] for name, score in zip(images, scores, strict=True)}
chapter.show_photos(panels.grid(columns, caption, notes))

# %% [markdown]
# ## On your own frames
#
# ```bash
# .venv/bin/capsule score my-frames/ --out result/
# .venv/bin/papermill notebooks/10_spotter.ipynb mine.ipynb -p mode evaluate -p dataset my-classes/
# ```
#
# The score ranks frames. It is not the chance of a disease, and on another camera its threshold
# will need choosing anew.
