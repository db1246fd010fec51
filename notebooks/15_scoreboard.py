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
# Which of the two papers' claims hold? Every verdict is computed from the stored results, by one rule:
#
# - We test **the paper's design**, as we trained it, by the paper's measure. Our own designs get no
#   verdict here.
# - A claim **holds** if it is true of our figures on every data set that we have for it. Words such
#   as "nearly" and "the same" allow 0.02. Otherwise it **does not hold**.
# - It **cannot be tested here** if it is a figure of data or hardware that we lack.
#
# A verdict is about *our* run. We had other data, two CPU cores, no board, and a substitute depth
# teacher, and most differences lie within the chapters' intervals. **"Does not hold" means that we
# could not show it, not that the authors were wrong.** Both papers describe their work well enough to
# rebuild it, and both groups publish training code, which settled much that a short paper must leave
# out. We thank them.

# %% tags=["parameters", "remove-cell"]
mode = "stored"  # stored, evaluate or train
data_dir = ""  # empty: CAPSULE_DATA, then your cache folder
budget = "cpu"  # smoke, cpu or paper
device = "cpu"
seed = 0
out_dir = ""  # empty: runs/ in the working directory

# %% tags=["hide-cell"]
import numpy as np
import pandas as pd

from capsulelib.book import chapter
from capsulelib.device import estimate
from capsulelib.engine.policy import Policy
from capsulelib.experiment import results
from capsulelib.figures.scoreboard import VERDICTS, Claim, board
from capsulelib.models.nca import weights as weight_files
from capsulelib.models.nca.config import ENCAPSULATE
from capsulelib.tasks.anomaly import metrics as detection
from capsulelib.tasks.anomaly import sending
from capsulelib.tasks.anomaly import tables as detectors
from capsulelib.tasks.bleeding import metrics as segmentation
from capsulelib.tasks.bleeding import tables as segmenters
from capsulelib.tasks.depth import maps
from capsulelib.tasks.depth import metrics as depth
from capsulelib.tasks.depth.study import Study

settings = chapter.start(mode, data_dir, budget, device, seed, out_dir)
NEARLY = 0.02

rows = {name: results.shipped(f"bleeding/{name}") for name in segmenters.ROWS}
table = segmenters.figures(rows)
unets = table.loc[table["printed_dice"].notna()].drop(["nnunet", "encapsulate"])
runs = results.shipped("bleeding/steps")
policies = segmentation.by_policy(runs.table).loc["encapsulate"]
depths = depth.summarise(results.shipped("depth/scores").table)["spearman"].unstack(0)
chip = results.shipped("device/counts").table
common = chip.query("frame == 'common'").set_index(["configuration", "kernels"])
ensembles = {
    title: results.shipped(f"anomaly/{title.lower()}/ensemble/scores")
    for title in ("Kvasir-Capsule", "SEE-AI")
}
found = {title: detectors.figures(result) for title, result in ensembles.items()}
table1, table2 = (results.printed(f"ensemble-table{n}") for n in (1, 2))

# %% [markdown]
# ## eNCApsulate
#
# Our training of this design drew a tenth as many samples as the paper's recipe does, as small crops.
# {term}`Dice` is by frame, on {term}`seen sources <seen source>`, as theirs is.

# %% tags=["remove-input"]
nca, nnunet = table.loc["encapsulate"], table.loc["nnunet"]
dice = table["seen_dice_by_frame"]
best = dice[unets.index].idxmax()
full, rule = policies.loc["full"].iloc[0], policies.loc[("rule", 0.1)]
totals, times = (results.printed(f"encapsulate-{name}").squeeze() for name in ("steps", "chip"))
seconds = common["instructions"].map(estimate.seconds)
student = weight_files.load(Study(chapter.start()).weights["encapsulate"])
student_bytes = sum(tensor.nbytes for tensor in student.tensors.values())
trivial = depths.loc[["darker", "centre"]].max()
seen = {name: rows[name].table.query("view == 'seen' and true_area > 0") for name in table.index}
ends = pd.DataFrame(
    {n: r.groupby(pd.qcut(r["true_area"], 5, labels=False))["dice"].mean() for n, r in seen.items()}
).loc[[0, 4]]
typical = ends[unets.index].median(axis=1)
sets = ["phantom", "simcol3d", "teacher"]

first = [
    Claim(
        "The automaton has a higher Dice than every small U-Net",
        f"{nca.printed_dice:.3f} against {unets.printed_dice.max():.3f}",
        f"{dice['encapsulate']:.3f} against {dice[best]:.3f} for {table.title[best]}",
        "WCEBleedGen",
        dice["encapsulate"] > dice[best],
        "",
        "Table 1 and Fig. 3",
    ),
    Claim(
        "It is nearly on a par with nnU-Net",
        f"{nca.printed_dice:.3f} against {nnunet.printed_dice:.3f}",
        f"{dice['encapsulate']:.3f} against {dice['nnunet']:.3f}",
        "WCEBleedGen",
        dice["encapsulate"] >= dice["nnunet"] - NEARLY,
        "Our nnU-Net had a short schedule too",
        "Experimental results, on segmentation",
    ),
    Claim(
        "Beside the U-Nets, it does well on tiny and on very large bleeds",
        "pictures",
        "{:.2f} and {:.2f}, against {:.2f} and {:.2f} for the median U-Net".format(
            *ends["encapsulate"], *typical
        ),
        "the smallest and the largest fifth of WCEBleedGen's bleeds",
        (ends["encapsulate"] >= typical - NEARLY).all(),
        "",
        "Fig. 4",
    ),
    Claim(
        "Its Dice on KID2",
        f"{nca.printed_dice:.3f}",
        "not run",
        "KID2",
        None,
        "KID2 needs registration",
        "Table 1",
    ),
    Claim(
        "It is over 100 times smaller than the U-Nets",
        f"{unets.printed_bytes.min() / nca.printed_bytes:.0f} times",
        f"{unets.bytes.min() / nca.bytes:.0f} times",
        "float32 bytes of one model",
        unets.bytes.min() > 100 * nca.bytes,
        "Against the smallest U-Net of their table",
        "Abstract and Table 1",
    ),
    Claim(
        "The models are under 70 kB",
        f"{nca.printed_bytes:,.0f} bytes",
        f"{nca.bytes:,.0f} for bleeding, and {student_bytes:,} for depth",
        "float32 bytes of one model",
        max(nca.bytes, student_bytes) < 70_000,
        "",
        "Conclusion",
    ),
    Claim(
        "Stopping early saves a factor of five, at the same quality",
        f"{totals['full'] / totals['rule']:.1f} times",
        f"{full.total_steps / rule.total_steps:.1f} times; Dice {full.dice:.3f} to {rule.dice:.3f}",
        runs.record["recording"],
        full.total_steps >= 5 * rule.total_steps and rule.dice >= full.dice - NEARLY,
        f"Always taking 14 steps gives {policies.dice['fixed', 14]:.3f}",
        "Experimental results, on temporal regularization",
    ),
    Claim(
        "The automaton runs on an ESP32-S3",
        "run on a board",
        f"it needs {common.ram_bytes['encapsulate', 'pie'] / 1024:.0f} KiB of the chip's 512",
        "emulated, in int8",
        None,
        "We have no board",
        "Fig. 1 and contribution 3",
    ),
    Claim(
        "Vector instructions make it three times as fast",
        f"{times['scalar']} s to {times['SIMD']} s",
        f"an estimated {seconds['encapsulate', 'portable']:.0f} s "
        f"to {seconds['encapsulate', 'pie']:.1f} s",
        "instruction counts of our int8 engine",
        None,
        "We have no board, and found no public firmware",
        "Porting NCAs to microcontrollers",
    ),
    Claim(
        "Stopping early, it keeps pace with a capsule's camera",
        "under 1 s a frame",
        f"an estimated {seconds['encapsulate', 'pie'] * rule.steps / full.steps:.1f} s",
        "instruction counts of our int8 engine",
        None,
        "We have no board",
        "Experimental results, on temporal regularization",
    ),
    Claim(
        "An automaton can learn depth from a large model",
        "pictures",
        "rank correlations of {:.2f}, {:.2f} and {:.2f}, against {:.2f}, {:.2f} and {:.2f} for "
        "the better trivial rule".format(*depths.loc["encapsulate", sets], *trivial[sets]),
        "the phantom, SimCol3D, and real frames against a substitute teacher",
        (depths.loc["encapsulate"] > trivial).all(),
        'By relative error, "darker is farther" is ahead on SimCol3D. These sets reward drawing a '
        "funnel; the depth chapter has a flat wall as a control",
        "contribution 2",
    ),
    Claim(
        "Its depth is at times more convincing than its teacher's",
        "pictures",
        "not judged",
        "the paper's 25 frames",
        None,
        "They have no true depth, and Depth Anything V2 did not download",
        "Abstract and Fig. 5",
    ),
]
board(first)

# %% [markdown]
# ## Ensemble anomaly detection
#
# Our ensemble trained for fewer epochs and had no unlabelled frames. In its favour, our sample of
# Kvasir-Capsule lacks the hardest normal classes. SEE-AI stands in for their second data set. Scores
# are {term}`balanced accuracy`, which is their "AUC".

# %% tags=["remove-input"]
balanced = 100 * pd.DataFrame({title: each["balanced"] for title, each in found.items()})
auroc = pd.Series({title: each["auroc"]["autoencoder"] for title, each in found.items()})
meta, base = ["svm", "forest"], ["classifier", "autoencoder"]
kvasir, both = ensembles["Kvasir-Capsule"], "our samples of Kvasir-Capsule and SEE-AI"
sizes, rival = detectors.parameters(kvasir), table1.loc["ResNet152 and XGBoost"]
classes = detection.correct_by_class(kvasir.table, "forest").query("anomaly")["correct"]
hardest = sorted(classes.nsmallest(2).index)
shared = kvasir.table.query("not unseen")["source"].nunique()

second = [
    Claim(
        'The forest\'s "AUC" on Kvasir-Capsule',
        f"{table1.balanced['forest']:.1f}",
        f"{balanced.loc['forest', 'Kvasir-Capsule']:.1f}",
        "our sample of Kvasir-Capsule",
        None,
        "Our test is easier than theirs",
        "Abstract and Table I",
    ),
    Claim(
        'The SVM\'s "AUC" on Galar',
        f"{table2.balanced['svm']:.1f}",
        "not run",
        "Galar",
        None,
        "We have no frame of it",
        "Abstract and Table II",
    ),
    Claim(
        "Both ensembles beat the classifier and the autoencoder",
        f"{table1.balanced[meta].min():.1f} against {table1.balanced[base].max():.1f}",
        "; ".join(
            f"{each[meta].min():.1f} against {each[base].max():.1f} on {title}"
            for title, each in balanced.items()
        ),
        both,
        (balanced.loc[meta].min() > balanced.loc[base].max()).all(),
        "The worse ensemble against the better network. In their Table II the forest loses too",
        "Section III-D, and IV on Table I",
    ),
    Claim(
        "The autoencoder redraws anomalies worse",
        "a shift in the plot",
        "an AUROC of " + " and ".join(f"{x:.2f} on {title}" for title, x in auroc.items()),
        both,
        (auroc > 0.5).all(),
        "Chance is 0.5. In their Table II it is no better than chance either",
        "Section III-B, and IV on Fig. 5",
    ),
    Claim(
        "On Kvasir-Capsule, erosion and lymphangiectasia are missed most",
        "a bar chart",
        " and ".join(hardest),
        "our sample of Kvasir-Capsule",
        hardest == ["erosion", "lymphangiectasia"],
        "",
        "Section IV, on Fig. 3",
    ),
    Claim(
        "It has far fewer parameters than the baselines",
        f"{table1.parameters['forest'] / 1e6:.0f} million against {rival.parameters / 1e6:.0f}",
        f"{sizes['forest'] / 1e6:.1f} million",
        "all three networks",
        sizes["forest"] < rival.parameters,
        "",
        "Section IV and Fig. 6",
    ),
    Claim(
        "It outperforms those baselines",
        f"recall {table1.recall['forest']:.0f} against {rival.recall:.0f}; "
        f"F1 {table1.f1['forest']:.0f} against {rival.f1:.0f}",
        "not run",
        "all of Kvasir-Capsule",
        None,
        "We did not retrain them, and most solve a task of twelve classes",
        "Abstract and Table I",
    ),
    Claim(
        "Kvasir-Capsule's official split keeps patients apart",
        "its reason to use that split",
        f"{shared} videos are on both sides even in our sample",
        "our sample of Kvasir-Capsule",
        shared == 0,
        "The publisher's whole lists share seven. That is the data set's flaw, not the paper's",
        "Section II-D",
    ),
    Claim(
        "Training at 224 pixels loses no accuracy",
        "stated",
        "not run",
        "Kvasir-Capsule",
        None,
        "Our sample has only that size",
        "Section III-A",
    ),
    Claim(
        "Sending only anomalies would save much energy",
        "proposed",
        "we count frames, not energy",
        "a capsule",
        None,
        "It needs a capsule and a meter",
        "Section I",
    ),
]
board(second)

# %% [markdown]
# ## In short

# %% tags=["remove-input"]
tally = pd.DataFrame(
    {
        paper: pd.Series([claim.verdict for claim in claims]).value_counts()
        for paper, claims in (("eNCApsulate", first), ("ensemble", second))
    },
    index=VERDICTS,
)
tally = tally.fillna(0).astype(int)
tally

# %% tags=["remove-cell"]
# The figures of the front page and the model cards.
clean = segmenters.by_tuning(rows)["clean"]
patches = detectors.figures(results.shipped("anomaly/kvasir-capsule/patch-classifier/scores"))
triage = results.shipped("anomaly/kvasir-capsule+see-ai/triage/scores")
clips = sending.in_order(triage.table.query("set == 'kvasir-capsule'"))
chosen = Policy(triage.record["threshold"])
outcomes = {
    "": sending.outcome(clips, sending.replay(clips, chosen)),
    "rule_": sending.every_nth(clips, [4]).loc[4],
    "stills_": sending.of_stills(triage.table.query("set == 'see-ai'"), chosen),
}
headlines = {
    "their_dice": f"{nca.printed_dice:.3f}",
    "unseen_dice": f"{table.unseen_dice['multiscale']:.3f}",
    "their_seconds": times["SIMD"],
    "paper_seconds": f"{seconds['encapsulate', 'pie']:.1f}",
    "seconds": f"{seconds['multiscale', 'pie']:.2f}",
    "paper_depth": f"{depths.simcol3d['encapsulate-int8']:.2f}",
    "depth": f"{depths.simcol3d['multiscale-int8']:.2f}",
    "rule_depth": f"{depths.simcol3d['darker']:.2f}",
    "their_balanced": f"{table1.balanced['forest']:.1f}",
    "paper_balanced": f"{balanced.loc['forest', 'Kvasir-Capsule']:.1f}",
    "paper_see_ai": f"{balanced.loc['forest', 'SEE-AI']:.1f}",
    "classifier_see_ai": f"{balanced.loc['classifier', 'SEE-AI']:.1f}",
    "balanced": f"{100 * patches.balanced['patch-classifier']:.1f}",
}
for prefix, name in (("paper_", "encapsulate"), ("", "multiscale"), ("rule_", "colour-rule")):
    headlines |= {f"{prefix}dice": f"{dice[name]:.3f}", f"{prefix}clean": f"{clean[name]:.3f}"}
for prefix, outcome in outcomes.items():
    headlines[f"{prefix}kept"] = f"{outcome['lesions_kept']:.0%}"
    headlines[f"{prefix}sent"] = f"{outcome['normal_sent']:.0%}"
headlines |= dict(zip(("hold", "fail", "untested"), tally.sum(axis=1), strict=True))
for name, value in headlines.items():
    chapter.glue(f"score_{name}", value)

# %% [markdown]
# ## Where the papers' numbers disagree
#
# Every paper has some, and none of these changes a conclusion. They do matter to whoever rebuilds
# the work. "Their code" is NCALab {cite:p}`ncalab`.
#
# ### The automaton's size
#
# Two 3×3 banks and the MLP come to 530 weights a channel, and 128 biases. The size in Table 1 is
# that of the depth model, and it is one model's, beside the Dice of five.

# %% tags=["hide-input"]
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

# %% tags=["hide-input"]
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

# %% tags=["hide-input"]
resnets = table.loc[["resnet-18", "resnet-34", "resnet-50"], ["printed_bytes", "bytes"]]
resnets.astype(int).set_axis(["their bytes", "a whole U-Net of ours"], axis=1)

# %% [markdown]
# ### Firing, steps, time and memory
#
# Cells fire at 80% in the text, and at 50% in Fig. 2 and on the chip; their code has both. That
# changes the work, not the size. Then 100 steps of 65 ms are more than the 3 s of a frame. And two
# float32 buffers of the depth model are more than the chip's 512 kB, so their board must have had
# external RAM, or a smaller grid.

# %% tags=["hide-input"]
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

# %% tags=["hide-input"]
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

# %% tags=["hide-input"]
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
# labels. The {term}`AUROC` of the scores would be higher, so the paper undersells its models.

# %% tags=["hide-input"]
own = [*base, *meta]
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
