# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # A MobileNet for a new camera
#
# [The paper's ensemble](09_ensemble.ipynb) says whether a frame is abnormal. A reader also wants to
# know what was found and where, and on a camera that the model has never seen. This chapter trains
# `mobilenet`, the model behind `capsule score` and the findings of `capsule review`.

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
import torch

from capsulelib.book import chapter
from capsulelib.data import samples, view
from capsulelib.data.classes import CLASSES
from capsulelib.experiment import augment, intervals, results
from capsulelib.figures import colours, panels
from capsulelib.models import detectors
from capsulelib.pipeline import conformal
from capsulelib.tasks.anomaly import metrics, mobilenet
from capsulelib.tasks.anomaly.detector import Detector
from capsulelib.tasks.anomaly.study import Study

settings = chapter.start(mode, data_dir, budget, device, seed, out_dir)
study, finding = Study(settings, chapter.text("dataset", dataset)), chapter.findings(settings)

# %% [markdown]
# Here is the shipped model on one frame of each class. A score over a half is an anomaly, which then
# gets a class and a box. The model has never seen the {term}`phantom`, but it may have trained on a
# real frame that is shown here.

# %%
images, caption = samples.of_each_class(settings.data_dir, settings.seed)
findings = Detector().findings(list(images.values()))

# %% tags=["remove-input"] mystnb={"image": {"alt": "One frame of each class, with the detector's box, class and score."}}
columns, notes = {}, {}
for (name, image), found in zip(images.items(), findings, strict=True):
    columns[name] = [colours.boxed(image, found.box)]
    notes[name] = [f"{found.name} {found.score:.1f}".strip()]
chapter.show_photos(panels.grid(columns, caption, notes))

# %% [markdown]
# ## The split
#
# The model learns from three public sets, which we split by {term}`source`.
# [The joint automaton](11_joint.ipynb) uses the same split.
#
# | set | training | validation | test |
# |---|---|---|---|
# | SEE-AI, in blocks of 1,000 numbers | the other blocks | `block % 4 == 2` | `block % 4 == 1` |
# | Kvasir-Capsule | the other videos' `split_0` | seven videos | the videos that only `split_1` has |
# | WCEBleedGen | the rest of folds 3 and 4 | sources b3, b6 and n3 | folds 0 to 2 |
#
# Neighbouring frames of a video are near-duplicates, so training and validation take at most 40 of
# each video and class. WCEBleedGen's b3 and b4 are Kvasir-Capsule's videos, and stand on the same side
# in both sets. SEE-AI names no patients, so a block is only our guess at a group of them.
#
# The design, with DINOv2 as the teacher and MobileNetV4 as its student, comes from quick trials that
# were scored on test sources too, and we added [the threshold for blood](#the-threshold) after a first
# scoring of the test, though we chose it on validation frames. **That may flatter the figures below.**
#
# ## A teacher that turns labels into maps
#
# Most frames have a label, but no outline. DINOv2 {cite:p}`dinov2` describes each of a frame's 16 × 16
# patches by 384 numbers. We compute those once, and train a small head that gives each patch a
# {term}`logit` for "anomaly" and for eight classes. The patches' logits are pooled into one for the frame,
# as in multiple-instance learning.

# %% tags=["remove-input"]
chapter.source(detectors.pool)

# %% [markdown]
# A small lesion would vanish in the mean, and the maximum would train one patch at a time.
# Log-sum-exp lies between the two.

# %%
logits = torch.full((16, 16), -6.0)
logits[4, 9] = 8.0  # one patch is sure of a lesion
print(f"mean {logits.mean():.1f}, pooled {detectors.pool(logits):.1f}, maximum {logits.max():.1f}")

# %% [markdown]
# Where a set gives a box or a mask, a second loss pulls the patches inside it up. The trained head then
# draws a map for every training frame. It is only a step of training, and does not ship: DINOv2 is too
# slow for 50,000 frames on a laptop.
#
# ## The recipe
#
# The student is a MobileNetV4 {cite:p}`mobilenetv4` on 160-pixel frames, and all of its layers learn.
# It adds two of the backbone's stages into one grid of features, which a 1 × 1 convolution turns into maps.

# %% tags=["remove-input"]
chapter.source(detectors.MobileNet.features)

# %% [markdown]
# These are its settings, and the function that draws its batches.

# %% tags=["remove-input"]
chapter.source(mobilenet.Settings)

# %% tags=["remove-input"]
chapter.source(mobilenet.batches)

# %% [markdown]
# Colour is most of the evidence for blood, so the jitter is mild. What differs most between cameras is
# the colour of the healthy wall, so some frames are tinted pink-purple, paler or darker.

# %%
torch.manual_seed(settings.seed)
frames = np.stack([view.shrink(image, mobilenet.SIDE) for image in images.values()])[:2]
rgb = torch.from_numpy(frames).permute(0, 3, 1, 2) / 255
copies = [augment.lens(augment.jitter(augment.tint(rgb))) for _ in range(5)]

# %% tags=["remove-input"] mystnb={"image": {"alt": "Two frames, each beside five copies with other tints, sharpness and shapes of the view."}}
columns = {f"copy {i + 1}": x.permute(0, 2, 3, 1).numpy() for i, x in enumerate(copies)}
chapter.show_photos(panels.grid({"frame": frames} | columns, caption))

# %% [markdown]
# SEE-AI has two black levels, which show in a frame's corners. A model could score by those alone, so
# ours sees only the octagon between the corners.
#
# By {term}`distillation`, the student learns the teacher's maps, and 64 principal components of DINOv2's
# features. A label says one thing about a frame. A map says a hundred, and among them that the rest of
# this patient's wall is healthy.

# %% tags=["remove-input"]
chapter.source(mobilenet.loss)

# %% [markdown]
# ## The threshold
#
# The student draws no frame of WCEBleedGen, which thus stands in for a new camera, though the teacher saw
# some of it. Its frames outside the test and the
# validation sources set the {term}`threshold`, and the set with the most false alarms decides.

# %% tags=["remove-input"]
chapter.source(metrics.threshold)

# %% [markdown]
# A frame that is red all over has no odd patch, and its logit of anomaly is often low. So the logit of
# blood gets a threshold of its own, and either one raises the alarm.

# %% tags=["remove-input"]
chapter.source(detectors.MobileNet.forward)

# %% [markdown]
# ## The results
#
# These figures are those of the *first fit*, which saw only the training sources. The intervals are 95%,
# from resampling sources, and the {term}`AUROC` of a guess is 0.5. Our sample of Kvasir-Capsule lacks
# the hardest normal classes, so that test is easier than the paper's. **The design and the threshold for
# blood came [after a look at test scores](#the-split)**, and this is the test's second scoring.

# %%
chapter.announce(study, "all", ["mobilenet"])
table = study.result("mobilenet").table


# %% tags=["hide-input"]
def by_set(table):
    def auroc(rows):
        low, high = intervals.interval(intervals.resampled(rows.assign(weight=1), rows["score"]))
        return f"{metrics.auroc(rows['anomaly'], rows['score']):.3f} ({low:.2f}–{high:.2f})"

    sets = table.groupby("set", sort=False)
    shares = metrics.summarise(table)[["recall", "false_alarms"]]
    shares = shares.join(sets[["in_box", "middle_in_box"]].mean())
    shown = shares.map("{:.0%}".format, na_action="ignore").fillna("–")
    shown.columns = [
        "recall",
        "false alarms",
        "our box's centre in a true box",
        "the middle in one",
    ]
    shown.insert(0, "AUROC", sets.apply(auroc))
    return shown.rename_axis(None)


by_set(table)

# %% [markdown]
# A good AUROC can hide a class that seldom crosses the threshold. So here is each class's
# {term}`recall` at the default threshold, with its number of frames.


# %% tags=["hide-input"]
def recall_by_class(table):
    rows = table.assign(name=table["label"].str.split("+")).explode("name")
    rows = rows[rows["anomaly"]].assign(found=lambda each: each["score"] > 0)
    counts = rows.groupby(["name", "set"])["found"].agg(["mean", "size"])
    cells = counts.apply(lambda row: f"{row['mean']:.0%} of {row['size']:,.0f}", axis=1)
    return cells.unstack().fillna("–").rename_axis(index=None, columns=None)


recall_by_class(table)

# %% tags=["remove-input"]
stored = results.shipped("anomaly/all/mobilenet/scores").table
figures = metrics.summarise(stored)
chapter.glue("mobilenet_auroc_see_ai", figures.loc["see-ai", "auroc"], ".2f")
chapter.glue("mobilenet_auroc_kvasir", figures.loc["kvasir-capsule", "auroc"], ".2f")
as_erosion = (stored.query("label == 'ulcer'")[list(CLASSES)].idxmax(axis=1) == "erosion").mean()
finding(f"""
SEE-AI has many patients and faint lesions. There the first fit **misses
{1 - figures.loc["see-ai", "recall"]:.0%} of the abnormal frames**, at
{figures.loc["see-ai", "false_alarms"]:.0%} false alarms. Its class is less sure than its alarm: of
Kvasir-Capsule's ulcer frames, it calls {as_erosion:.0%} erosions.
""")

# %% [markdown]
# ## What ships is a refit
#
# The first fit has met only half of the patients. So after its test was scored, we trained it on, with
# the validation and test sources too. This {term}`refit` is what the commands run, and it keeps the
# first fit's thresholds. Only five videos of Kvasir-Capsule stay out, so that
# [whole reviews](12_review.ipynb) can be tested. Here are the refit's stored results on those. They have
# too few patients to rank two models.

# %% tags=["hide-input"]
reserved = results.shipped("anomaly/all/mobilenet-refit/scores").table
reserved = reserved.query("set == 'kvasir-capsule'")
by_set(reserved)

# %% tags=["hide-input"]
recall_by_class(reserved)

# %% [markdown]
# ## A threshold for your camera
#
# Healthy frames are cheap, and they are enough to fit a threshold to your own camera. This is split
# conformal prediction {cite:p}`conformal`.

# %% tags=["remove-input"]
chapter.source(conformal.threshold)

# %% [markdown]
# For 5% false alarms it needs 19 frames, and takes the highest of their scores. The promise holds on
# average, and only for independent frames of patients like these. So a few hundred frames of several
# patients do far better than 19.
#
# ```bash
# .venv/bin/capsule calibrate my-healthy-frames/ --out camera.json --false-alarms 0.05
# .venv/bin/capsule score my-frames/ --out result/ --calibration camera.json
# .venv/bin/capsule train-anomaly mobilenet mobilenet-refit         # repeat this chapter's models
# .venv/bin/capsule train-anomaly mobilenet --dataset see-ai        # leave Kvasir-Capsule out too
# .venv/bin/capsule train-anomaly mobilenet --dataset my-classes/ --from shipped
# ```
#
# ## Exercises
#
# **1.** Draw 19 healthy scores at random, and fit a threshold for 5%. Repeat that 2,000 times. What
# is the mean share of false alarms, and how often is it over 10%?

# %% tags=["solution", "hide-cell"]
healthy = np.random.default_rng(0).random((2000, 19))
shares = np.array([1 - conformal.threshold(scores, 0.05) for scores in healthy])
# The mean keeps the promise. One calibration in seven is twice as bad.
assert abs(shares.mean() - 0.05) < 0.005 and 0.11 < (shares > 0.1).mean() < 0.16

# %% [markdown]
# **2.** In `results.shipped("anomaly/all/mobilenet/scores").table`, take Kvasir-Capsule's normal
# frames. Does each video have about the same share of false alarms?

# %% tags=["solution", "hide-cell"]
normal = stored.query("set == 'kvasir-capsule' and not anomaly")
by_video = (normal["score"] > 0).groupby(normal["source"]).mean()
# No: false alarms come in patients. That is why one patient cannot calibrate a camera.
assert by_video.max() > 3 * by_video.median()
