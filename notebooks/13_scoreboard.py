# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # The scoreboard
#
# Which of the two papers' claims hold? Each verdict below is computed from the stored results, by
# the rule that its row states, and so it is the same in every `mode`.
#
# A verdict is about *our* run. We had other data, two CPU cores, no board, and a substitute depth
# teacher. **"Does not hold" means that we could not show it, not that the authors were
# wrong.** Both papers describe their work well enough to rebuild it, and both groups publish
# training code, which settled much that a short paper must leave out. We thank them.
#
# %% tags=["parameters"]
mode = "stored"  # stored, evaluate or train
data_dir = ""  # empty: CAPSULE_DATA, then your cache folder
budget = "cpu"  # smoke, cpu or paper
device = "cpu"
seed = 0
out_dir = ""  # empty: runs/ in the working directory

# %% tags=["hide-input"]
import numpy as np
import pandas as pd

from capsulelib.book import chapter
from capsulelib.device import estimate
from capsulelib.engine.policy import Policy
from capsulelib.experiment import results
from capsulelib.figures.scoreboard import VERDICTS, Claim, board
from capsulelib.models.nca.config import ENCAPSULATE
from capsulelib.tasks.anomaly import metrics as detection
from capsulelib.tasks.anomaly import sending
from capsulelib.tasks.anomaly import tables as detectors
from capsulelib.tasks.bleeding import metrics as segmentation
from capsulelib.tasks.bleeding import tables as segmenters
from capsulelib.tasks.depth import maps
from capsulelib.tasks.depth import metrics as depth

settings = chapter.start(mode, data_dir, budget, device, seed, out_dir)


def stored(name):
    return results.load(results.ASSETS / name)


rows = {name: stored(f"bleeding/{name}") for name in segmenters.TABLE_1}
table = segmenters.figures(rows)
unets = table.loc[table["printed_dice"].notna()].drop(["nnunet", "paper"])
runs = stored("bleeding/steps")
policies = segmentation.by_policy(runs.table).loc["paper"]
depths = depth.summarise(stored("depth/scores").table)["spearman"]
chip = stored("device/counts").table
common = chip.query("frame == 'common'").set_index(["configuration", "kernels"])
ensemble = stored("anomaly/kvasir-capsule/ensemble/scores")
found = detectors.figures(ensemble)
table1, table2 = (results.printed(f"ensemble-table{n}") for n in (1, 2))

# %% [markdown]
# ## eNCApsulate
#
# "paper" is our small-budget training of the authors' design, and "capsule" our own design.

# %% tags=["hide-input"]
nca, ours, nnunet = (table.loc[name] for name in ("paper", "capsule", "nnunet"))
best = {view: unets.loc[unets[f"{view}_dice"].idxmax()] for view in ("printed", "seen", "unseen")}
full, rule = policies.loc["full"].iloc[0], policies.loc[("rule", 0.1)]
totals, times = (results.printed(f"encapsulate-{name}").squeeze() for name in ("steps", "chip"))
seconds = common["instructions"].map(estimate.seconds)
blobs = common["blob_bytes"].groupby("configuration").max()
taught = depths["teacher"]
seen = {name: rows[name].table.query("view == 'seen' and true_area > 0") for name in table.index}
ends = pd.DataFrame(
    {n: r.groupby(pd.qcut(r["true_area"], 5, labels=False))["dice"].mean() for n, r in seen.items()}
).loc[[0, 4]]
typical = ends[unets.index].median(axis=1)
clean = segmenters.by_tuning(rows)["clean"]

first = [
    Claim(
        "The automaton has a higher Dice than every small U-Net",
        f"{nca.printed_dice:.3f} against {best['printed'].printed_dice:.3f}",
        f'"paper" {nca.seen_dice:.3f}, {best["seen"].title} {best["seen"].seen_dice:.3f}',
        "WCEBleedGen, seen sources",
        nca.seen_dice > best["seen"].seen_dice,
        'Our "paper" had about a tenth of their training frames, as small crops',
    ),
    Claim(
        "The same, for our automaton on new patients",
        "not measured",
        f'"capsule" {ours.unseen_dice:.3f}, '
        f"{best['unseen'].title} {best['unseen'].unseen_dice:.3f}; on folds 0 to 2, "
        f"{clean['capsule']:.3f} against {clean[unets.index].max():.3f}",
        "WCEBleedGen, unseen sources",
        ours.unseen_dice > best["unseen"].unseen_dice
        and clean["capsule"] > clean[unets.index].max(),
        "If it leads on folds 0 to 2 too, which took no part in choosing its recipe",
    ),
    Claim(
        "It is nearly on a par with nnU-Net",
        f"{nca.printed_dice:.3f} against {nnunet.printed_dice:.3f}",
        f'"paper" {nca.seen_dice:.3f}, "capsule" {ours.seen_dice:.3f}, '
        f"nnU-Net {nnunet.seen_dice:.3f}",
        "WCEBleedGen, seen sources",
        nca.seen_dice >= nnunet.seen_dice - 0.02,
        'If "paper" is within 0.02. nnU-Net had a short schedule',
    ),
    Claim(
        "It does well on tiny and on very large bleeds",
        "pictures",
        '"paper" {:.2f} and {:.2f}, the median U-Net {:.2f} and {:.2f}'.format(
            *ends["paper"], *typical
        ),
        "WCEBleedGen, seen: the smallest and the largest fifth",
        (ends["paper"] >= typical).all(),
        "If it matches the median U-Net at both ends",
    ),
    Claim(
        "Its Dice on KID2",
        f"{nca.printed_dice:.3f}",
        "not run",
        "KID2",
        None,
        "KID2 needs registration",
    ),
    Claim(
        "It is over 100 times smaller than the U-Nets",
        f"{unets.printed_bytes.min() / nca.printed_bytes:.0f} times",
        f"{unets.bytes.min() / nca.bytes:.0f} times",
        "float32 bytes of one model",
        unets.bytes.min() > 100 * nca.bytes,
        "Against the smallest U-Net of their table",
    ),
    Claim(
        "The models are under 70 kB",
        f"{nca.printed_bytes:,.0f} bytes",
        f'"paper" {nca.bytes:,.0f} in float32; ours {blobs["capsule"]:,} and {blobs["depth"]:,} '
        "in int8",
        "the shipped weights",
        max(nca.bytes, blobs.max()) < 70_000,
        "",
    ),
    Claim(
        "Stopping early saves a factor of five, at the same quality",
        f"{totals['full'] / totals['rule']:.1f} times",
        f"{full.total_steps / rule.total_steps:.1f} times; Dice {full.dice:.3f} to {rule.dice:.3f}",
        runs.record["recording"],
        full.total_steps >= 5 * rule.total_steps and rule.dice >= full.dice - 0.01,
        f"If it loses at most 0.01. Always taking 14 steps gives {policies.dice['fixed', 14]:.3f}",
    ),
    Claim(
        "The automaton fits the ESP32-S3",
        "run on a board",
        f"{common.ram_bytes['paper', 'pie'] / 1024:.0f} KiB of its 512",
        "emulated, in int8",
        common.ram_bytes["paper", "pie"] < 512 * 1024,
        "Not run on a board",
    ),
    Claim(
        "Vector instructions make it three times as fast",
        f"{times['scalar']} s to {times['SIMD']} s",
        f"an estimated {seconds['paper', 'portable']:.0f} s to {seconds['paper', 'pie']:.1f} s",
        "instruction counts of our engine",
        None,
        "We have no board, and their firmware is not public",
    ),
    Claim(
        "It can keep pace with a capsule's camera",
        "under 1 s a frame",
        f'"capsule": an estimated {seconds["capsule", "pie"]:.2f} s',
        "instruction counts of our engine",
        None,
        "We have no board",
    ),
    Claim(
        "An automaton can learn depth from a large model",
        "pictures",
        f'Spearman: "paper" {taught["paper"]:.2f}, "capsule" {taught["capsule"]:.2f}, '
        f"a trivial rule {taught[['darker', 'centre']].max():.2f}",
        "unseen Kvasir-Capsule videos, against a substitute teacher",
        taught["paper"] > taught[["darker", "centre"]].max(),
        'If "paper" agrees with the teacher better than both trivial rules do',
    ),
    Claim(
        "Its depth is at times more convincing than its teacher's",
        "pictures",
        "not judged",
        "the paper's 25 frames",
        None,
        "They have no true depth, and Depth Anything V2 did not download",
    ),
]
board(first)

# %% [markdown]
# ## Ensemble anomaly detection
#
# Our ensemble trained for fewer epochs and had no unlabelled frames. In its favour, our sample of
# Kvasir-Capsule lacks the hardest normal classes.

# %% tags=["hide-input"]
balanced, sample = 100 * found["balanced"], "Kvasir-Capsule sample, split_1"
judges, members = ["svm", "forest"], ["classifier", "autoencoder"]
lead = 100 * pd.Series(detection.lead(ensemble.table, "forest", "tuned"))
sizes, rival = detectors.parameters(ensemble), table1.loc["ResNet152 and XGBoost"]
classes = detection.correct_by_class(ensemble.table, "forest").query("anomaly")["correct"]
hardest = sorted(classes.nsmallest(2).index)
shared = ensemble.table.query("not unseen")["source"].nunique()
screen = stored("anomaly/kvasir-capsule+see-ai/screen/scores")
clips = sending.in_order(screen.table.query("unseen and set == 'kvasir-capsule'"))
sent = sending.outcome(clips, sending.replay(clips, Policy(screen.record["threshold"])))

second = [
    Claim(
        'The forest\'s "AUC" on Kvasir-Capsule',
        f"{table1.balanced['forest']:.1f}",
        f"{balanced['forest']:.1f}",
        sample,
        balanced["forest"] >= table1.balanced["forest"] - 1,
        "If ours is at most a point below",
    ),
    Claim(
        'The SVM\'s "AUC" on Galar',
        f"{table2.balanced['svm']:.1f}",
        "not run",
        "Galar",
        None,
        "We have no frame of it",
    ),
    Claim(
        "Both ensembles beat the classifier and the autoencoder",
        f"{table1.balanced[judges].min():.1f} against {table1.balanced[members].max():.1f}",
        f"{balanced[judges].min():.1f} against {balanced[members].max():.1f}",
        sample,
        balanced[judges].min() > balanced[members].max(),
        "The worse ensemble against the better network, by balanced accuracy",
    ),
    Claim(
        "The gain comes from joining the networks",
        "not measured",
        "{:+.1f} points ({:+.1f} to {:+.1f})".format(*lead),
        sample,
        lead["low"] > 0,
        "If the forest's lead over a classifier with a tuned threshold is surely above zero",
    ),
    Claim(
        "The autoencoder redraws anomalies worse",
        "Fig. 5",
        f"area under ROC {found.area['autoencoder']:.2f}",
        sample,
        found.area_low["autoencoder"] > 0.5,
        "If its 95% interval is above a half",
    ),
    Claim(
        "Erosion and lymphangiectasia are missed most",
        "Fig. 3",
        " and ".join(hardest),
        sample,
        hardest == ["erosion", "lymphangiectasia"],
        "",
    ),
    Claim(
        "It needs a fraction of the baselines' parameters",
        f"{table1.parameters['forest'] / 1e6:.0f} million against {rival.parameters / 1e6:.0f}",
        f"{sizes['forest'] / 1e6:.1f} million",
        "all three networks",
        10 * sizes["forest"] < rival.parameters,
        "If under a tenth",
    ),
    Claim(
        "It outperforms those baselines",
        f"recall {table1.recall['forest']:.0f} against {rival.recall:.0f}; "
        f"F1 {table1.f1['forest']:.0f} against {rival.f1:.0f}",
        "not run",
        "Kvasir-Capsule",
        None,
        "We did not retrain them, and most solve a task of twelve classes",
    ),
    Claim(
        "The official split keeps patients apart",
        "assumed",
        f"{shared} videos are on both sides",
        sample,
        shared == 0,
        "That is the data set's flaw, not the paper's",
    ),
    Claim(
        "Frames of 224 pixels lose no accuracy",
        "stated",
        "not run",
        "Kvasir-Capsule",
        None,
        "Our sample has only that size",
    ),
    Claim(
        "Sending only anomalies would save energy",
        "proposed",
        f"our screen sends {sent['normal_sent']:.0%} of normal frames",
        "Kvasir-Capsule sample, unseen videos",
        None,
        "It needs a capsule and a meter",
    ),
]
board(second)

# %% [markdown]
# ## Where the papers' numbers disagree
#
# Every paper has some, and none of these changes a conclusion. They do matter to whoever rebuilds
# the work. "Their code" is NCALab at commit `2b3c375`.
#
# ### The automaton's size
#
# Two 3×3 banks and the MLP come to 530 weights a channel, and 128 biases. The size in Table 1 is
# that of the depth model, and it is one model's, beside the Dice of five.

# %%
weights = pd.Series({channels: 530 * channels + 128 for channels in (18, 22)})
pd.DataFrame(
    {
        "float32 bytes": 4 * weights,
        "is Table 1's size": 4 * weights == nca.printed_bytes,
        "is our model's size": weights == nca.weights,
        "five models": 20 * weights,
    }
).rename_axis("channels")

# %% [markdown]
# The text calls the automaton both 10 times and over 100 times smaller, and "29.1% more accurate".
# The table is better than the first two, and 29.1 is its standard deviation.

# %%
pd.Series(
    {
        "times smaller than the smallest U-Net": unets.printed_bytes.min() / nca.printed_bytes,
        "Dice above the best U-Net's, %": 100 * (nca.printed_dice / unets.printed_dice.max() - 1),
        "standard deviation of its Dice, %": 100 * nca.printed_dice_std,
    }
).round(1).to_frame("from their Table 1")

# %% [markdown]
# ### Frozen encoders
#
# The text has pretrained, frozen encoders. Their code can do that, but does not by default. It
# counts a U-Net's size from the weights that train, and the printed sizes are those of whole
# U-Nets, which suggests that all of them trained. We followed the text.

# %%
resnets = table.loc[["resnet-18", "resnet-34", "resnet-50"], ["printed_bytes", "bytes"]]
resnets.astype(int).set_axis(["their bytes", "a whole U-Net of ours"], axis=1)

# %% [markdown]
# ### Firing, steps, time and memory
#
# Cells fire at 80% in the text, and at 50% in Fig. 2 and on the chip; their code has both. That
# changes the work, not the size. Then 100 steps of 65 ms are more than the 3 s of a frame. And two
# float32 buffers of the depth model are more than the chip's 512 kB, so their board must have had
# external RAM, or a smaller grid.

# %%
(level,) = ENCAPSULATE.levels
pd.Series(
    {
        "million multiply-adds a step, firing 50%": 0.5 * level.size**2 * level.macs / 1e6,
        "million multiply-adds a step, firing 80%": 0.8 * level.size**2 * level.macs / 1e6,
        "seconds for 100 steps of 65 ms": 100 * 0.065,
        "steps of 65 ms in their time for a frame": times["SIMD"] / 0.065,
        "kB in two float32 buffers of 64 × 64 × 22": 2 * 4 * 64 * 64 * 22 / 1000,
    }
).round(1).to_frame("")

# %% [markdown]
# Their two totals of steps are the same number of frames times 80 and times 14, the earliest step
# at which the rule can stop. Its threshold is 0.1 in the text and 0.01 in the code's default, and
# on our model that matters.

# %%
print(
    *(f"{total:,} = {total / n:,} × {n}" for total, n in zip(totals, (80, 14), strict=True)),
    sep="\n",
)
policies.loc["rule"].loc[[0.1, 0.01], ["steps", "dice"]].round(3).rename_axis("our threshold")

# %% [markdown]
# ### The flatness filter
#
# Their code takes the mean vertical gradient of a map from 0 to 255, with its black border, and
# accepts it above 1.1. Here is a map that is white throughout a round view.

# %%
line = np.linspace(-180, 180, 360)
view = np.hypot(line, line[:, None]) < 160
scores = {
    "as their code counts": np.abs(np.gradient(255.0 * view, axis=0)).mean(),
    "as ours does": maps.roughness(np.where(view, 1.0, np.nan)),
}
pd.DataFrame({"score": scores}).round(2).assign(passes=lambda t: t["score"] > maps.FLAT)

# %% [markdown]
# ### "AUC" is balanced accuracy
#
# Recall, precision and accuracy fix the share of anomalies, and with it the specificity. In all
# eight rows the "AUC" is the mean of recall and specificity: the area under the ROC curve of hard
# labels. The area of the scores would be higher, so the paper undersells its models.

# %%
own = [*members, *judges]
printed = pd.concat({"Table I": table1.loc[own], "Table II": table2.loc[own]}) / 100
false_per_anomaly = printed.recall * (1 / printed.precision - 1)
prevalence = (1 - printed.accuracy) / (1 - printed.recall + false_per_anomaly)
specificity = 1 - false_per_anomaly * prevalence / (1 - prevalence)
check = {
    'their "AUC"': printed.balanced,
    "(recall + specificity) / 2": (printed.recall + specificity) / 2,
    "their accuracy": printed.accuracy,
    'accuracy of always "normal"': 1 - prevalence,
}
(100 * pd.DataFrame(check)).round(2)

# %% [markdown]
# The last two columns show why they did well not to lead with accuracy: always answering "normal"
# scores higher than every model.
#
# ## In short

# %% tags=["hide-input"]
spotter = stored("anomaly/kvasir-capsule/spotter/scores")
headlines = {
    "their_dice": f"{nca.printed_dice:.3f}",
    "paper_dice": f"{nca.seen_dice:.3f}",
    "dice": f"{ours.seen_dice:.3f}",
    "unseen_dice": f"{ours.unseen_dice:.3f}",
    "their_seconds": times["SIMD"],
    "paper_seconds": f"{seconds['paper', 'pie']:.1f}",
    "seconds": f"{seconds['capsule', 'pie']:.2f}",
    "paper_depth": f"{depths['simcol3d', 'paper-int8']:.2f}",
    "depth": f"{depths['simcol3d', 'capsule-int8']:.2f}",
    "their_balanced": f"{table1.balanced['forest']:.1f}",
    "paper_balanced": f"{balanced['forest']:.1f}",
    "balanced": f"{100 * detectors.figures(spotter).balanced['spotter']:.1f}",
    "kept": f"{sent['lesions_kept']:.0%}",
    "sent": f"{sent['normal_sent']:.0%}",
}
tally = pd.DataFrame(
    {
        paper: pd.Series([claim.verdict for claim in claims]).value_counts()
        for paper, claims in (("eNCApsulate", first), ("ensemble", second))
    },
    index=VERDICTS,
)
tally = tally.fillna(0).astype(int)
headlines |= dict(zip(("hold", "fail", "untested"), tally.sum(axis=1), strict=True))
for name, value in headlines.items():
    chapter.glue(f"score_{name}", value)
tally
