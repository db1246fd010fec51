# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Models for another hospital
#
# A model that has met a dozen patients and one camera learns those patients and that camera. What
# does carry to another hospital? We let a large pretrained network teach two small ones, which are
# the defaults of `capsule score`, `review` and `segment`. Then we test them on new patients, and
# fit a threshold to a camera from its healthy frames alone.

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
import torch

from capsulelib.book import chapter
from capsulelib.data import samples, view
from capsulelib.experiment import cameras, results
from capsulelib.figures import colours, panels
from capsulelib.models import detectors
from capsulelib.models.findings import CLASSES
from capsulelib.pipeline import conformal
from capsulelib.tasks.anomaly.detector import Detector
from capsulelib.tasks.bleeding.segment import Segmenter
from capsulelib.tasks.transfer import automaton, metrics, student, tables
from capsulelib.tasks.transfer.study import Study

settings = chapter.start(mode, data_dir, budget, device, seed, out_dir)
study, finding = Study(settings, dataset), chapter.findings(settings)
images, caption = samples.of_each_class(settings.data_dir, settings.seed)

# %% [markdown]
# ## First, the split
#
# The recipes' details, their lengths and each {term}`threshold` were chosen on the validation
# {term}`sources <source>`. **The design was not**: DINOv2 as the teacher and MobileNetV4 as its
# student come from quick trials that were scored on test sources too. That may flatter both.
#
# | set | training | validation | test |
# |---|---|---|---|
# | SEE-AI, in blocks of 1,000 numbers | the other blocks | `block % 4 == 2` | `block % 4 == 1` |
# | Kvasir-Capsule | the other videos' `split_0`, at most 60 frames a video and class | seven videos | the videos that only `split_1` has |
# | WCEBleedGen | the rest of folds 3 and 4 | sources b3, b6 and n3 | folds 0 to 2 |
#
# A teacher passes on what it has seen, so teacher and students share this split. WCEBleedGen's b3
# and b4 are Kvasir-Capsule's videos, and stand on the same side in both sets. A picture that SEE-AI
# has under two numbers is kept once. SEE-AI names no patients, so a block is only our guess at a
# group of them.
#
# ## A teacher on frozen features
#
# DINOv2 {cite:p}`dinov2` learned from everyday photographs, with no labels. It describes each of a
# frame's 16 × 16 patches by 384 numbers. We compute those once and keep them, so that a head on top
# trains in minutes. The head also sees each patch's colour against the frame's.

# %% tags=["remove-input"]
chapter.source(detectors.DinoHead.each)

# %% [markdown]
# Each patch gets a {term}`logit` for "anomaly" and for eight classes. Most labels belong to a whole
# frame, so the patches' logits are pooled into one, as in multiple-instance learning.

# %% tags=["remove-input"]
chapter.source(detectors.pool)

# %% [markdown]
# A small lesion would vanish in the mean. The maximum would train one patch at a time.
# Log-sum-exp lies between the two.

# %%
logits = torch.full((16, 16), -6.0)
logits[4, 9] = 8.0  # one patch is sure of a lesion
print(f"mean {logits.mean():.1f}, pooled {detectors.pool(logits):.1f}, maximum {logits.max():.1f}")

# %% [markdown]
# Where a set gives a box or a mask, a second loss pulls the patches inside it up, and those well
# outside it down.
#
# ## Train against the camera
#
# Cameras differ in white balance, gamma, saturation, vignette, sharpness, resolution, compression
# and the shape of the view, and recorders burn text in. So a student never sees a frame twice
# through the same camera.

# %%
torch.manual_seed(settings.seed)
frames = np.stack([view.shrink(image, 160) for image in images.values()])[:2]
rgb = torch.from_numpy(frames).permute(0, 3, 1, 2) / 255
copies = [cameras.another_camera(rgb, student.STRENGTH) for _ in range(5)]

# %% tags=["remove-input"] mystnb={"image": {"alt": "Two frames, each beside five copies with other colours, sharpness and shapes of the view."}}
columns = {f"camera {i + 1}": x.permute(0, 2, 3, 1).numpy() for i, x in enumerate(copies)}
chapter.show_photos(panels.grid({"frame": frames} | columns, caption))

# %% [markdown]
# Look for shortcuts, too. SEE-AI has two black levels, and they show in a frame's corners. A model
# could score by those alone, so our networks see only the octagon between the corners.
#
# ## Two students
#
# DINOv2 is too slow for 50,000 frames on a laptop. So a MobileNetV4 {cite:p}`mobilenetv4` on
# 160-pixel frames learns the labels, and by {term}`distillation` also the head's maps and 64
# principal components of DINOv2's features. A label says one thing of a frame. A map says a hundred,
# among them that the rest of this patient's wall is healthy.

# %% tags=["remove-input"]
chapter.source(student.distillation_loss)

# %% [markdown]
# As for [the patch classifier](10_spotter.ipynb), lesions are pasted into other patients' frames.
#
# The other student is the {term}`multi-scale NCA` of [the bleeding chapters](03_segmenter.ipynb),
# under the name `distilled`. SEE-AI's bleeding frames come from many patients, but have no masks.
# The teacher draws them, so they are {term}`model-labelled`.

# %% tags=["remove-input"]
chapter.source(automaton.drawn_masks)

# %% [markdown]
# ## What and where
#
# Here are the shipped students on one frame of each class. The box surrounds the highest region of
# the map. The number is the frame's score, and over a half is an anomaly. Neither model has seen
# the {term}`phantom`.

# %%
findings = Detector().findings(list(images.values()))
masks = [each.mask for each in Segmenter().many(list(images.values()))]

# %% tags=["remove-input"] mystnb={"image": {"alt": "One frame of each class, with the detector's box, class and score above, and the automaton's bleeding mask below."}}
columns, notes = {}, {}
for (name, image), found, mask in zip(images.items(), findings, masks, strict=True):
    columns[name] = [colours.boxed(image, found.box), colours.overlay(image, mask)]
    notes[name] = [f"{found.name} {found.score:.1f}".strip()]
chapter.show_photos(panels.grid(columns, caption, notes))

# %% [markdown]
# The MobileNet also says whether a frame is `usable`. The public samples have no black, blown-out,
# blocked or non-endoscopic frames, so it learned those from **synthetic ones only**, and we have
# not measured it on real ones.
#
# ## The results
#
# `teacher` is the mean of DINOv2's head and the MobileNet, for those who prefer accuracy to speed.
# Both were [designed after a look at test scores](#first-the-split).
# The intervals are 95%, from resampling sources. The {term}`AUROC` of a guess is 0.5. Each class is
# ranked against all other frames, other lesions included.

# %% tags=["remove-input"]
chapter.announce(study, "all", ["mobilenet", "distilled"])
rows = {name: study.result(name) for name in ("teacher", "mobilenet", "distilled", "colour-rule")}
detected = rows["mobilenet"].table
tables.by_model({name: rows[name] for name in ("teacher", "mobilenet")}).drop(columns="at 5%")

# %% [markdown]
# "In box" is the share of boxed frames on which the centre of our box lies in a true one. "Middle"
# is the same for the middle of the frame. {term}`Recall <recall>` and
# {term}`false alarms <false alarm>` are at the model's own threshold, which gave 5% false alarms on
# the validation frames. A mean can hide a class that is never found, so here is each one's AUROC.

# %% tags=["remove-input"]
classes = detected.groupby("set", sort=False).apply(metrics.by_class)
classes.T.dropna(how="all").map(tables.cell)

# %% [markdown]
# The automaton is scored in int8, as the chip runs it, on bleeding and normal frames. "At 5%" is
# the share of bleeding frames that it finds at the threshold of 5% false alarms on that very set.
# {term}`Dice` is the mean over sources.

# %% tags=["remove-input"]
tables.by_model({name: rows[name] for name in ("colour-rule", "distilled")})

# %% tags=["remove-input"]
for name in rows:
    figures = metrics.summarise(results.shipped(f"transfer/all/{name}/scores").table)
    for key, value in figures.stack().dropna().items():
        form = ".0%" if "at_5" in key[1] else ".3f"
        chapter.glue("_".join(["transfer", name, *key]), value, form)
stored = results.shipped("transfer/all/mobilenet/scores").table
on_see_ai = metrics.summarise(stored).loc["see-ai"]
as_erosion = (stored.query("label == 'ulcer'")[list(CLASSES)].idxmax(axis=1) == "erosion").mean()
finding(f"""
The MobileNet ranks Kvasir-Capsule's frames well. SEE-AI has many more patients and fainter
lesions, and there it **misses {1 - on_see_ai["recall"]:.0%} of the abnormal frames**, at
{on_see_ai["false_alarms"]:.0%} false alarms. Its class is less sure than its alarm: of
Kvasir-Capsule's ulcer frames, it calls {as_erosion:.0%} erosions.

The automaton finds more bleeding frames than the colour rule at 5% false alarms, on all three
sets, though the intervals overlap. **Its outlines are no better than the rule's.** Their Dice is
the same over four sources, on three of which the rule is ahead.
""")

# %% [markdown]
# ## A threshold for your camera
#
# A ranking may carry to a new camera, but a threshold seldom does. Healthy frames are cheap, though,
# and they are enough to fit one. This is split conformal prediction {cite:p}`conformal`.

# %% tags=["remove-input"]
chapter.source(conformal.threshold)

# %% [markdown]
# For 5% it needs 19 frames, and takes the highest of their scores. The promise holds on average,
# and only for independent frames of patients like these. So neighbours that look alike count as
# one, and a few hundred frames of several patients do far better than 19. Below, we calibrate for
# 5% on half of a set's test sources, and count on the other half. "After" is the mean and the
# central 95% of 200 such draws.

# %% tags=["remove-input"]
tables.calibration({name: rows[name] for name in ("mobilenet", "distilled")})

# %% [markdown]
# ## Train on one hospital, test on the other
#
# The models above have met other patients of both test cameras. A new hospital is harder. So we
# trained each recipe again on one set alone, and scored it on the other's test. These are stored
# results in every `mode`, and their weights do not ship.
#
# ```bash
# .venv/bin/capsule train-transfer teacher mobilenet distilled --dataset see-ai
# .venv/bin/capsule train-anomaly ensemble-elsewhere --dataset see-ai
# ```
#
# The ensemble is [the paper's](09_ensemble.ipynb), with its random forest. `distilled` is scored on
# bleeding and normal frames only. First, **trained on SEE-AI and tested on Kvasir-Capsule**:

# %% tags=["remove-input"]
tables.crossed(tables.elsewhere("see-ai"))

# %% [markdown]
# And **trained on Kvasir-Capsule and tested on SEE-AI**:

# %% tags=["remove-input"]
tables.crossed(tables.elsewhere("kvasir-capsule"))

# %% [markdown]
# What SEE-AI's many patients teach carries further than what Kvasir-Capsule's few do. The teacher
# carries best. **The MobileNet keeps only part of that**: trained on SEE-AI, it ranks Kvasir-Capsule's
# frames no better than the paper's ensemble. Blood looks alike everywhere, so the automaton's ranking
# carries both ways.
#
# Most thresholds do not carry, and calibration brings the false alarms back to about 5%. It cannot
# improve a ranking, so a weak model then finds few lesions. The forest of the second table gives its
# highest score to so many healthy frames that, once calibrated, it raises no alarm at all.
#
# ## On your own frames
#
# ```bash
# .venv/bin/capsule calibrate my-healthy-frames/ --out camera.json --false-alarms 0.05
# .venv/bin/capsule score my-frames/ --out result/ --calibration camera.json
# .venv/bin/capsule score my-frames/ --out slower/ --weights teacher
# .venv/bin/capsule train-transfer mobilenet distilled --dataset my-classes/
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
# **2.** In `results.shipped("transfer/all/mobilenet/scores").table`, take Kvasir-Capsule's normal
# frames. Does each video have about the same share of false alarms?

# %% tags=["solution", "hide-cell"]
table = results.shipped("transfer/all/mobilenet/scores").table
normal = table.query("set == 'kvasir-capsule' and not anomaly")
by_video = pd.Series(normal["score"] > 0).groupby(normal["source"]).mean()
# No: false alarms come in patients. That is why one patient cannot calibrate a camera.
assert by_video.max() > 3 * by_video.median()
