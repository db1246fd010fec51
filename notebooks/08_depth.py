# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Depth from one frame
#
# A capsule that knew how far away the wall is could tell how far it has moved. No real frame comes
# with its depth, so {cite:t}`encapsulate` let a large model label frames, and teach an automaton
# to copy it. They show the result in pictures. We repeat their pipeline, and then measure it.
#
# %% tags=["parameters"]
mode = "stored"  # stored, evaluate or train
data_dir = ""  # empty: CAPSULE_DATA, then your cache folder
budget = "cpu"  # smoke, cpu or paper
device = "cpu"
seed = 0
out_dir = ""  # empty: runs/ in the working directory
dataset = "auto"  # kvasir-capsule, kid2, phantom, or your folder of frames; it needs no labels
teacher = "auto"  # dinov2-phantom, or a Depth Anything model on the hub or in a folder

# %%
import numpy as np
import pandas as pd
from IPython.display import HTML

from capsulelib import engine
from capsulelib.book import chapter
from capsulelib.data import view
from capsulelib.figures import clouds as cloud_figures
from capsulelib.figures import colours, panels
from capsulelib.tasks.depth import clouds, maps, metrics, scoring
from capsulelib.tasks.depth.study import Study

settings = chapter.start(mode, data_dir, budget, device, seed, out_dir)
study = Study(settings, dataset, teacher)

# %% [markdown]
# ## The teacher
#
# The paper's teacher is Depth Anything V2 {cite:p}`depthanything`. With `mode=train` you get it
# too, if its weights download or `teacher` names a folder that holds them. **We could not download
# them**, so that path is tested only with random weights, and the shipped models had a
# **substitute teacher**, `dinov2-phantom`. It is a frozen DINOv2-small under a small head. The head
# learned the phantom's true depth, on frames whose light, colour and crop were changed at random.
#
# Teachers and students give *disparity*, the inverse of depth: large where the wall is near. We
# turn it into depth only at the end, and that depth has no unit.
#
# ## The flatness filter
#
# A teacher that is lost gives a flat map, so the paper keeps a map only if its normalised gradient
# is over 1.1. We count both axes, and leave out the black border, whose step would let even a
# constant map pass. Our unit is the map's maximum for each width of the frame.

# %%
ramp = np.linspace(0, 1, 64) * np.ones((64, 1))
shapes = {"constant": 0 * ramp + 1, "tilted plane": ramp, "tube": maps.centre_is_farther(ramp)}
pd.Series({name: maps.roughness(shape) for name, shape in shapes.items()}).round(2).to_frame("ours")

# %%
labelled = study.flatness()
chapter.glue("depth_data", labelled.record["data"])
chapter.glue("depth_teacher", labelled.record["teacher"])
verdicts = labelled.table["kept"].map({True: "kept", False: "dropped"}).rename(None)
pd.crosstab(labelled.table["part"].rename(None), verdicts).rename_axis(index=None, columns=None)

# %% [markdown]
# These are frames of {glue:text}`depth_data`, model-labelled by {glue:text}`depth_teacher`. The
# filter cannot tell a lost teacher from a wall that is truly flat, so the students see few such
# walls. Here are the flattest and the roughest of the frames that we show in this chapter.

# %%
frames, caption = study.benchmark()
if "disparity" in frames:
    reference, taught = "true depth", list(frames["disparity"])
elif study.teacher[1]:
    reference, label = f"teacher:\n{study.teacher[0].split('/')[-1]}", study.teacher[1]
    taught = [scoring.at_frame_size(label, scoring.TEACHER_SIDE)(x) for x in frames["image"]]
else:
    reference, taught = "", []
    print("The teacher's weights do not download, so the pictures do without it.")

columns = {}
for i in np.argsort([maps.roughness(x) for x in taught])[[0, 1, 2, -3, -2, -1]] if taught else ():
    rough = maps.roughness(taught[i])
    title = f"{rough:.3f}: {'kept' if rough > maps.FLAT else 'dropped'}"
    columns[title] = [frames["image"][i], colours.nearness(maps.depth(taught[i]))]
if columns:
    chapter.show_photos(panels.grid(columns, f"{caption}. Below, {' '.join(reference.split())}."))

# %% [markdown]
# ## Two students
#
# **"paper"** is eNCApsulateD: 22 channels, 64×64 crops in batches of 8, each duplicated, and a loss
# of MSE + SSIM + 0.1 × the gradients' error. It learns from the teacher's labels alone. At
# `budget=cpu` it takes the short cuts of [the paper's segmenter](03_segmenter.ipynb), on 28×28
# windows, so **its scores are a floor for that design**.
#
# **"capsule"** is a cascade that spends half of its steps on an 8×8 grid, where it sees the whole
# scene. Half of each batch is the teacher's labels, and half is the phantom with its true depth.
# Its loss is on the logarithm, so that far walls count. And a quarter of its frames get synthetic
# blood *after* they were labelled, which teaches it that a dark stain is no hole.
#
# ## How good are they?
#
# Near walls are bright and the lumen is in the middle, so two rules that know nothing get far:
# "darker is farther" and "the centre is farther". Each map is first given the scale and shift that
# fit its disparity best. AbsRel is then the mean relative error of the depth, and δ1 the share of
# pixels within a factor of 1.25. The rank correlation needs no fit.

# %%
result = study.scores()
figures = metrics.summarise(result.table)
DATA = {
    "phantom": "phantom: synthetic, unseen scenes",
    "simcol3d": "SimCol3D: synthetic, by others",
    "teacher": f"{result.record['data']}: unseen videos, against the teacher",
}
MODELS = {
    "darker": "darker is farther",
    "centre": "the centre is farther",
    "teacher": f"teacher: {result.record['teacher']}",
    "paper": 'NCA "paper"',
    "paper-int8": 'NCA "paper", int8',
    "capsule": 'NCA "capsule"',
    "capsule-int8": 'NCA "capsule", int8',
}
shown = figures.set_axis(["AbsRel", "δ1", "Spearman", "holes", "correlation with float"], axis=1)
shown = shown.rename(index=DATA, level=0).rename(index=MODELS, level=1).rename_axis([None, None])
shown.map("{:.3f}".format).replace("nan", "–")

# %% [markdown]
# *Holes* are counted on the phantom's dark blood: pixels on the nearer half of the wall that are
# darker than the far half. The figure is the share of them that a model puts over 1.5 times too far.
#
# The three sets answer different questions. The phantom's scenes are new, but "capsule" and the
# teacher know its style. SimCol3D {cite:p}`simcol` is the outside check: nothing trained or was
# chosen on it. But we have only ten consecutive frames of it, which is nearly one picture. And on
# real frames there is only agreement with the teacher. **No figure here is an error on a patient.**

# %%
ours, model = figures.xs("capsule-int8", level="model"), engine.load(study.students["capsule"])
trivial = figures.loc["phantom"].loc[list(scoring.BASELINES), "spearman"].max()
outside, home = ours["spearman"].get("simcol3d", np.nan), ours.loc["phantom", "spearman"]
agreement = ours["float_correlation"].min()
aims = {
    "Spearman on SimCol3D ≥ 0.92": (outside >= 0.92, f"{outside:.3f}"),
    "above both baselines on the phantom": (home > trivial, f"{home:.3f} against {trivial:.3f}"),
    "under 70,000 bytes": (len(model.blob) < 70_000, f"{len(model.blob):,}"),
    "int8 agrees with float at 0.99": (agreement >= 0.99, f"{agreement:.4f}"),
}
pd.DataFrame(aims, index=["reached", '"capsule", int8']).T.rename_axis(columns="our aim")

# %% [markdown]
# ## Fig. 5
#
# Five frames of each of the paper's five categories. Bright is near. The students run on the int8
# engine, as they would [on the chip](07_firmware.ipynb).

# %%
rounded = {f"{name}-int8": engine.load(path) for name, path in study.students.items()}
models = {k: scoring.at_frame_size(engine.predictor(m), m.size) for k, m in rounded.items()}
answers = {MODELS[name]: list(map(f, frames["image"])) for name, f in scoring.BASELINES.items()}
answers |= {reference: taught} if taught else {}
answers |= {MODELS[name]: list(map(f, frames["image"])) for name, f in models.items()}
lit = [np.where(view.inside(image), 1, np.nan) for image in frames["image"]]
depths = {k: [maps.depth(x * lit[i]) for i, x in enumerate(found)] for k, found in answers.items()}

for category, rows in frames.groupby("category"):
    columns = {category.replace("_", " "): list(rows["image"])}
    columns |= {k: [colours.nearness(found[i]) for i in rows.index] for k, found in depths.items()}
    title = f"{caption}. Students of {result.record['teacher']}."
    chapter.show_photos(panels.grid(columns, title))

# %% [markdown]
# ## Fig. 6
#
# Open3D lifts each pixel into space, through a pinhole camera with a field of view of
# {glue:text}`depth_angle`° and its axis in the middle of the frame. The black border is left out.
# A real capsule's lens is not a pinhole, and we assume that the nearest wall is
# {glue:text}`depth_nearest` mm away, so these are shapes and not measurements.

# %%
chapter.glue("depth_angle", clouds.FIELD_OF_VIEW, ".0f")
chapter.glue("depth_nearest", clouds.NEAREST_MM, ".0f")
first = frames.drop_duplicates("category")
names = [category.replace("_", " ") for category in first["category"]]


def lifted(name, step):
    pairs = ((frames["image"][i], depths[name][i]) for i in first.index)
    return [clouds.cloud(image[::step, ::step], depth[::step, ::step]) for image, depth in pairs]


columns = {name: lifted(name, 1) for name in depths if name != MODELS["centre"]}
chapter.show_photos(cloud_figures.projections(columns, names, title))

# %% [markdown]
# The last column again, for you to turn:

# %%
HTML(
    cloud_figures.viewer(dict(zip(names, lifted(MODELS["capsule-int8"], 2), strict=True)), caption)
)

# %% [markdown]
# ## On your own frames
#
# ```bash
# .venv/bin/capsule depth my-frames/ --out result/ --ply
# .venv/bin/papermill notebooks/08_depth.ipynb mine.ipynb -p mode train -p dataset my-frames/
# ```
