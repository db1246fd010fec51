# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Dice against size
#
# The central claim of {cite:t}`encapsulate` is their Table 1: an automaton of a few kilobytes
# segments bleeding better than {term}`U-Nets <U-Net>` that are hundreds of times its size, and
# nearly as well as nnU-Net {cite:p}`nnunet`. Does that hold on open data? We had no KID2, the
# paper's own set, so in our stored results WCEBleedGen stands in.

# %% tags=["parameters", "remove-cell"]
mode = "stored"  # stored, evaluate or train
data_dir = ""  # empty: CAPSULE_DATA, then your cache folder
budget = "cpu"  # smoke, cpu or paper
device = "cpu"
seed = 0
out_dir = ""  # empty: runs/ in the working directory
dataset = "auto"  # wcebleedgen, kid2, phantom, or your folder of images with masks
label = ""  # of the lesion in your masks, such as 2 or red; empty: their only one
borrow = True  # also train on Kvasir-Capsule and SEE-AI, where present
models = ""  # such as multiscale,resnet-18; empty: every row, or a few on the smoke budget
my_rows = ""  # named paths, with commas: your masks, labels or weights
my_sizes = ""  # their numbers of weights, with commas

# %% tags=["hide-cell"]
from importlib.util import find_spec

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from IPython.display import display

from capsulelib.book import chapter
from capsulelib.data import phantom
from capsulelib.errors import CapsuleError
from capsulelib.evaluation import beside
from capsulelib.experiment import intervals, results
from capsulelib.figures import segmentation
from capsulelib.figures.labels import plain
from capsulelib.models import networks
from capsulelib.models.losses import plain_dice_bce
from capsulelib.models.nca.model import encode
from capsulelib.tasks.bleeding import metrics, shipped, tables, unets
from capsulelib.tasks.bleeding.study import Study

settings = chapter.start(mode, data_dir, budget, device, seed, out_dir)
dataset, borrow = chapter.text("dataset", dataset), chapter.flag("borrow", borrow)
models, my_rows = chapter.text("models", models), chapter.text("my_rows", my_rows)
study, finding = Study(settings, dataset, borrow, label), chapter.findings(settings)
training = settings.budget if settings.mode == "train" else None

asked = [name.strip() for name in models.split(",") if name.strip()]
if unknown := [name for name in asked if name not in tables.TITLES]:
    raise CapsuleError(f"models are among {', '.join(tables.TITLES)}, and {unknown[0]} is not.")
if my_sizes and not my_rows:
    raise CapsuleError("my_sizes are the sizes of my_rows, which is empty.")
recipes = {name: name for name in asked or tables.ROWS}
if training == "paper" and "encapsulate" in recipes:
    recipes["encapsulate"] = "encapsulate-320"


def has_weights(name):
    """Whether a row can run without more training: it ships, or you have trained it."""
    run = study.run(name)
    if settings.mode == "train" or all(map(run.shipped, run.recipe.files)):
        return True
    trained = any(settings.out_dir.glob(f"bleeding/*/{name}"))
    return trained and all((run.folder / file).exists() for file in run.files)


# %% tags=["remove-input"]
chapter.announce(study)
names = list(recipes)
if settings.mode == "evaluate":
    names = list(filter(has_weights, names))
    why = "no weights ship for them; mode=train makes some"
elif training == "smoke" and not asked:
    names = ["tiny-unet", "colour-rule", "encapsulate", "multiscale"]
    why = "budget=smoke takes few; see `models`"
elif training and not asked and not find_spec("nnunetv2"):
    names.remove("nnunet")
    why = "it needs `make env EXTRAS=nnunet`"
if dropped := [tables.TITLES[name] for name in recipes if name not in names]:
    print(f"Left out: {', '.join(dropped)} ({why}).")
recipes = {name: recipes[name] for name in names} or {"colour-rule": "colour-rule"}
rows = {name: study.result(recipe) for name, recipe in recipes.items()}
chapter.report(settings, "dice", rows)
first = next(iter(rows.values()))
mine = beside.Segmenters(study, first, my_rows, my_sizes)
rows |= mine.results
table, data = tables.figures(rows), first.record["data"]
titles = table["title"].tolist()

# %% [markdown]
# ## The rivals
#
# A U-Net halves the picture several times, and doubles it again. On the way up, each block also
# gets the maps of its size from the way down. The paper has no rival of its own size, so we add a
# **tiny U-Net**, with about the weights and all the training of the {term}`multi-scale NCA`:


# %%
def unet(model, frames):
    """`model.down` and `model.up` are blocks of convolution, batch norm and ReLU."""
    skips = [model.down[0](encode(frames, "log").permute(0, 3, 1, 2))]
    for block in model.down[1:]:
        skips.append(block(F.max_pool2d(skips[-1], 2)))
    x = skips.pop()
    for block in model.up:
        x = block(torch.cat([F.interpolate(x, scale_factor=2), skips.pop()], 1))
    return model.head(x)[:, 0]


# %% [markdown]
# The paper trains its U-Nets on batches of four, with [the same loss](03_segmenter.ipynb#the-score-and-the-loss)
# as its automaton. Here is one such step, on frames of the {term}`phantom`.

# %%
scenes = [phantom.render(1000 + i, size=64, category="blood") for i in range(4)]
frames = torch.tensor(np.stack([scene.image for scene in scenes])).float()
masks = torch.tensor(np.stack([scene.mask for scene in scenes])).float()

torch.manual_seed(settings.seed)
model = unets.TinyUNet()
optimiser = torch.optim.Adam(model.parameters(), lr=1e-3)
loss = plain_dice_bce(unet(model, frames), masks)
loss.backward()
optimiser.step()

assert plain_dice_bce(model(frames), masks) < loss

# %% [markdown]
# The paper's U-Nets are the same with a large encoder. They come from
# segmentation-models-pytorch, and the encoder is pretrained on ImageNet and frozen, as the paper
# says. If its weights do not download for you, it is trained whole from scratch, and its row gets
# a †.
#
# Every row is a model for each {term}`fold`, on the same folds and batches. The U-Nets also get the
# multi-scale NCA's {term}`pretraining` and {term}`distillation`.
# [The last chapter](03_segmenter.ipynb#the-papers-design-and-our-departures) lists our departures
# from the paper. The largest here is the size of the frames. At `budget=cpu` all rows see 64 pixels a
# side. At `budget=paper` the paper's rows see 320, as in its authors' scripts, and its automaton is
# their script's: one rule of 22 channels, run at four scales. Our own rows cannot follow there. They
# are made for the chip, and stay at 64.
#
# ## Table 1
#
# This is the paper's measure. The five models' probabilities are averaged, and each test frame gets a
# {term}`Dice` and an {term}`IoU`. For the shipped tiny U-Nets and our four synthetic frames:

# %%
five = [networks.load(path, unets.TinyUNet)[0] for path in shipped.folds("tiny-unet")]
with torch.no_grad():
    marked = torch.stack([unet(each, frames).sigmoid() for each in five]).mean(0) > 0.5

true = masks > 0
both, either = (marked & true).sum((1, 2)), (marked | true).sum((1, 2))
dice, iou = 2 * both / (both + either), both / either
print(f"Dice {dice.mean():.2f} ± {dice.std():.2f}, IoU {iou.mean():.2f} ± {iou.std():.2f}")

# %% [markdown]
# The table has the mean and the standard deviation over all test frames. The paper's test frames may
# share patients with its training frames, so we too take {term}`seen sources <seen source>` where there
# are any. Bytes are those of one model in float32, and pixels the side of the frames that it sees.
# The first three columns are the authors', on their data.

# %% tags=["remove-input"]
# A reader's own test folder may hold no seen source.
view, test = ("seen", study.seen) if table["seen_dice"].count() else ("unseen", "unseen sources")
own = table.copy()
for metric in ("dice", "iou"):
    own[[metric, f"{metric}_std"]] = table[[f"{view}_{metric}_by_frame", f"{view}_{metric}_std"]]
columns = {}
for heading, prefix in (("the paper's, on KID2", "printed_"), (f"{data}, {test}", "")):
    columns[heading, "Dice"] = tables.cells(own, "{:.3f} ± {:.2f}", f"{prefix}dice", "_std")
    columns[heading, "IoU"] = tables.cells(own, "{:.3f} ± {:.2f}", f"{prefix}iou", "_std")
    columns[heading, "bytes"] = tables.cells(own, "{:,.0f}", f"{prefix}bytes")
columns[heading, "pixels"] = tables.cells(own, "{:.0f}", "side")
table1 = pd.DataFrame(columns, index=titles)
table1

# %% tags=["remove-input"]
finding("""
On WCEBleedGen, nnU-Net leads by this measure. Both automata are level with U-Nets that are far
larger,
but not above them, and the colour rule is not far behind. Remember that our training of the
paper's design is a floor.
""")

# %% [markdown]
# ## How sure is a mean?
#
# The spread over frames does not say. Frames of one {term}`source` rise and fall together, so we
# take each source's mean, and resample those.


# %%
def interval(values):
    """The middle 95% of the means of 2,000 resamples."""
    known = values.dropna().to_numpy()
    means = np.random.default_rng(0).choice(known, (2000, len(known))).mean(1)
    return np.quantile(means, [0.025, 0.975])


# %% [markdown]
# What if we resampled frames instead? Here are both, for the stored multi-scale NCA on WCEBleedGen's
# {term}`unseen sources <unseen source>`.

# %%
unseen = results.shipped("bleeding/multiscale").table.query("view == 'unseen'")
samples = {"frames": unseen["dice"], "sources": unseen.groupby("source")["dice"].mean()}
for name, values in samples.items():
    low, high = interval(values)
    print(f"{values.count():>5} {name}: {low:.2f} to {high:.2f}")

# %% [markdown]
# The narrow interval is false comfort: WCEBleedGen has nine bleeding sources, however many frames. So here
# is every row by source. Where there are unseen sources, the last column is the multi-scale NCA's lead
# on them, paired source by source. Where its interval includes zero, these sources cannot tell the two apart.

# %% tags=["remove-input"]
shown = tables.scores(table, study.seen).rename_axis(columns=data)
if "multiscale" in rows and table["unseen_dice"].count():
    each = [metrics.by_source(row.table.query("view == 'unseen'"))["dice"] for row in rows.values()]
    gaps = [each[list(rows).index("multiscale")] - rival for rival in each]
    leads = [(gap.mean(), *intervals.of_mean(gap)) for gap in gaps]
    leads = pd.DataFrame(leads, list(rows), ["lead", "lead_low", "lead_high"])
    leads.loc["multiscale"] = np.nan
    form = "{:+.3f} ({:+.2f} to {:+.2f})"
    shown["multi-scale NCA's lead"] = tables.cells(leads, form, "lead", "_low", "_high")
shown

# %% [markdown]
# ## Is the lead real?
#
# A recipe does best on the data that chose it. A fair test takes frames that had no part in any choice.

# %% tags=["remove-input"]
finding("""
The multi-scale NCA's recipe was chosen on the training rows of WCEBleedGen's folds 3 and 4. Of its
rivals, only the tiny U-Net had its schedule chosen there. None has its dropout or its penalty on
speckle, and the U-Nets' loss weighs a {term}`false alarm` more. So here is the unseen-source Dice
again, on those folds and on the three that validated no choice.
""")
if settings.mode == "stored" or data == "wcebleedgen":
    parts = tables.by_tuning(rows).sort_values("clean", ascending=False).round(3)
    parts = parts.rename(index=table["title"]).rename_axis(columns="Dice, unseen sources")
    display(parts.rename(columns={"tuning": "folds 3 and 4", "clean": "folds 0 to 2"}))
else:
    print(f"Our recipes were chosen on WCEBleedGen, so no fold of {data} is set apart here.")
finding("""
**On WCEBleedGen the lead comes from the folds that we chose on.** On the other four bleeding
sources, nnU-Net and most U-Nets are ahead, and the multi-scale NCA is just below the colour rule.
Four sources cannot settle the order either way; that needs more patients.

If you want to do better, these did not raise its validation Dice at equal false alarms: learning
from ResNet-18's answers or its features; wider masks; more cross-entropy; a loss on each frame's
highest logit; noise in the state; a longer schedule; one more step; and averaging over turned
frames.
""")

# %% [markdown]
# ## Size and cost
#
# The paper gives the size of one model beside the Dice of five, so we give both.

# %% tags=["remove-input"]
cost = table.assign(ensemble=table["models"] * table["bytes"], millions=table["macs"] / 1e6)
headings = {
    "printed_bytes": "the paper's bytes",
    "bytes": "bytes, one model",
    "ensemble": "bytes, ensemble",
    "weights": "weights",
    "millions": "million multiply-adds a frame",
    "frames": "samples drawn in training",
}
pd.DataFrame({text: tables.cells(cost, "{:,.0f}", name) for name, text in headings.items()}, titles)

# %% [markdown]
# Our EfficientNets and MobileNetV2 are smaller than the paper's because timm's encoders leave out
# the last wide layer of the classifier. nnU-Net plans its size from the frames that it is given.
#
# Is the comparison fair? A large U-Net costs far more for each sample, so at `budget=cpu` it gets
# fewer samples. Where models were trained, curves show who still improved as the {term}`budget` ended.

# %% tags=["remove-input"] mystnb={"image": {"alt": "A line for each model: its validation score against the share of its training budget."}}
large = table[table.index.isin(unets.ENCODERS)]
if "multiscale" in rows and len(large):
    share = large["frames"] / table.loc["multiscale", "frames"]
    work = share * large["macs"] / table.loc["multiscale", "macs"]
    print(f"The large U-Nets drew {share.mean():.0%} as many samples as the multi-scale NCA,")
    print(f"with {work.min():.1f} to {work.max():.1f} times its forward multiply-adds.")
curves = {table.loc[n, "title"]: r.record.get("validation") for n, r in rows.items()}
curves = {title: folds for title, folds in curves.items() if folds}
if curves and settings.mode != "evaluate":  # the shipped weights' curves are of other data
    figure, axis = plt.subplots(figsize=(6.5, 3.4))
    axis.set_prop_cycle(color=plt.get_cmap("tab20")(np.r_[0:20:2, 1:20:2]))
    for title, folds in curves.items():
        mean = pd.DataFrame(folds).T.ffill().mean(axis=1)  # a fold that stopped keeps its score
        axis.plot((mean.index + 1) / len(mean), mean, marker=".", label=title)
    axis.set(xlabel="share of the budget", ylabel="Dice − false alarms / 2")
    axis.set_title(plain(f"Validation frames of {data}"))
    figure.legend(loc="outside right center")
    plt.show()

# %% [markdown]
# ## Fig. 3
#
# The paper's figure plots Table 1: its automaton stands alone at the top left, the smallest model
# and nearly the best. Automata are green, and a model has the same marker in every panel.

# %% tags=["remove-input"] mystnb={"image": {"alt": "Three scatter plots of Dice against model size on a log axis: the paper's, ours on seen sources, and ours on unseen sources. The automata lie at the far left, and the large U-Nets at the right."}}
figure = segmentation.dice_against_size(table, data, study.seen)

# %% tags=["remove-input"]
finding("""
On WCEBleedGen ours agrees that size buys little Dice. But on seen sources the automata are among
the U-Nets, and not above them. On unseen ones the multi-scale NCA is level with the best, and the
paper's design is last. Mind the scales: our models lie far closer together than theirs, and the
intervals
above are wider than our panels.
""")

# %% [markdown]
# ## Fig. 4
#
# The paper's figure shows masks side by side, to say that the automaton does well on tiny and on
# very large bleeds.
#
# Each frame is segmented now, by the model that did not train on its fold. They are picked by size
# alone, and the last is the one of twenty on which our model does worst. Of the U-Nets only the tiny
# one ships. The others appear here once you have trained them into `out_dir`.

# %% tags=["remove-input"] mystnb={"image": {"alt": "Bleeding frames from a tiny bleed to a very large one, and a failure, with the true mask and each model's mask in cyan."}}
candidates, caption = study.examples(20)
examples = [candidates[i] for i in (0, 4, 9, 14, 19)]
if examples[0].truth is not None:
    ours = recipes.get("multiscale", "colour-rule")
    scores = [metrics.compare(study.mask(ours, e), e.truth)["dice"] for e in candidates]
    examples.append(candidates[scores.index(min(scores))])
found = {
    tables.TITLES[name]: [study.mask(recipe, example) for example in examples]
    for name, recipe in recipes.items()
    if has_weights(recipe)
}
for name in mine.results if examples[0].frame else ():
    found[name] = [mine.mask(name, example.frame) for example in examples]
chapter.show_photos(segmentation.masks(examples, found, f"{caption}. Numbers are Dice."))

# %% tags=["remove-input"]
finding("""
On WCEBleedGen ours does not agree. Large bleeds are easy and tiny ones hard for all, and the
paper's design is behind the median U-Net at both ends. [The scoreboard](15_scoreboard.ipynb) has
the figures.
""")

# %% [markdown]
# ## The table on KID2, or on your frames
#
# One command reruns it all by the paper's recipe, on KID2 if `CAPSULE_DATA` holds it. We have not run
# it at this budget. A fifth of the frames are held out, five models are trained on the rest, and
# Table 1 is their ensemble on the held-out frames. Models that are done are not trained again, so
# you may stop it and start it anew.
#
# ```bash
# make env EXTRAS=nnunet
# make reproduce OUT=my-run BUDGET=paper DEVICE=cuda
# ```
#
# On KID2 it sets `borrow=False`, so our own two rows get the paper's batches too. At this budget fold $k$ decides
# when model $k$ stops, as in the paper, so only the held-out frames are a test.
#
# For your own frames, give their folder as `dataset`. KID2 names no patients, and your folder may
# not either. Then training leaves no source unseen, and those columns stay empty.
#
# To put your own model into these tables and figures, pass its masks of the same frames:
# `-p my_rows mine=my-masks/ -p my_sizes 1200000`. [Your data, your model](../book/reference/evaluate.md)
# has the rest.

# %% [markdown]
# ## Exercises
#
# **1.** Take the stored results of the multi-scale NCA and of ResNet-18 on unseen sources. Leave out
# one source at a time. Can a single source decide which of the two is better?

# %% tags=["solution", "hide-cell"]
pair = {name: results.shipped(f"bleeding/{name}").table for name in ("multiscale", "resnet-18")}
by_source = pd.DataFrame(
    {name: metrics.by_source(t.query("view == 'unseen'"))["dice"] for name, t in pair.items()}
).dropna()
lead = by_source["multiscale"] - by_source["resnet-18"]
without = [lead.drop(source).mean() for source in lead.index]
assert min(without) < 0 < max(without)  # it can
