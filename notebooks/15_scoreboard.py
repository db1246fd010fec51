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
# Which of the two papers' claims hold? Every verdict is computed from per-frame results, by one rule:
#
# - We test **the paper's design**, by the paper's measure. Our own designs get no verdict here; they
#   are in the chapters on [the MobileNet](10_mobilenet.ipynb) and [the joint automaton](11_joint.ipynb).
# - A claim **holds** if it is true of the figures on every data set that the run has for it. Words
#   such as "nearly", and the match with a printed figure, allow 0.02. Otherwise it **does not hold**.
# - It **cannot be tested here** if the run lacks its data, its hardware or one of its models.
# - A smoke run, or a run on the {term}`phantom` alone, gets **no verdict**.
#
# A verdict is about one run. The run that ships with the book had other data than the papers, two CPU
# cores, no board, and a substitute depth teacher, and most of its differences lie within the chapters'
# intervals. **"Does not hold" means that the run could not show it, not that the authors were wrong.**
# [`make reproduce`](../book/reference/parameters.md#reproduce-both-papers) fills this page from a run
# of your own.
#
# Both papers describe their work well enough to rebuild it, and both groups publish training code,
# which settled much that a short paper must leave out. We thank them.

# %% tags=["parameters", "remove-cell"]
mode = "stored"  # stored, evaluate or train
data_dir = ""  # empty: CAPSULE_DATA, then your cache folder
budget = "cpu"  # smoke, cpu or paper
device = "cpu"
seed = 0
out_dir = ""  # empty: runs/ in the working directory

# %% tags=["hide-cell"]
from html import escape
from typing import NamedTuple

import numpy as np
import pandas as pd
from IPython.display import HTML

from capsulelib.book import chapter
from capsulelib.data.files import as_text, write_whole
from capsulelib.device import estimate
from capsulelib.errors import CapsuleError
from capsulelib.experiment import results
from capsulelib.models import registry
from capsulelib.models.nca import weights as weight_files
from capsulelib.models.nca.config import ENCAPSULATE
from capsulelib.tasks.anomaly import metrics as detection
from capsulelib.tasks.anomaly import tables as detectors
from capsulelib.tasks.bleeding import metrics as segmentation
from capsulelib.tasks.depth import maps
from capsulelib.tasks.depth import metrics as depth

settings = chapter.start(mode, data_dir, budget, device, seed, out_dir)

printed = results.printed("encapsulate-table1")
nca, nnunet = printed.loc["encapsulate"], printed.loc["nnunet"]
unets = printed.drop(["encapsulate", "nnunet"])
totals, times = (results.printed(f"encapsulate-{name}").squeeze() for name in ("steps", "chip"))
table1, table2 = (results.printed(f"ensemble-table{n}") for n in (1, 2))

# A chapter's results are the reader's, if it has reported any with these settings.
shipped = {
    "dice": {name: results.shipped(f"bleeding/{name}") for name in printed.index},
    "steps": {"steps": results.shipped("bleeding/steps")},
    "depth": {"scores": results.shipped("depth/scores")},
    "ensemble": {
        "table1": results.shipped("anomaly/kvasir-capsule/ensemble/scores"),
        "table2": results.shipped("anomaly/see-ai/ensemble/scores"),
    },
}
yours = {topic: found for topic in shipped if (found := chapter.reported(settings, topic))}
if settings.mode != "stored" and not yours:
    raise CapsuleError(
        f"No chapter has left results in {settings.out_dir} with mode={mode}, budget={budget} and "
        f"seed={seed}. Run chapter 04, 05, 08 or 09 with these first, or use make reproduce."
    )
run = shipped | yours

NEARLY = 0.02
COLOURS = {
    "holds": "#2a9d5c",
    "does not hold": "#d9534f",
    "cannot be tested here": "#8a8a8a",
    "no verdict": "#8a8a8a",
}
DATA = {
    "kid2": "KID2",
    "wcebleedgen": "WCEBleedGen",
    "kvasir-capsule": "Kvasir-Capsule",
    "see-ai": "SEE-AI",
    "galar": "Galar",
    "simcol3d": "SimCol3D",
    "phantom": "the phantom",
}
CARD = """<p style="border-left: 5px solid {colour}; padding-left: .7em; margin: 0 0 1em">
{claim}: <strong>{verdict}</strong>.<br><small><em>The paper ({place}):</em> {paper}.
<em>{whose}:</em> {ours}. <em>Data:</em> {data}.<br>{note}</small></p>"""
board = []


class Claim(NamedTuple):
    claim: str
    place: str  # in the paper
    paper: str
    data: str
    ours: str = "not run"
    holds: bool | None = None  # None where it cannot be tested
    lacks: str = ""  # why it cannot
    remark: str = ""  # on the shipped run

    def on(self, condition, ours, holds):
        """The claim with a result, if `condition`. `ours` and `holds` may be of missing models."""
        return self._replace(ours=ours, holds=holds) if condition else self


def named(result):
    return DATA.get(result.record["data"], result.record["data"])


def judge(topic, *claims):
    """Add claims to the board, and show them as cards, which wrap on a phone."""
    own, cards = topic in yours, []
    trained = settings.budget if own and (mode == "train" or budget == "smoke") else "cpu"
    for each in claims:
        if trained == "smoke" or each.data == DATA["phantom"]:
            verdict, note = "no verdict", ""
        elif each.holds is None:
            verdict, note = "cannot be tested here", each.lacks
        else:
            verdict, note = "holds" if each.holds else "does not hold", ""
        row = each._asdict() | {"budget": trained, "verdict": verdict}
        board.append(row | {"origin": "yours" if own else "shipped"})
        whose = "Your run" if own else "Our run"
        if own and mode == "evaluate":
            whose += " of the shipped weights"
        row |= {"whose": whose, "note": f"{note} {'' if own else each.remark}".strip()}
        texts = {name: escape(str(value)) for name, value in row.items()}
        cards.append(CARD.format(**texts, colour=COLOURS[verdict]))
    return HTML("\n".join(cards))


# %% [markdown]
# ## eNCApsulate
#
# ### Bleeding
#
# {term}`Dice` is by frame, on {term}`seen sources <seen source>`, as theirs is. At `budget=cpu`, which
# made the shipped results, this design draws a tenth as many samples as in the paper, as small crops.

# %% tags=["remove-input"]
rows = {name: row for name, row in run["dice"].items() if name in printed.index}
data = named(next(iter(run["dice"].values())))
bleeds = {name: row.table.query("view == 'seen' and true_area > 0") for name, row in rows.items()}
bleeds = {name: frames for name, frames in bleeds.items() if len(frames)}
rivals = [name for name in unets.index if name in bleeds]
has_nca, compared = "encapsulate" in bleeds, "encapsulate" in bleeds and bool(rivals)


def by_model(figure):
    """A figure of each row of Table 1. It is NaN for a row that the run lacks."""
    return pd.Series({name: figure(name) for name in bleeds}, printed.index, float)


def fifth(name, low, high):
    """The Dice on the bleeds whose area ranks between `low` and `high`."""
    rank = bleeds[name]["true_area"].rank(pct=True)
    return bleeds[name]["dice"][rank.between(low, high, "right")].mean()


def among_all(true):
    """One U-Net can refute a claim about them all, but it takes all to confirm it."""
    return None if true and len(rivals) < len(unets) else true


dice = by_model(lambda name: bleeds[name]["dice"].mean())
size = by_model(lambda name: 4 * rows[name].record["weights"])
ends = pd.DataFrame(
    [by_model(lambda name: fifth(name, 0, 0.2)), by_model(lambda name: fifth(name, 0.8, 1))]
)
typical = ends[rivals].median(axis=1)
student = weight_files.load(registry.MODELS["encapsulate-depth"])
student_bytes = sum(tensor.nbytes for tensor in student.tensors.values())
no_rows = "The run lacks rows of Table 1."

judge(
    "dice",
    Claim(
        "The automaton has a higher Dice than every small U-Net",
        "Table 1 and Fig. 3",
        f"{nca.dice:.3f} against {unets.dice.max():.3f}",
        data,
        lacks=no_rows,
    ).on(
        compared,
        f"{dice.encapsulate:.3f} against {dice[rivals].max():.3f}, the best of {len(rivals)}",
        among_all(dice.encapsulate > dice[rivals].max()),
    ),
    Claim(
        "The automaton is nearly on a par with nnU-Net",
        "Experimental results, on segmentation",
        f"{nca.dice:.3f} against {nnunet.dice:.3f}",
        data,
        lacks=no_rows,
        remark="Our nnU-Net had a short schedule too.",
    ).on(
        has_nca and "nnunet" in bleeds,
        f"{dice.encapsulate:.3f} against {dice.nnunet:.3f}",
        dice.encapsulate >= dice.nnunet - NEARLY,
    ),
    Claim(
        "Beside the U-Nets, the automaton does well on tiny and on very large bleeds",
        "Fig. 4",
        "pictures",
        data,
        lacks=no_rows,
    ).on(
        compared and ends["encapsulate"].notna().all(),
        "{:.2f} and {:.2f} on the smallest and the largest fifth, against {:.2f} and {:.2f} for "
        "the median U-Net".format(*ends["encapsulate"], *typical),
        (ends["encapsulate"] >= typical - NEARLY).all(),
    ),
    Claim(
        "The automaton's Dice on KID2",
        "Table 1",
        f"{nca.dice:.3f}",
        "KID2",
        lacks="It takes KID2, which needs registration.",
    ).on(
        has_nca and data == "KID2", f"{dice.encapsulate:.3f}", dice.encapsulate >= nca.dice - NEARLY
    ),
    Claim(
        "The automaton is over 100 times smaller than the U-Nets",
        "Abstract and Table 1",
        f"{unets.bytes.min() / nca.bytes:.0f} times",
        "float32 bytes of one model",
        lacks=no_rows,
    ).on(
        compared,
        f"{size[rivals].min() / size.encapsulate:.0f} times, against the smallest of {len(rivals)}",
        among_all(size[rivals].min() > 100 * size.encapsulate),
    ),
    Claim(
        "The models are under 70 kB",
        "Conclusion",
        f"{nca.bytes:,.0f} bytes",
        "float32 bytes of one model",
        lacks=no_rows,
    ).on(
        has_nca,
        f"{size.encapsulate:,.0f} for bleeding, and {student_bytes:,} for depth",
        max(size.encapsulate, student_bytes) < 70_000,
    ),
)


# %% [markdown]
# ### Steps, and the chip


# %% tags=["remove-input"]
def stopping(result):
    """The figures of the paper's design: of every policy, with no rule, and with the paper's."""
    policies = segmentation.by_policy(result.table).loc["encapsulate"]
    return policies, policies.loc["full"].iloc[0], policies.loc[("rule", 0.1)]


steps = run["steps"]["steps"]
policies, full, rule = stopping(steps)
judge(
    "steps",
    Claim(
        "Stopping early saves a factor of five, at the same quality",
        "Experimental results, on temporal regularization",
        f"{totals['full'] / totals['rule']:.1f} times",
        named(steps) if named(steps) == DATA["phantom"] else steps.record["recording"],
        f"{full.total_steps / rule.total_steps:.1f} times; Dice {full.dice:.3f} to {rule.dice:.3f}",
        full.total_steps >= 5 * rule.total_steps and rule.dice >= full.dice - NEARLY,
        remark=f"Always taking 14 steps gives {policies.dice.get(('fixed', 14), np.nan):.3f}.",
    ),
)

# %% tags=["remove-input"]
counts = results.shipped("device/counts").table
counts = counts.query("frame == 'common' and configuration == 'encapsulate'").set_index("kernels")
seconds = counts["instructions"].map(estimate.seconds)
policies, full, rule = stopping(shipped["steps"]["steps"])
judge(
    "chip",
    Claim(
        "The automaton runs on an ESP32-S3",
        "Fig. 1 and contribution 3",
        "run on a board",
        "emulated, in int8",
        f"it needs {counts.ram_bytes['pie'] / 1024:.0f} KiB of the chip's 512",
        lacks="It takes a board.",
    ),
    Claim(
        "Vector instructions make the automaton three times as fast",
        "Porting NCAs to microcontrollers",
        f"{times['scalar']} s to {times['SIMD']} s",
        "instruction counts of our int8 engine",
        f"an estimated {seconds['portable']:.0f} s to {seconds['pie']:.1f} s",
        lacks="It takes a board, and we found no public firmware.",
    ),
    Claim(
        "Stopping early, the automaton keeps pace with a capsule's camera",
        "Experimental results, on temporal regularization",
        "under 1 s a frame",
        "instruction counts of our int8 engine",
        f"an estimated {seconds['pie'] * rule.steps / full.steps:.1f} s",
        lacks="It takes a board.",
    ),
)

# %% [markdown]
# ### Depth

# %% tags=["remove-input"]
scores = run["depth"]["scores"]
ranks = depth.summarise(scores.table)["spearman"].unstack(0)
learned = ranks.loc["encapsulate"].dropna()
trivial = ranks.loc[["darker", "centre"], learned.index].max()
teacher = f"{named(scores)} against the teacher {scores.record['teacher']}"
tests = [DATA.get(name, name).replace("teacher", teacher) for name in learned.index]
judge(
    "depth",
    Claim(
        "An automaton can learn depth from a large model",
        "contribution 2",
        "pictures",
        named(scores) if named(scores) == DATA["phantom"] else "; ".join(tests),
        "rank correlations of {}, against {} for the better trivial rule".format(
            *(", ".join(each.map("{:.2f}".format)) for each in (learned, trivial))
        ),
        (learned > trivial).all(),
        remark='The teacher is a substitute. By relative error, "darker is farther" is ahead on '
        "SimCol3D. These sets reward drawing a funnel; the depth chapter has a flat wall as a "
        "control.",
    ),
    Claim(
        "The automaton's depth is at times more convincing than its teacher's",
        "Abstract and Fig. 5",
        "pictures",
        "the paper's 25 frames",
        "not judged",
        lacks="Those frames have no true depth.",
    ),
)

# %% [markdown]
# ## Ensemble anomaly detection
#
# Scores are {term}`balanced accuracy`, which is their "AUC". In the shipped run the ensemble trained
# for fewer epochs and had no unlabelled frames. In its favour, our sample of Kvasir-Capsule lacks the
# hardest normal classes. Where Galar is missing, SEE-AI stands in for it.

# %% tags=["remove-input"]
ensembles = {named(result): result for result in run["ensemble"].values()}
ensembles = {name: each for name, each in ensembles.items() if name != DATA["phantom"]} or ensembles
found = {name: detectors.figures(result) for name, result in ensembles.items()}
balanced = 100 * pd.DataFrame({name: each["balanced"] for name, each in found.items()})
auroc = pd.Series({name: each["auroc"]["autoencoder"] for name, each in found.items()})
meta, base, data = ["svm", "forest"], ["classifier", "autoencoder"], " and ".join(ensembles)
forest = balanced.loc["forest"].get("Kvasir-Capsule", np.nan)
svm = balanced.loc["svm"].get("Galar", np.nan)

first = run["ensemble"]["table1"]
has_kvasir = named(first) == "Kvasir-Capsule"
hard_normals = {"pylorus", "ileocecal valve", "reduced mucosal view"} <= {*first.table["label"]}
classes = detection.correct_by_class(first.table, "forest").query("anomaly")["correct"]
hardest = sorted(classes.nsmallest(2).index)
shared = first.table.query("not unseen")["source"].nunique()
parameters, rival = detectors.parameters(first)["forest"], table1.loc["ResNet152 and XGBoost"]
no_kvasir = "The run lacks Kvasir-Capsule."

judge(
    "ensemble",
    Claim(
        'The forest\'s "AUC" on Kvasir-Capsule',
        "Abstract and Table I",
        f"{table1.balanced['forest']:.1f}",
        "Kvasir-Capsule",
        lacks="It takes Kvasir-Capsule with its hard normal classes; without them it is easier.",
    ).on(
        has_kvasir,
        f"{forest:.1f}",
        forest >= table1.balanced["forest"] - 100 * NEARLY if hard_normals else None,
    ),
    Claim(
        'The SVM\'s "AUC" on Galar',
        "Abstract and Table II",
        f"{table2.balanced['svm']:.1f}",
        "Galar",
        lacks="It takes Galar, which is 562 GB.",
    ).on("Galar" in ensembles, f"{svm:.1f}", svm >= table2.balanced["svm"] - 100 * NEARLY),
    Claim(
        "Both ensembles beat the classifier and the autoencoder",
        "Section III-D, and IV on Table I",
        f"{table1.balanced[meta].min():.1f} against {table1.balanced[base].max():.1f}",
        data,
        "; ".join(
            f"{each[meta].min():.1f} against {each[base].max():.1f} on {name}"
            for name, each in balanced.items()
        )
        + " (the worse ensemble against the better network)",
        (balanced.loc[meta].min() > balanced.loc[base].max()).all(),
        remark="In their Table II the forest loses too.",
    ),
    Claim(
        "The autoencoder redraws anomalies worse",
        "Section III-B, and IV on Fig. 5",
        "a shift in the plot",
        data,
        "an AUROC of " + " and ".join(f"{x:.2f} on {name}" for name, x in auroc.items()),
        (auroc > 0.5).all(),
        remark="Chance is 0.5. In their Table II it is no better than chance either.",
    ),
    Claim(
        "On Kvasir-Capsule, erosion and lymphangiectasia are missed most",
        "Section IV, on Fig. 3",
        "a bar chart",
        "Kvasir-Capsule",
        lacks=no_kvasir,
    ).on(has_kvasir, " and ".join(hardest), hardest == ["erosion", "lymphangiectasia"]),
    Claim(
        "The ensemble has far fewer parameters than the baselines",
        "Section IV and Fig. 6",
        f"{table1.parameters['forest'] / 1e6:.0f} million against {rival.parameters / 1e6:.0f}",
        "all three networks",
        f"{parameters / 1e6:.1f} million",
        parameters < rival.parameters,
    ),
    Claim(
        "The ensemble outperforms those baselines",
        "Abstract and Table I",
        f"recall {table1.recall['forest']:.0f} against {rival.recall:.0f}; "
        f"F1 {table1.f1['forest']:.0f} against {rival.f1:.0f}",
        "all of Kvasir-Capsule",
        lacks="The book does not retrain them, and most solve a task of twelve classes.",
    ),
    Claim(
        "Kvasir-Capsule's official split keeps patients apart",
        "Section II-D",
        "its reason to use that split",
        "Kvasir-Capsule",
        lacks=no_kvasir,
        remark="That is in our sample; the publisher's whole lists share seven. It is the data "
        "set's flaw, not the paper's.",
    ).on(has_kvasir, f"{shared} videos are on both sides", shared == 0),
    Claim(
        "Training at 224 pixels loses no accuracy",
        "Section III-A",
        "stated",
        "Kvasir-Capsule",
        lacks="The book trains at that size only.",
    ),
    Claim(
        "Sending only anomalies would save much energy",
        "Section I",
        "proposed",
        "a capsule",
        "the book counts frames, not energy",
        lacks="It takes a capsule and a meter.",
    ),
)

# %% [markdown]
# ## In short
#
# With an `out_dir`, this chapter also writes every claim to `scoreboard.csv` there.

# %% tags=["remove-input"]
claims = pd.DataFrame(board)[["claim", "paper", "ours", "data", "budget", "origin", "verdict"]]
if out_dir or settings.mode != "stored":
    write_whole(
        settings.out_dir / "scoreboard.csv", claims.map(as_text).to_csv(index=False).encode()
    )
tally = pd.crosstab(claims["verdict"], claims["origin"]).rename_axis(index=None, columns=None)
tally.reindex(COLOURS).dropna().astype(int)

# %% [markdown]
# ## Where the papers' numbers disagree
#
# Every paper has some, and none of these changes a conclusion. They do matter to whoever rebuilds
# the work. "Their code" is NCALab {cite:p}`ncalab`.
#
# ### The automaton's size
#
# Two 3×3 banks and the MLP come to 530 weights a channel, and 128 biases. The text gives the
# segmenter 18 channels, but the size in Table 1 is that of 22. Their last KID2 script has 18 *hidden*
# channels, and so 22 in all: most likely the table is right, and the text counts only those. The size
# is one model's, beside the Dice of five.

# %% tags=["hide-input"]
weights = pd.Series({channels: 530 * channels + 128 for channels in (18, 22)})
pd.DataFrame(
    {
        "float32 bytes": 4 * weights,
        "is Table 1's size": 4 * weights == nca.bytes,
        "is our shipped model's size": weights == shipped["dice"]["encapsulate"].record["weights"],
        "five models": 20 * weights,
    }
).rename_axis("channels")

# %% [markdown]
# The text calls the automaton both 10 times and over 100 times smaller, and "29.1% more accurate".
# The table is better than the first two, and 29.1 is its standard deviation.

# %% tags=["hide-input"]
pd.Series(
    {
        "times smaller than the smallest U-Net": unets.bytes.min() / nca.bytes,
        "Dice above the best U-Net's, %": 100 * (nca.dice / unets.dice.max() - 1),
        "standard deviation of its Dice, %": 100 * nca.dice_std,
    }
).round(1).to_frame("from their Table 1")

# %% [markdown]
# ### Frozen encoders
#
# The text has pretrained, frozen encoders. Their code can do that, but does not by default. It
# counts a U-Net's size from the weights that train, and the printed sizes are those of whole
# U-Nets, which suggests that all of them trained. We followed the text.

# %% tags=["hide-input"]
resnets = ["resnet-18", "resnet-34", "resnet-50"]
whole = [4 * shipped["dice"][name].record["weights"] for name in resnets]
pd.DataFrame({"their bytes": printed.bytes[resnets], "a whole U-Net": whole}).rename_axis(None)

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
# on our shipped model that matters.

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
both = pd.concat({"Table I": table1.loc[own], "Table II": table2.loc[own]}) / 100
false_per_anomaly = both.recall * (1 / both.precision - 1)
prevalence = (1 - both.accuracy) / (1 - both.recall + false_per_anomaly)
specificity = 1 - false_per_anomaly * prevalence / (1 - prevalence)
check = {
    'their "AUC"': both.balanced,
    "(recall + specificity) / 2": (both.recall + specificity) / 2,
    "their accuracy": both.accuracy,
    'accuracy of always "normal"': 1 - prevalence,
}
(100 * pd.DataFrame(check)).round(2)

# %% [markdown]
# The last two columns show why they did well not to lead with accuracy: always answering "normal"
# scores higher than every model.
