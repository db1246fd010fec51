# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Three networks and a judge
#
# Blood is only one thing that can be wrong. {cite:t}`ensemble` ask of each frame whether it shows
# *any* anomaly. They train one small architecture in three ways, and let a random forest or an SVM
# join the three answers. Is the whole better than its best part?
#
# %% tags=["parameters"]
mode = "stored"  # stored, evaluate or train
data_dir = ""  # empty: CAPSULE_DATA, then your cache folder
budget = "cpu"  # smoke, cpu or paper
device = "cpu"
seed = 0
out_dir = ""  # empty: runs/ in the working directory
dataset = "auto"  # kvasir-capsule, see-ai, galar, phantom, or your folder of class folders
unlabelled = ""  # a folder or a video of unlabelled frames, from no test patient

# %%
import pandas as pd

from capsulelib.book import chapter
from capsulelib.experiment import results
from capsulelib.figures import detection, diagrams
from capsulelib.tasks.anomaly import metrics, sets, tables
from capsulelib.tasks.anomaly.study import Study

settings = chapter.start(mode, data_dir, budget, device, seed, out_dir)
study = Study(settings, dataset, [str(unlabelled)] if unlabelled else [])

# %% [markdown]
# ## Fig. 1: the system

# %%
figure = diagrams.ensemble()

# %% [markdown]
# All three see 224×224 frames, turned, flipped and partly erased. The classifier learns by
# cross-entropy and Adam, from a sampler that draws as many anomalies as normal frames. The
# autoencoder learns to redraw normal and unlabelled frames, so that an anomaly should come out
# badly. The third does both at once. A random search tunes the forest and the SVM, on validation
# frames that no network trained on.
#
# The encoders start from ImageNet's weights, as the paper's do. If those do not download for you,
# the encoder first learns to copy DINOv2-small's features, on the training frames alone. That
# start is much weaker, and its rows get a †.
#
# Ours differs from the paper's in two ways, and both count against it:
#
# - The paper trains each network for 15 epochs, as `budget=paper` does. `budget=cpu` gives them
#   six at most, and the decoders learn on a 96×96 window of each frame.
# - We had none of Kvasir-Capsule's 4.7 million unlabelled frames. Pass yours as `unlabelled`.
#
# ## Fig. 2: the frames

# %%
first, second = (study.result("ensemble", name) for name in ("kvasir-capsule", "see-ai"))
data = first.record["data"]
counts = {
    f"{r.record['data']}, as we have it": pd.Series(r.record["labels"]) for r in (first, second)
}
figure = detection.class_counts(counts, normal=[*sets.NORMAL, *sets.KVASIR_NORMAL])

# %% [markdown]
# Our sample of Kvasir-Capsule has the paper's six anomalies whole, and one frame in five of the
# normal mucosa. We weight each such frame by five, so precision, accuracy, F1 and MCC are those of
# the publisher's mix of these classes.
#
# ```{warning}
# The sample has no pylorus, ileocecal valve or reduced mucosal view. Those are the paper's hardest
# normal classes, so **our test is easier than theirs**.
# ```
#
# ## Table I
#
# What the paper calls AUC is the mean of recall and specificity at one threshold: balanced
# accuracy. [The scoreboard](13_scoreboard.ipynb) has the arithmetic. We print it beside the true
# area under the ROC curve. All is in percent; in brackets are 95% intervals from resampling videos.

# %%
ours = tables.heading(first)
pd.concat([tables.printed("table1", "the paper's: kvasir-capsule"), tables.scores({ours: first})])

# %% [markdown]
# That is the official split, in which some videos are on both sides. Here is the same table on the
# test videos that are not in training.

# %%
videos = first.table.groupby("source")["unseen"].all()
print(f"{(~videos).sum()} of the {len(videos)} test sources of {data} are also in training.")
tables.scores({f"{ours}, unseen": first}, where="unseen")

# %% [markdown]
# The intervals are wide because a few videos hold most of the anomalies. The curves show every
# threshold at once.

# %%
shown = ("classifier", "autoencoder", "semi", "svm", "forest")
figure = detection.curves({tables.TITLES[m]: first.table[m] for m in shown}, first.table, data)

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

# %%
theirs, galar = tables.printed("table2", "the paper's: galar"), study.galar()
not_run = theirs.rename(index={"the paper's: galar": "ours: galar"}).map(lambda _: "not run")
pd.concat([theirs, tables.scores({tables.heading(galar): galar}) if galar else not_run])

# %% [markdown]
# So that the book has a second hospital, the same code trains and tests on SEE-AI
# {cite:p}`seeai`. It names no patients, so we split by blocks of a thousand file numbers, and
# resample those. Most of our sample of it is abnormal, which flatters precision.

# %%
tables.scores({tables.heading(second): second})

# %% [markdown]
# ## Figs. 3 and 4: which classes are found?

# %%
by_class = {
    f"{result.record['data']}: {tables.TITLES[model]}": metrics.correct_by_class(
        result.table, model
    )
    for result, model in ((first, "forest"), (galar or second, "svm"))
}
figure = detection.correct_by_class(by_class)

# %% [markdown]
# ## Fig. 5: what does the forest look at?
#
# If the autoencoder helps, the edge of the blue region leans. If the forest only trusts the
# classifier, it is level. (The forest has a third input. For the region we take the semi-supervised
# output of the same rank as the classifier's.)

# %%
figure = detection.plane(first.table, first.record)

# %% [markdown]
# ## Fig. 6: score against size
#
# The paper's text gives a size only for its ensembles and for some baselines. Our ensembles count
# all three networks, without the semi-supervised one's decoder, which only training needs.

# %%
points = {
    f"the paper's: {name}": results.printed(f"ensemble-{table}")
    for table, name in (("table1", "kvasir-capsule"), ("table2", "galar"))
}
for result in (first, second):
    sizes = pd.Series(tables.parameters(result))
    points[tables.heading(result)] = tables.figures(result).mul(100).assign(parameters=sizes)
points = pd.concat(points, names=["group", "model"]).rename(index=tables.TITLES, level="model")
figure = detection.against_parameters(points[["balanced", "parameters"]].dropna().reset_index())

# %% [markdown]
# ## Does the ensemble beat a tuned threshold?
#
# The paper's classifier cuts at a logit of zero, while its ensembles are tuned. Balanced accuracy
# rewards a lower cut, so some of their gain may be no more than that. The control is the classifier
# with its threshold tuned on the same validation frames. This is the ensembles' lead over it, in
# points of balanced accuracy, with its interval:

# %%
leads = {
    (result.record["data"], tables.TITLES[model]): metrics.lead(result.table, model, "tuned")
    for result in (first, second)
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
# [The next chapter](10_spotter.ipynb) builds a better default.
