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
import pandas as pd
from IPython.display import display

from capsulelib import aliases
from capsulelib.book import chapter
from capsulelib.evaluation import beside
from capsulelib.experiment import results
from capsulelib.figures import colours, panels, segmentation
from capsulelib.tasks.bleeding import metrics, tables, unets
from capsulelib.tasks.bleeding.study import Study

settings = chapter.start(mode, data_dir, budget, device, seed, out_dir)
study, finding = Study(settings, dataset, borrow, label), chapter.findings(settings)

# %% tags=["remove-input"]
chapter.announce(study)
asked = [aliases.current(name.strip()) for name in models.split(",") if name.strip()]
names = asked or tables.ROWS
if settings.mode == "evaluate":
    names = list(filter(study.has_weights, names)) or ["colour-rule"]
    why = "no weights ship for them; mode=train makes some"
elif settings.mode == "train" and settings.budget == "smoke" and not asked:
    names, why = ["tiny-unet", "colour-rule", "multiscale"], "budget=smoke takes few; see `models`"
if dropped := [tables.TITLES[name] for name in asked or tables.ROWS if name not in names]:
    print(f"Left out: {', '.join(dropped)} ({why}).")
rows = {name: study.result(name) for name in names}
mine = beside.Segmenters(study, rows[names[0]], my_rows, my_sizes)
rows |= mine.results
table = tables.figures(rows)
data = rows[names[0]].record["data"]

# %% [markdown]
# ## The rivals
#
# A U-Net halves the picture several times, and doubles it again. On the way up, each block also
# gets the maps of its size from the way down. The paper has no rival of its own size, so we add a
# **tiny U-Net**, with about the weights and all the training of the {term}`multi-scale NCA`:

# %% tags=["remove-input"]
chapter.source(unets.TinyUNet.forward)

# %% [markdown]
# The paper's U-Nets are the same with a large encoder. They come from
# segmentation-models-pytorch, and the encoder is pretrained on ImageNet and frozen, as the paper
# says. If its weights do not download for you, it is trained whole from scratch, and its row gets
# a †.
#
# Every row is a model for each {term}`fold`, on the same folds and batches. The U-Nets also get the
# multi-scale NCA's {term}`pretraining` and {term}`distillation`.
# [The last chapter](03_segmenter.ipynb#the-papers-design-and-our-departures) lists our departures
# from the paper. The largest here: at `budget=cpu` they see 64 pixels a side, and the authors' 320.
#
# ## Table 1
#
# This is the paper's measure: {term}`Dice` and {term}`IoU` by frame, with the standard deviation
# over frames. Its test frames may share patients with its training frames, so we too take
# {term}`seen sources <seen source>` where there are any. Bytes are those of one model in float32. The
# first three columns are the authors', on their data.

# %% tags=["remove-input"]
tables.accuracy(table, data, study.seen)

# %% tags=["remove-input"]
finding("""
On WCEBleedGen, nnU-Net leads clearly. Both automata are level with U-Nets that are far larger,
but not above them, and the colour rule is not far behind. Remember that our training of the
paper's design is a floor.
""")

# %% [markdown]
# ## How sure is a mean?
#
# The spread over frames does not say. Frames of one {term}`source` rise and fall together, so we
# take each source's mean, and resample those.

# %% tags=["remove-input"]
chapter.source(metrics.interval)

# %% [markdown]
# What if we resampled frames instead? Here are both, for the stored multi-scale NCA on WCEBleedGen's
# {term}`unseen sources <unseen source>`.

# %%
unseen = results.shipped("bleeding/multiscale").table.query("view == 'unseen'")
samples = {"frames": unseen["dice"], "sources": unseen.groupby("source")["dice"].mean()}
for name, values in samples.items():
    low, high = metrics.interval(values)
    print(f"{values.count():>5} {name}: {low:.2f} to {high:.2f}")

# %% [markdown]
# The narrow interval is false comfort: it has nine bleeding sources, however many frames. So here
# is every row by source. The last column is the multi-scale NCA's lead on unseen sources, paired
# source by source. Where its interval includes zero, these sources cannot tell the two apart.

# %% tags=["remove-input"]
shown = tables.scores(table, study.seen).rename_axis(columns=data)
if "multiscale" in rows:
    ours = rows["multiscale"].table
    leads = [metrics.lead(ours, row.table) for row in rows.values()]
    shown["multi-scale NCA's lead"] = ["{:+.3f} ({:+.2f} to {:+.2f})".format(*x) for x in leads]
    shown.iloc[names.index("multiscale"), -1] = tables.BLANK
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
sources, nnU-Net and most U-Nets are ahead, and the multi-scale NCA is level with the colour rule.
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
tables.cost(table)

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
    figure = segmentation.learning(curves, data)

# %% [markdown]
# ## Fig. 3
#
# The paper's figure plots Table 1: its automaton stands alone at the top left, the smallest model
# and nearly the best. Automata are green.

# %% tags=["remove-input"] mystnb={"image": {"alt": "Three scatter plots of Dice against model size on a log axis: the paper's, ours on seen sources, and ours on unseen sources. The automata lie at the far left, and the large U-Nets at the right."}}
figure = segmentation.dice_against_size(table, data, study.seen)

# %% tags=["remove-input"]
finding("""
On WCEBleedGen ours agrees that size buys little Dice, but its automata are among the U-Nets, and
not above them. Mind the scales: our models lie far closer together than theirs, and the intervals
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
columns, notes = {}, {}
if examples[0].truth is not None:
    ours = "multiscale" if "multiscale" in rows else names[-1]
    scores = [metrics.compare(study.mask(ours, e), e.truth)["dice"] for e in candidates]
    examples.append(candidates[scores.index(min(scores))])
    columns["true mask"] = [colours.overlay(e.image, e.truth) for e in examples]
for name in filter(study.has_weights, names):
    found = [(example, study.mask(name, example)) for example in examples]
    columns[tables.TITLES[name]] = [colours.overlay(e.image, mask) for e, mask in found]
    notes[tables.TITLES[name]] = [e.note(mask) for e, mask in found]
for name in mine.results if examples[0].frame else ():
    found = [(example, mine.mask(name, example.frame)) for example in examples]
    columns[name] = [colours.overlay(e.image, mask) for e, mask in found]
    notes[name] = [e.note(mask) for e, mask in found]
columns = {"frame": [example.image for example in examples]} | columns
chapter.show_photos(panels.grid(columns, f"{caption}. Numbers are Dice.", notes))

# %% tags=["remove-input"]
finding("""
On WCEBleedGen ours does not agree. Large bleeds are easy and tiny ones hard for all, and the
paper's design is behind the median U-Net at both ends. [The scoreboard](15_scoreboard.ipynb) has
the figures.
""")

# %% [markdown]
# ## The table on KID2, or on your frames
#
# One command reruns it all by the paper's recipe; we have not run it. A fifth of the frames are held
# out, five models are trained on the rest, and Table 1 is their ensemble on the held-out frames.
# Models that are done are not trained again, so you may stop it and start it anew.
#
# ```bash
# make env EXTRAS=nnunet
# .venv/bin/papermill notebooks/04_dice_against_size.ipynb table.ipynb \
#     -p mode train -p dataset kid2 -p borrow False -p budget paper -p device cuda
# ```
#
# With `borrow=False` our own two rows get the paper's batches too. At this budget fold $k$ decides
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
dice = pd.DataFrame(
    {name: metrics.by_source(t.query("view == 'unseen'"))["dice"] for name, t in pair.items()}
).dropna()
lead = dice["multiscale"] - dice["resnet-18"]
without = [lead.drop(source).mean() for source in lead.index]
assert min(without) < 0 < max(without)  # it can
