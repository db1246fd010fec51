# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # An ensemble of three networks
#
# Blood is only one thing that can be wrong. {cite:t}`ensemble` ask of each frame whether it shows
# *any* anomaly. They train one small architecture in three ways, and let a random forest or an SVM
# join the three answers. Is the whole better than its best part?

# %% tags=["parameters", "remove-cell"]
mode = "stored"  # stored, evaluate or train
data_dir = ""  # empty: CAPSULE_DATA, then your cache folder
budget = "cpu"  # smoke, cpu or paper
device = "cpu"
seed = 0
out_dir = ""  # empty: runs/ in the working directory
dataset = "auto"  # kvasir-capsule, see-ai, galar, phantom, or your folder of class folders
normal = ""  # your normal classes, with commas; empty: normal and healthy
unlabelled = ""  # a folder or a video of unlabelled frames, from no test patient
my_rows = ""  # named paths, with commas: your CSV files of scores, or weights
my_sizes = ""  # their numbers of parameters, with commas

# %% tags=["hide-cell"]
import numpy as np
import pandas as pd
import torch
from IPython.display import display

from capsulelib.book import chapter
from capsulelib.data import samples, view
from capsulelib.evaluation import beside
from capsulelib.experiment import results
from capsulelib.figures import detection, diagrams, panels
from capsulelib.tasks.anomaly import base_models, ensemble, metrics, sets, shipped, tables
from capsulelib.tasks.anomaly.study import Study

settings = chapter.start(mode, data_dir, budget, device, seed, out_dir)
study = Study(settings, dataset, [unlabelled] if unlabelled != "" else [], normal)
finding = chapter.findings(settings)

# %% tags=["remove-input"]
# The book has two data sets. A rerun on one `dataset` has that alone.
sets_run = ["kvasir-capsule", "see-ai"][: 2 if mode == "stored" or dataset == "auto" else 1]
chapter.announce(study, sets_run[0], ["ensemble"])
runs = [study.result("ensemble", name) for name in sets_run]
runs[0] = beside.detectors(study, sets_run[0], runs[0], my_rows, my_sizes)
first, data, mine = runs[0], runs[0].record["data"], runs[0].record.get("mine", {})

# %% [markdown]
# ## Fig. 1: the system
#
# The paper's figure has these four parts, and ours agrees with it: three
# {term}`base models <base model>`, and a {term}`meta-model` on their outputs. This is called
# stacking.

# %% tags=["remove-input"] mystnb={"image": {"alt": "A frame goes into three MobileNetV3 networks: unsupervised, supervised and semi-supervised. A random forest or an SVM joins their three outputs into normal or anomaly."}}
figure = diagrams.ensemble()

# %% [markdown]
# The **classifier** is an ImageNet MobileNetV3-Small with two outputs. It learns by cross-entropy,
# from batches that hold as many anomalies as normal frames. Its score is the difference of its two
# {term}`logits <logit>`.

# %% tags=["remove-input"]
chapter.source(base_models.Classifier)

# %% [markdown]
# The **autoencoder** learns to redraw normal and unlabelled frames, with the mean squared error
# (MSE) as its loss. An anomaly should then come out badly, so the error is its score.

# %% tags=["remove-input"]
chapter.source(base_models.Autoencoder)

# %% [markdown]
# The **semi-supervised** network has one encoder under both a decoder and a linear head, and the sum
# of the two losses. The meta-model then sees three numbers a frame, and a random search tunes it:

# %% tags=["remove-input"]
chapter.source(ensemble.search, 'if name == "forest"')

# %% [markdown]
# Let us run the shipped ensemble on one frame of each class.

# %%
images, caption = samples.of_each_class(settings.data_dir, settings.seed)
frames = np.stack([view.shrink(image, 224) for image in images.values()])

whole = ensemble.load(shipped.ENSEMBLE)
outputs = ensemble.outputs(whole.base_models, frames)  # (frames, 3)
votes = whole.meta_models["forest"].predict_proba(outputs)[:, 1]

autoencoder = whole.base_models[1]
with torch.no_grad():
    redrawn = autoencoder.decoder(autoencoder.encoder(torch.from_numpy(frames)))

# %% tags=["remove-input"] mystnb={"image": {"alt": "One frame of each class with the forest's score, above the autoencoder's blurred copy of it with the logarithm of its error."}}
copies = (redrawn.permute(0, 2, 3, 1).numpy() + 1) / 2
columns = dict(zip(images, zip(frames, copies, strict=True), strict=True))
notes = {
    name: [f"forest {vote:.2f}", f"log MSE {error:.1f}"]
    for name, vote, error in zip(images, votes, outputs[:, 1], strict=True)
}
chapter.show_photos(panels.grid(columns, f"{caption}. Over 0.5 is an anomaly.", notes))

# %% [markdown]
# The copies are blurred, so the error measures detail of any kind, not only disease. (The ensemble
# never saw the {term}`phantom`, so its scores there mean little.)
#
# ## Our departures
#
# | | the paper | `budget=paper` | `budget=cpu`: our results |
# |---|---|---|---|
# | data | all of Kvasir-Capsule; Galar | what you have of `dataset` | a sample of Kvasir-Capsule; 1,796 frames of SEE-AI |
# | unlabelled frames | Kvasir-Capsule's 4.7 million | up to 500,000 from `unlabelled` | none |
# | length | 15 epochs | the same | up to six for the classifier, and three for the others |
# | the decoders learn on | the whole frame | the same | a 96×96 window |
# | Adam's rate and batch | not stated | 0.0005, and 0.001 for the autoencoder, falling; 16 | the same |
# | meta-models learn on | a random subset of the training and validation frames | the same | validation frames only |
# | test frames | their own size | 224×224 | 224×224 |
#
# The start from ImageNet, the weighted sampler and the augmentation (turns, flips and erasing) are
# the paper's.
#
# ## Fig. 2: the frames
#
# The paper's figure shows how uneven Kvasir-Capsule is: 4.7 million unlabelled frames, 47,000
# labelled ones, and about 9% of those anomalies.

# %% tags=["remove-input"] mystnb={"image": {"alt": "Bars of the number of frames in each class, on a log axis, for each data set. Normal is blue, and anomalies are red."}}
counts = {f"{r.record['data']}, as we used it": pd.Series(r.record["labels"]) for r in runs}
healthy = [*sets.NORMAL, *sets.KVASIR_NORMAL]
if mode != "stored" and dataset != "auto":
    healthy = list(study.data(sets_run[0]).table.query("not anomaly")["label"].unique())
figure = detection.class_counts(counts, healthy)

# %% tags=["remove-input"]
finding("""
Ours looks far more even, because it is a sample. It has the paper's six anomalies whole, and one
frame in five of the normal mucosa. We weight each such frame by five, so {term}`precision`,
accuracy, F1 and {term}`MCC` are those of the publisher's mix of these classes.

```{warning}
The sample has no pylorus, ileocecal valve or reduced mucosal view. Those are the paper's hardest
normal classes, so **our test is easier than theirs**.
```
""")

# %% [markdown]
# ## Table I
#
# What the paper calls AUC is the mean of {term}`recall` and {term}`specificity` at one threshold:
# {term}`balanced accuracy`. [The scoreboard](15_scoreboard.ipynb#auc-is-balanced-accuracy) has the
# arithmetic. We print it beside the true {term}`AUROC`. All is in percent; in brackets are 95%
# intervals from resampling {term}`sources <source>`.

# %% tags=["remove-input"]
ours, total = tables.heading(first), sum(first.record["labels"].values())
print(f"The test part of {data} has {len(first.table):,} of its {total:,} frames.")
pd.concat([tables.printed("table1", "the paper's: kvasir-capsule"), tables.scores({ours: first})])

# %% tags=["remove-input"]
finding("""
That is the official split, where [seven videos are on both sides](01_data.ipynb#the-books-split).
Here is the same table without those that are so in our sample. It is *higher*: the shared videos
happen to hold the hardest lesions. So the whole test above is our headline.
""")
unseen = first.table.groupby("source")["unseen"].all()
if not unseen.all() and (mode != "evaluate" or data == "kvasir-capsule"):
    print(f"Test sources of {data} that also train: {(~unseen).sum()} of {len(unseen)}.")
    if unseen.any():
        display(tables.scores({f"{ours}, unseen": first}, where="unseen"))
finding("The intervals are wide because a few videos hold most of the anomalies.")

# %% [markdown]
# The curves show every {term}`threshold` at once.

# %% tags=["remove-input"] mystnb={"image": {"alt": "ROC curves and precision-recall curves of the three base models and both ensembles. A dot marks each model's own threshold."}}
shown = ("classifier", "autoencoder", "semi", "svm", "forest", *mine)
scores = {tables.TITLES.get(model, model): first.table[model] for model in shown}
figure = detection.curves(scores, first.table, data)

# %% [markdown]
# ## Table II
#
# The paper's second table is on Galar {cite:p}`galar`: the small intestine only, seven anomalies,
# patients 1 to 60 split 80:20, and 61 to 80 to test. Galar is 562 GB, and **we have no frame of it**.
# Its reader follows published descriptions, and has met only a miniature in our tests. This command
# streams the frames from disk, and fills our cells the next time the chapter runs with
# `-p out_dir runs`:
#
# ```bash
# .venv/bin/capsule train-anomaly ensemble --dataset galar --budget paper --device cuda
# ```

# %% tags=["remove-input"]
theirs, galar = tables.printed("table2", "the paper's: galar"), study.galar()
not_run = theirs.rename(index={"the paper's: galar": "ours: galar"}).map(lambda _: "not run")
pd.concat([theirs, tables.scores({tables.heading(galar): galar}) if galar else not_run])

# %% tags=["remove-input"]
finding("""
So that the book has a second hospital, the same code trains and tests on SEE-AI
{cite:p}`seeai`. It names no patients, so we split by blocks of a thousand file numbers, and
resample those. Most of our sample of it is abnormal, which flatters precision.
""")
for second in runs[1:]:
    display(tables.scores({tables.heading(second): second}))
    balanced = 100 * tables.figures(second)["balanced"]
    finding(f"""
**On SEE-AI the ensemble does not help.** The forest is
{balanced["classifier"] - balanced["forest"]:.1f} points behind the classifier, and the autoencoder
is at chance. The paper's Table II has much the same on Galar, where only its SVM gains.
""")

# %% [markdown]
# ## Figs. 3 and 4: which classes are found?
#
# The paper's Fig. 3, on Kvasir-Capsule, finds lymphangiectasia and erosion missed most, and the
# pylorus the hardest normal class. Its Fig. 4, on Galar, finds blood and angiectasia well, and misses
# most polyps and erosions.

# %% tags=["remove-input"] mystnb={"image": {"alt": "Bars of the share of each class that is called rightly, by the forest on Kvasir-Capsule and by the SVM on the second data set."}}
by_class = {
    f"{result.record['data']}: {tables.TITLES[model]}": metrics.correct_by_class(
        result.table, model
    )
    for result, model in ((first, "forest"), (galar or runs[-1], "svm"))
}
by_class |= {f"{data}: {name}": metrics.correct_by_class(first.table, name) for name in mine}
figure = detection.correct_by_class(by_class)

# %% tags=["remove-input"]
finding("""
On Kvasir-Capsule ours agrees on lymphangiectasia. Our next hardest is angiectasia, and we have no
pylorus. On SEE-AI, our stand-in for Galar, blood is the easiest and polyps the hardest too, but
angiectasia is found less often than erosion.
""")

# %% [markdown]
# ## Fig. 5: what does the forest look at?
#
# In the paper's figure the anomalies lie to the right, where the autoencoder's error is larger, and
# the forest makes use of that. The edge of the blue region leans if the error counts. (For the
# region, the third input is the semi-supervised output of the same rank as the classifier's.)

# %% tags=["remove-input"] mystnb={"image": {"alt": "Test frames as points, the classifier's score against the autoencoder's error, coloured by true and false positives and negatives, over the region in which the forest says anomaly."}}
figure = detection.plane(first.table, first.record)

# %% tags=["remove-input"]
finding("""
On Kvasir-Capsule ours agrees with the first: the autoencoder's AUROC is well above a half. It does
not agree with the second. The edge is level: our forest all but ignores the autoencoder.
""")

# %% [markdown]
# ## Fig. 6: score against size
#
# The paper's figure shows its models with a higher score than the baselines, at a fraction of their
# size. Its text gives a size only for its ensembles and for some baselines. Our sizes agree; we did
# not retrain the baselines. Our ensembles count all three networks, without the semi-supervised one's
# decoder, which only training needs.

# %% tags=["remove-input"] mystnb={"image": {"alt": "Four panels of balanced accuracy against parameters on a log axis: the paper's on Kvasir-Capsule and Galar, and ours on Kvasir-Capsule and SEE-AI."}}
points = {
    f"the paper's: {name}": results.printed(f"ensemble-{table}")
    for table, name in (("table1", "kvasir-capsule"), ("table2", "galar"))
}
for result in runs:
    sizes = pd.Series(tables.parameters(result))
    points[tables.heading(result)] = tables.figures(result).mul(100).assign(parameters=sizes)
points = pd.concat(points, names=["group", "model"]).rename(index=tables.TITLES, level="model")
if sizeless := [name for name, size in mine.items() if not size]:
    print(f"Left out, since my_sizes is empty: {', '.join(sizeless)}.")
figure = detection.against_parameters(points[["balanced", "parameters"]].dropna().reset_index())

# %% [markdown]
# ## Does the ensemble beat a tuned threshold?
#
# The paper's classifier has its threshold at a logit of zero, while its ensembles are tuned. Balanced
# accuracy rewards a lower threshold, so some of their gain may be no more than that. The control is
# the classifier with its threshold tuned where the meta-models were. This is the ensembles' lead over
# it, in points of balanced accuracy, with its interval:

# %% tags=["remove-input"]
leads = {
    (result.record["data"], tables.TITLES[model]): metrics.lead(result.table, model, "tuned")
    for result in runs
    for model in ("svm", "forest")
}
leads = 100 * pd.DataFrame(leads).T
verdict = (
    pd.Series("cannot tell", leads.index)
    .mask(leads["low"] > 0, "yes")
    .mask(leads["high"] < 0, "no")
)
leads.round(1).assign(**{"beats it": verdict})

# %% [markdown]
# `capsule score --weights ensemble` runs the Kvasir-Capsule ensemble on your frames.
# `-p my_rows mine=scores.csv -p my_sizes 2500000` puts [your own model](../book/reference/evaluate.md)
# into Table I and the figures.
# [The next chapter](10_mobilenet.ipynb) tries another design.
#
# ## Exercises
#
# **1.** In the table `first.table`, the forest says "anomaly" where its column is above zero. Compute
# its balanced accuracy from that. Then give the same yes-or-no answers to scikit-learn's
# `roc_auc_score`.

# %% tags=["solution", "hide-cell"]
from sklearn.metrics import roc_auc_score

true, said = first.table["anomaly"], first.table["forest"] > 0
balanced = (said[true].mean() + (~said[~true]).mean()) / 2
assert np.isclose(balanced, roc_auc_score(true, said))  # how an "AUC" comes to be this

# %% [markdown]
# **2.** On the stored Kvasir-Capsule test, what accuracy does always answering "normal" get? Use the
# `weight` column. Does the forest beat it?

# %% tags=["solution", "hide-cell"]
rows = results.shipped("anomaly/kvasir-capsule/ensemble/scores").table
always_normal = np.average(~rows["anomaly"], weights=rows["weight"])
forest = np.average((rows["forest"] > 0) == rows["anomaly"], weights=rows["weight"])
assert always_normal > forest  # which is why nobody leads with accuracy
