# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # How an automaton works
#
# A {term}`U-Net` is large because each of its layers has weights of its own. A neural cellular
# automaton ({term}`NCA`) {cite:p}`mordvintsev` has one tiny network, and uses it everywhere, again
# and again. Each pixel is a {term}`cell` that sees only its eight neighbours. How can that find a
# bleed? In this chapter we write the automaton, and watch it work.

# %% tags=["parameters", "remove-cell"]
mode = "stored"  # stored, evaluate or train
data_dir = ""  # empty: CAPSULE_DATA, then your cache folder
budget = "cpu"  # smoke, cpu or paper
device = "cpu"
seed = 0
out_dir = ""  # empty: runs/ in the working directory
dataset = "auto"  # wcebleedgen, kid2, phantom, or your folder of images with masks
label = ""  # of the lesion in your masks, such as 2 or red; empty: their only one

# %% tags=["hide-cell"]
import numpy as np
import pandas as pd
import torch
from IPython.display import Image

from capsulelib.book import chapter
from capsulelib.data import view
from capsulelib.figures import colours, diagrams, panels
from capsulelib.models.nca import randomness, stopping
from capsulelib.models.nca.config import ENCAPSULATE, IMAGE, MULTISCALE, OUTPUT
from capsulelib.models.nca.model import NCA, Rule, encode
from capsulelib.tasks.bleeding import models
from capsulelib.tasks.bleeding.study import Study

settings = chapter.start(mode, data_dir, budget, device, seed, out_dir)
study = Study(settings, dataset, label=label)
examples, caption = study.examples(5)
image, _, fold = examples[3]
frame = view.shrink(image)

# %% [markdown]
# ## One step
#
# A cell's state is a short vector. Three channels hold the pixel's colour and never change. One
# holds the answer, here the {term}`logit` of blood. The others are
# {term}`hidden channels <hidden channel>`, and start as noise. This is Fig. 2 of
# {cite:t}`encapsulate`, redrawn with the sizes of their segmenter, eNCApsulateS.

# %% tags=["remove-input"] mystnb={"image": {"alt": "One step: the state goes through the identity and two learned banks of 3×3 filters into an MLP. If the cell fires, the result is added to the state."}}
(level,) = ENCAPSULATE.levels
figure = diagrams.one_step(level.channels, level.hidden, level.fire_rate)

# %% [markdown]
# Their figure shows the same parts, and ours agrees with it. Their output is the last channel and
# ours the fourth, which changes nothing. Their text lets 80% of the cells fire in a step, and their
# figure and firmware 50%. We take 50%.
#
# These are all the weights. `groups=c` gives each channel a 3×3 filter of its own.

# %% tags=["remove-input"]
chapter.source(Rule, "class Rule", "nn.init.zeros_")

# %% [markdown]
# With $s$ the state, $K_1$ and $K_2$ the two banks, and $f$ a coin that each cell tosses, a step is
#
# $$s \leftarrow s + f \cdot W_2 \, \text{ReLU}(W_1 [s, K_1 * s, K_2 * s] + b)$$
#
# and in PyTorch it is five lines.


# %%
def step(rule, state, fire):
    """`state` is (frames, rows, columns, channels), and `fire` (rows, columns)."""
    around = [bank(state.permute(0, 3, 1, 2)).permute(0, 2, 3, 1) for bank in rule.banks]
    seen = torch.cat([state, *around], -1)
    change = rule.update(rule.hidden(seen).relu())
    change[..., :IMAGE] = 0  # the colour stays
    return state + fire[..., None] * change


# %% [markdown]
# The coin is usually left to a random generator, and then no two programs give the same mask. Ours
# is a hash of the seed, the step and the cell, so PyTorch and the C engine draw alike.
#
# ## Watch it run
#
# We take weights that [the next chapter](03_segmenter.ipynb) trains, and one bleeding frame.
# `enter` makes the first state: the frame's colours, then noise.

# %%
model = study.model("encapsulate", fold).cpu().requires_grad_(False)
pixels = torch.tensor(frame[None]).float()

states = [model.enter(0, pixels, None, seeds=0)]
for number in range(80):
    fire = torch.tensor(randomness.fires(0, number, cells=64 * 64, rate=0.5)).view(64, 64)
    states.append(step(model.rules[0], states[-1], fire))

assert (states[-1][..., OUTPUT] - model(pixels)).abs().mean() < 1e-3  # as the library's


# %% tags=["remove-input"] mystnb={"image": {"alt": "A frame's mask in cyan after 0, 1, 2, 4, 8, 16 and 80 steps, above the output channel. Noise gives way to the shape of the bleed."}}
def marked(state):
    zoom = len(frame) // len(state)
    return colours.overlay(frame, (state[..., OUTPUT] > 0).repeat(zoom, 0).repeat(zoom, 1))


run = [state[0].numpy() for state in states]
columns = {
    f"step {n}": [marked(run[n]), colours.channel(run[n][..., OUTPUT], 4)]
    for n in (0, 1, 2, 4, 8, 16, 80)
}
chapter.show_photos(panels.grid(columns, f"{caption}. Below, the logit: red is blood."))

# %% [markdown]
# The noise starts above zero, so at first nearly all is blood. Cells that have not yet fired show
# as speckle. Once trained, it has most of its answer after a few steps, which
# [a later chapter](05_steps.ipynb) turns into a saving.
#
# What do the hidden channels hold? No loss tells them. Here they are after the last step, each
# around its own median.

# %% tags=["remove-input"] mystnb={"image": {"alt": "The fourteen hidden channels after the last step, in red and blue. Some echo the shape of the bleed, others the folds or the edge of the view."}}
hidden = np.moveaxis(run[-1][..., OUTPUT + 1 :], 2, 0)
hidden = hidden - np.median(hidden, (1, 2), keepdims=True)
tiles = [colours.channel(values, np.quantile(np.abs(values), 0.99)) for values in hidden]
columns = {f"{4 + i} and {11 + i}": tiles[i::7] for i in range(7)}
chapter.show_photos(panels.grid(columns, f"{caption}. Channels 4 to 17."))

# %% [markdown]
# Look for some that repeat the answer, with either sign, and others that follow the folds or the edge
# of the view. They are a cell's memory, and its only way to tell a neighbour more than its colour.
#
# ## Coarse to fine
#
# News travels one cell a step at most. To know what is on the far side of the frame, a cell has
# to wait for dozens of steps, and thousands of cells work through each of them. The remedy is a
# {term}`multi-scale NCA`: start on a grid so coarse that a few steps cross it, then double the grid
# and go on.
#
# **That idea is not ours.** It comes from the paper's own group: Med-NCA {cite:p}`mednca` has two
# scales, and OctreeNCA {cite:p}`octreenca` many, with a rule for each. The paper does not describe a
# cascade, but its authors' segmentation script runs one: `CascadeNCA` in NCALab {cite:p}`ncalab`,
# with one rule at 40, 80, 160 and 320 pixels. In our library it is one more loop:

# %% tags=["remove-input"]
chapter.source(NCA.answers)

# %% tags=["remove-input"]
levels = pd.DataFrame(MULTISCALE.levels).rename_axis("level")
levels["cell updates"] = (levels["size"] ** 2 * levels["steps"] * levels["fire_rate"]).astype(int)
levels.rename(columns={"size": "grid", "hidden": "MLP units", "fire_rate": "share that fires"})

# %% tags=["remove-input"] mystnb={"image": {"alt": "An animation of the multi-scale automaton: its mask, its output and three hidden channels form on a coarse grid, and sharpen as the grid doubles."}}
cascade = study.model("multiscale", fold).cpu()
moments = [state[0].numpy() for state, _ in stopping.evolve(cascade, pixels)]
print(f"{caption}. From left: mask, output, three hidden channels.")
rows = [[marked(s), *(colours.channel(s[..., OUTPUT + c]) for c in range(4))] for s in moments]
Image(panels.animation(rows), format="gif")

# %% [markdown]
# What we add is a fit to an 8-bit chip. The fine levels, where cells are many, get narrow rules
# and hardly any steps. Every level has a loss of its own, so a run can end early. The state is
# clipped to [−1, 1], so int8 holds it, and the widths are multiples of the chip's 16 lanes.
#
# It also sees *log colour*: red against green, green against blue, and brightness. A wall that is
# twice as far from the lamp is much darker but has the same ratios, and on the chip the logarithm
# is a table.

# %% tags=["remove-input"]
chapter.source(encode)

# %% tags=["remove-input"]
both = {"eNCApsulate's design": model, "multi-scale NCA": cascade}
sizes = pd.DataFrame({name: models.size(one) for name, one in both.items()})
chapter.glue("nca_saving", sizes.loc["macs"].iloc[0] / sizes.loc["macs"].iloc[1], ".0f")
sizes.rename({"macs": "multiply-adds a frame"}).map("{:,}".format)

# %% [markdown]
# The multi-scale NCA has more weights, and does {glue:text}`nca_saving` times less arithmetic.
# [The engine's chapter](06_engine.ipynb#from-floats-to-bytes) turns its weights into bytes.
#
# ## Exercises
#
# **1.** Count the weights of a rule with $C$ channels and 128 units. The paper's Table 1 gives
# 47,152 bytes of float32 for its segmenter, which has 18 channels. Which $C$ has that size?


# %% tags=["solution", "hide-cell"]
def weights(c):
    return 2 * 9 * c + (3 * c + 1) * 128 + 128 * c  # the banks, and the MLP's two layers


assert weights(18) == sum(tensor.numel() for tensor in model.parameters())
assert 4 * weights(22) == 47_152  # their depth model

# %% [markdown]
# **2.** Change one cell of the first state, and take five steps in which every cell fires. How far
# can the change have spread?

# %% tags=["solution", "hide-cell"]
plain, poked = states[0], states[0].clone()
poked[0, 32, 32] += 1
for _ in range(5):
    plain, poked = (step(model.rules[0], s, torch.ones(64, 64)) for s in (plain, poked))
reached = ((plain - poked)[0].abs().amax(-1) > 1e-5).nonzero()
assert (reached - 32).abs().max() <= 5
