# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # The data
#
# A capsule takes a few pictures a second for hours, and most of them look like the one before.
# That shapes everything in this book: a data set of thousands of frames may hold only a handful
# of patients. In this chapter we meet the public data sets, build frames of our own whose truth
# we know, and look at what a split does and does not keep apart.
#
# Every chapter starts with the same parameters, which
# [papermill](https://papermill.readthedocs.io) can set. Nothing is trained here, so this chapter
# does the same in every `mode`.

# %% tags=["parameters"]
mode = "stored"  # stored, evaluate or train
data_dir = ""  # empty: CAPSULE_DATA, then your cache folder
budget = "cpu"  # smoke, cpu or paper
device = "cpu"
seed = 0
out_dir = ""  # empty: runs/ in the working directory
own_folder = ""  # your images with masks; empty: a small phantom set

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from IPython.display import display

from capsulelib.book import chapter
from capsulelib.data import folder, kvasir, paths, phantom, splits, wcebleedgen
from capsulelib.data.images import read_image

settings = chapter.start(mode, data_dir, budget, device, seed, out_dir)

# %% [markdown]
# ## The public data sets
#
# No frame of these sets ships with the book. Each stays under its publisher's terms, and each
# should be cited by whoever uses it.
#
# | name | what it gives | labelled by | terms |
# |---|---|---|---|
# | `wcebleedgen` | bleeding and healthy frames, with masks | the gastroenterologists of {cite:t}`wcebleedgen` | read the licence [on Zenodo](https://zenodo.org/records/10156571) |
# | `kvasir-capsule` | frames from whole videos, with classes and boxes | {cite:t}`kvasir` | CC BY 4.0; competitions and commercial use need [their permission](https://osf.io/dv2ag) |
# | `see-ai` | frames from another hospital and camera | {cite:t}`seeai`, in the classes of the Capsule Vision 2024 challenge | read the terms [on Figshare](https://doi.org/10.6084/m9.figshare.26403469.v3) |
# | `kid2` | the vascular lesions on which {cite:t}`encapsulate` trained | {cite:t}`kid` | [apply for access](https://mdss.uth.gr/datasets/endoscopy/kid/) |
# | `galar` | 80 whole examinations, 562 GB | {cite:t}`galar` | read the terms on Figshare+, item 25304616 |
# | `simcol3d` | a synthetic colon with true depth | rendered by {cite:t}`simcol` | read the publisher's; we could not confirm them |
#
# KID2 needs registration, so our segmenters learn from WCEBleedGen instead. Our Dice and the
# paper's are therefore measured on different frames. To get the open sets:
#
# ```bash
# export CAPSULE_DATA=~/capsule-data    # optional: the default is your cache folder
# .venv/bin/capsule data fetch wcebleedgen
# .venv/bin/capsule data fetch kvasir-capsule
# .venv/bin/capsule data check
# ```
#
# Which of them did this run find?

# %%
names = ["wcebleedgen", "kvasir-capsule", "see-ai", "kid2", "galar", "simcol3d"]
present = pd.Series({name: paths.has_files(settings.data_dir / name) for name in names})
present.to_frame("present")

# %% [markdown]
# The book runs with none of them. Its tables then come from stored results, and its pictures
# from the phantom below. Where Kvasir-Capsule is present, the next cell shows one frame of each
# of its commonest classes.


# %% tags=["hide-input"]
def gallery(pictures, titles, caption, columns):
    """A grid of pictures under a caption that names their data."""
    rows = -(-len(pictures) // columns)
    figure, axes = plt.subplots(rows, columns, figsize=(8, 0.4 + rows * (8 / columns + 0.2)))
    for axis in axes.flat:
        axis.axis("off")
    for axis, picture, title in zip(axes.flat, pictures, titles, strict=False):
        axis.imshow(picture, cmap="gray" if picture.dtype == bool else "magma_r")
        axis.set_title(title, fontsize=8)
    figure.suptitle(caption, fontsize=10)
    chapter.show_photos(figure)


# %%
if present["kvasir-capsule"]:
    real = kvasir.read(settings.data_dir / "kvasir-capsule")
    common = real[real["label"].isin(real["label"].value_counts().index[:10])]
    shown = common.groupby("label").sample(1, random_state=settings.seed)
    credit = "Real frames: Kvasir-Capsule (Smedsrud et al., CC BY 4.0)"
    gallery([read_image(path) for path in shown["image"]], shown["label"], credit, columns=5)
    print(f"{credit}. {len(real):,} frames of {real['video'].nunique()} videos are present.")
else:
    print("Kvasir-Capsule is absent, so this page shows no real frame.")

# %% [markdown]
# ## The phantom
#
# What do we show, and test on, when there is no data? The phantom flies a camera through a
# folded tube, lit from the camera as a capsule's view is. A seed fixes the scene: its shape, its
# colour, its lens and its light.

# %%
grid = [(row, category) for row in range(3) for category in phantom.CATEGORIES]
views = [
    phantom.render(settings.seed + 100 + i, category=category)
    for i, (_, category) in enumerate(grid)
]
titles = [category if row == 0 else "" for row, category in grid]
gallery([view.image for view in views], titles, "Synthetic frames: the phantom", columns=7)

# %% [markdown]
# Bile, debris and dark hollows change the colour of a healthy wall a great deal, as they do in
# real frames. Still, these are drawings: a score on the phantom shows that code works, and says
# little about patients.
#
# What the phantom has, and a capsule lacks, is the truth. For each frame of a flight it gives
# the mask of the blood, the depth of every pixel and the pose of the camera.

# %%
positions = range(0, 24, 4)
flight = [phantom.render(settings.seed + 108, at, category="blood") for at in positions]
pictures = [getattr(view, part) for part in ("image", "mask", "depth") for view in flight]
titles = [f"frame {at}" for at in positions]
titles += [f"blood: {view.mask.mean():.0%}" for view in flight]
titles += [f"up to {view.depth.max():.0f} mm" for view in flight]
caption = "Synthetic: a phantom flight, its true masks, and its true depth (darker is farther)"
gallery(pictures, titles, caption, columns=len(flight))

# %% [markdown]
# Do depth and pose agree? If they do, we can lift the pixels of one frame into space, look at
# them from the next pose, and find them at the depth which that frame reports.

# %%
before, after = flight[:2]
camera, size = phantom.intrinsics(), len(before.depth)
v, u = np.indices((size, size)).reshape(2, -1)
points = np.linalg.inv(camera) @ [u, v, np.ones_like(u)] * before.depth.ravel()
move = np.linalg.inv(after.pose) @ before.pose
points = move[:3, :3] @ points + move[:3, 3:]

u, v = np.rint((camera @ points)[:2] / points[2]).astype(int)
visible = (points[2] > 0) & (u >= 0) & (u < size) & (v >= 0) & (v < size)
error = np.abs(after.depth[v[visible], u[visible]] - points[2, visible])
chapter.glue("data_moved", np.linalg.norm(move[:3, 3]), ".1f")
chapter.glue("data_depth_error", np.median(error), ".2f")
chapter.glue("data_field_of_view", phantom.FIELD_OF_VIEW, ".0f")

# %% [markdown]
# The camera moved {glue:text}`data_moved` mm, and the two depths differ by a median of
# {glue:text}`data_depth_error` mm. The camera is a pinhole with a field of view of
# {glue:text}`data_field_of_view`°; a real capsule's lens also bends straight lines.
#
# ## Your own frames
#
# Any folder of images with masks is a data set. The mask of `patient_1/images/a.jpg` is
# `patient_1/masks/a.png`, and the sub-folder names the *source*: the patient or the recording.
# [The reference](../book/reference/inputs.md) lists the other layouts. Set `own_folder` to read
# yours; without it we let the phantom write one.

# %%
from pathlib import Path
from tempfile import TemporaryDirectory

with TemporaryDirectory() as scratch:
    root = own_folder or phantom.write(scratch, scenes=10, frames=5, seed=settings.seed, size=64)
    own = folder.read(Path(str(root)).expanduser())
own = splits.assign_folds(own, settings.seed)
own.drop(columns=["image", "mask"]).iloc[3:8]

# %% [markdown]
# Every reader gives such a table, one row a frame. `assign_folds` has added the paper's protocol:
# a fifth of the frames are held out as `test`, and each frame is in one of five folds.
#
# ## What does a split keep apart?
#
# WCEBleedGen does not say which patient a frame is from, but its frames come in runs that look
# alike. The book ships a split that groups those runs into sources. These sources are
# **model-labelled**, by appearance: two of them may be one patient. Stills of mixed origin fit no
# source and are left out.

# %%
split = wcebleedgen.split()
by_fold = split.groupby(["fold", "label"])["source"].agg(frames="size", sources="nunique")
by_fold.unstack().rename_axis(columns=["WCEBleedGen", None])

# %%
in_two_folds = splits.overlap(split, by="fold", group="source")
on_both_sides = splits.overlap(split, by="test", group="source")
chapter.glue("data_frames", len(split), ",")
chapter.glue("data_sources", split["source"].nunique())
chapter.glue("data_in_two_folds", len(in_two_folds))
chapter.glue("data_on_both_sides", len(on_both_sides))
on_both_sides.rename(columns={False: "training frames", True: "test frames"}).T.rename_axis(None)

# %% [markdown]
# Its {glue:text}`data_frames` frames come from only {glue:text}`data_sources` sources. Of these,
# {glue:text}`data_in_two_folds` are in more than one fold, but {glue:text}`data_on_both_sides`
# have frames in both the training and the test rows. A test frame's neighbour, nearly the same
# picture, is a training frame.
#
# So the book scores every segmenter twice. Model $k$ trains on the rows that are neither in
# fold $k$ nor test rows, and then:
#
# - **seen sources**: the five models together segment the test rows. This is the nearest to the
#   paper's protocol, and it flatters.
# - **unseen sources**: model $k$ alone segments all of fold $k$. This is nearer to what a new
#   patient would get.
#
# Kvasir-Capsule does name the video of each frame, and comes with two official folds. Do they
# keep the videos apart?

# %%
if present["kvasir-capsule"]:
    labels = kvasir.labels(settings.data_dir / "kvasir-capsule").drop_duplicates("frame")
    official = labels[labels["split"] >= 0]
    shared = splits.overlap(official, by="split", group="video")
    print(f"{len(shared)} of {official['video'].nunique()} videos are in both official folds.")
    display(shared.add_prefix("frames in fold ").rename_axis(columns="Kvasir-Capsule"))
else:
    print("Kvasir-Capsule is absent. Fetch it to count the videos in both official folds.")

# %% [markdown]
# A video that is in both folds lets a model meet its test patient in training; the data set's
# users have [reported such videos](https://github.com/simula/kvasir-capsule/issues/2). Whatever
# split you use, ask `overlap` before you trust a score.
