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
# is, and the rest of such a frame is the same patient's healthy wall. Can a detector learn from
# that difference? Ours is a {term}`patch classifier`, and we test it as the ensemble's paper does.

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
import torch

from capsulelib.book import chapter
from capsulelib.data import phantom, samples, view
from capsulelib.experiment import augment
from capsulelib.figures import colours, detection, panels
from capsulelib.tasks.anomaly import metrics, patch_classifier, patch_recipe, shipped, tables
from capsulelib.tasks.anomaly.detector import Detector
from capsulelib.tasks.anomaly.study import Study

settings = chapter.start(mode, data_dir, budget, device, seed, out_dir)
study, finding = Study(settings, dataset, normal=normal), chapter.findings(settings)

# %% [markdown]
# ## A logit for each patch
#
# The network is the first three stages of an ImageNet ResNet-18, on 128×128 frames. It gives a
# {term}`logit` to each 16×16 patch, from the patch's features and from how they differ from the
# frame's mean. The frame's score is a soft maximum of those.

# %% tags=["remove-input"]
chapter.source(patch_classifier.PatchClassifier.spots)

# %% [markdown]
# Patches inside a publisher's box learn "lesion", and those well outside it "healthy". The ring
# between them learns nothing, since a box is rough. Nor does a lesion's frame that has no box.

# %% tags=["remove-input"]
chapter.source(patch_classifier.patch_loss)

# %% [markdown]
# ## More patients than there are
#
# We also paste lesions into other patients' normal frames, in those frames' light. Then the
# patient says nothing about the label.

# %%
def with_mask(scene):
    return torch.tensor(np.dstack([scene.image / 255, scene.mask])).float().permute(2, 0, 1)


donor = with_mask(phantom.render(3, size=128, category="blood"))
hosts = [with_mask(phantom.render(i, size=128, category="healthy")) for i in (4, 5)]
pasted = [augment.graft(host, donor) for host in hosts]

# %% tags=["remove-input"] mystnb={"image": {"alt": "A synthetic frame with blood, and two healthy frames before and after that blood is pasted into them."}}
shown = {"donor": [donor, donor], "host": hosts, "pasted": pasted}
columns = {name: [x[:3].permute(1, 2, 0).numpy() for x in some] for name, some in shown.items()}
chapter.show_photos(panels.grid(columns, "Synthetic frames: the phantom"))

# %% [markdown]
# Healthy wall is pasted too, so that the seam means nothing, and some normal frames get synthetic
# blood. A lesion that was filmed for minutes is drawn little more often than one seen once. Around
# a round field of view the network sees the frame's mean colour: it would take that much black for
# a lesion.
#
# We train twice. A draft does without seven videos and five SEE-AI blocks, on which we chose the
# recipe and the {term}`threshold`. The draft then draws a box around each lesion that has none, so
# those boxes are {term}`model-labelled`. With them, and with all the frames, the model learns afresh.
#
# ## By the paper's protocol

# %% tags=["remove-input"]
chapter.announce(study, "kvasir-capsule")
finding("""
Trained on `split_0` alone, and tested on `split_1`. As in [the last chapter](09_ensemble.ipynb),
the hardest normal classes are missing, so **our test is easier than the paper's**. A guess has a
{term}`balanced accuracy` of 50%.
""")
alone = study.result("patch-classifier", "kvasir-capsule")
theirs = tables.printed("table1", "the paper's: kvasir-capsule").tail(1)
heading = tables.heading(alone)
parts = [tables.scores({heading: alone})]
if alone.table["unseen"].any():
    parts.append(tables.scores({f"{heading}, unseen": alone}, "unseen"))
pd.concat([theirs, *parts])

# %% [markdown]
# ## With a second hospital

# %% tags=["remove-input"]
finding("""
`capsule score --weights patch-classifier` also trained on a quarter of our SEE-AI frames, which
add another camera, polyps and erythema, and hundreds of patients. We score it on the
{term}`sources <source>` of each set that it never saw.
""")
both = study.result("patch-classifier", shipped.BOTH)
where = {
    f"{name}, unseen" if seen else name: f"set == {name!r} and unseen == {seen}"
    for name, seen in both.table.groupby("set")["unseen"].any().items()
}
pd.concat(tables.scores({title: both}, query) for title, query in where.items())

# %% [markdown]
# A good mean can hide a class that is never found.

# %% tags=["remove-input"] mystnb={"image": {"alt": "Bars of the share of each class that the patch classifier calls rightly, a panel for each data set."}}
by_class = {
    title: metrics.correct_by_class(both.table.query(query), "patch-classifier")
    for title, query in where.items()
}
figure = detection.correct_by_class(by_class)

# %% [markdown]
# ## Where does it look?
#
# Here it is on one frame of each class, with the patches above zero marked. The number is the
# frame's score; over a half is an anomaly. The shipped model never saw the {term}`phantom`, and
# flags much of it.

# %% tags=["remove-input"] mystnb={"image": {"alt": "One frame of each class, and below it the patches that the classifier marks, with the frame's score."}}
weights = study.run("patch-classifier", shipped.BOTH).weights(patch_recipe.FILE)
detector = Detector(weights, settings.device)
images, caption = samples.of_each_class(settings.data_dir, settings.seed)
small = np.stack([view.shrink(image, detector.model.side) for image in images.values()])
small = view.unrounded(small)
scores = detector.many(list(images.values()))
with torch.no_grad():
    maps = detector.model.cpu().spots(detector.model.features(torch.from_numpy(small))).numpy()
columns = {
    name: [image, colours.overlay(image, view.enlarge(logits, image) > 0)]
    for (name, image), logits in zip(images.items(), maps, strict=True)
}
notes = {name: ["", f"{score:.2f}"] for name, score in zip(images, scores, strict=True)}
chapter.show_photos(panels.grid(columns, caption, notes))

# %% [markdown]
# It names no class, and on another camera it raises alarms on many healthy frames.
# [The next chapter](14_transfer.ipynb) takes up both.
#
# ## On your own frames
#
# ```bash
# .venv/bin/papermill notebooks/10_spotter.ipynb mine.ipynb -p mode evaluate -p dataset my-classes/
# ```
#
# ## Exercises
#
# **1.** Of 8 × 8 patches, all have a logit of -6 but one. How high must that one be for the frame
# to be an anomaly? Use `patch_classifier.pool`.

# %% tags=["solution", "hide-cell"]
def pooled(highest):
    logits = torch.full((1, 8, 8), -6.0)
    logits[0, 0, 0] = highest
    return patch_classifier.pool(logits)


# About log(64): the pooled logit is the log of the patches' mean odds.
assert pooled(4.1) < 0 < pooled(4.2)

# %% [markdown]
# **2.** What does `patch_loss` teach on a lesion's frame with no box, and on a normal frame?

# %% tags=["solution", "hide-cell"]
alarms, no_box = torch.full((1, 8, 8), 3.0), torch.zeros(1, 128, 128)
on_lesion, on_normal = (
    patch_classifier.patch_loss(alarms, no_box, torch.tensor([label])) for label in (1.0, 0.0)
)
# Nothing, since any patch may hold the lesion. On a normal frame, every patch is known.
assert on_lesion == 0 and on_normal > 3
