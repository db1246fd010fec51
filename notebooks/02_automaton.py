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
# A U-Net is large because each of its layers has weights of its own. A neural cellular automaton
# (NCA) {cite:p}`mordvintsev` has one tiny network, and uses it everywhere, again and again. Each
# pixel is a *cell* that sees only its eight neighbours. It trades size for time, which is a good
# trade on a chip with little memory.
#
# %% tags=["parameters"]
mode = "stored"  # stored, evaluate or train
data_dir = ""  # empty: CAPSULE_DATA, then your cache folder
budget = "cpu"  # smoke, cpu or paper
device = "cpu"
seed = 0
out_dir = ""  # empty: runs/ in the working directory
dataset = "auto"  # wcebleedgen, kid2, phantom, or your folder of images with masks

# %%
import numpy as np
import pandas as pd
import torch
from IPython.display import Image

from capsulelib.book import chapter
from capsulelib.data import view
from capsulelib.experiment import results
from capsulelib.figures import colours, diagrams, panels
from capsulelib.models.nca import randomness, stopping
from capsulelib.models.nca.config import ENCAPSULATE, MULTISCALE, OUTPUT
from capsulelib.tasks.bleeding import models
from capsulelib.tasks.bleeding.study import Study

settings = chapter.start(mode, data_dir, budget, device, seed, out_dir)
study = Study(settings, dataset)

# %% [markdown]
# ## One step
#
# A cell's state is a short vector. Three channels hold the pixel's colour and never change. One
# holds the answer, here the logit of blood. The others are hidden, and start as noise. This is
# Fig. 2 of {cite:t}`encapsulate`, redrawn with the sizes of their segmenter, eNCApsulateS.

# %%
(level,) = ENCAPSULATE.levels
figure = diagrams.one_step(level.channels, level.hidden, level.fire_rate)

# %% [markdown]
# The paper's text lets 80% of the cells fire in a step, and its figure and its firmware 50%. We
# take 50%. Its output is the last channel and ours the fourth, which changes nothing.
#
# Who fires is usually left to a random generator, and then no two programs give the same mask.
# Ours is a hash of the seed, the step and the cell, so PyTorch and the C engine draw alike.

# %%
for step in range(3):
    fires = randomness.fires(settings.seed, step, cells=60, rate=level.fire_rate)[0]
    print(f"step {step}:", "".join(np.where(fires, "#", ".")))

# %% [markdown]
# ## Watch it run
#
# What do the cells do with their time? Here is the paper's configuration, as
# [the next chapter](03_segmenter.ipynb) trains it, on a frame that it has not seen.

# %%
examples, caption = study.examples(5)
image, _, fold = examples[3]
frame = view.shrink(image)
pixels = torch.tensor(frame[None]).float()


def watch(name, every):
    """Each moment: the frame with its mask so far, the output, and three hidden channels."""
    model = study.model(name, fold).cpu()
    states = [state[0].numpy() for state, _ in stopping.evolve(model, pixels)]
    limits = np.abs(states[-1]).max((0, 1))
    moments = []
    for state in states[every - 1 :: every]:
        zoom = len(frame) // len(state)
        mask = (state[..., OUTPUT] > 0).repeat(zoom, 0).repeat(zoom, 1)
        shown = [colours.channel(state[..., c], limits[c]) for c in range(OUTPUT, OUTPUT + 4)]
        moments.append([colours.overlay(frame, mask), *shown])
    print(f"{caption}. From left: mask, output, three hidden channels.")
    return Image(panels.animation(moments), format="gif")


watch("paper", every=4)

# %% [markdown]
# News travels one cell a step at most. To know what is on the far side of the frame, a cell has
# to wait for dozens of steps, and thousands of cells work through each of them.
#
# ## A cascade is cheaper
#
# Our configuration, "capsule", is the same class with four levels. It starts on a grid so coarse
# that a few steps cross it, then doubles the grid and hands the state to the next rule.

# %%
levels = pd.DataFrame(MULTISCALE.levels).rename_axis("level")
levels.assign(
    cell_updates=(levels["size"] ** 2 * levels["steps"] * levels["fire_rate"]).astype(int)
)

# %%
watch("capsule", every=1)

# %% [markdown]
# Three more choices suit it to an 8-bit chip. Its state is clipped to [−1, 1], so int8 holds it.
# Its widths are multiples of the chip's 16 lanes. And it sees *log colour*: red against green,
# green against blue, and brightness. A wall that is twice as far from the lamp is much darker but
# has the same ratios, and on the chip the logarithm is a table.

# %%
sizes = pd.DataFrame({name: models.size(study.model(name, fold)) for name in ("paper", "capsule")})
printed = results.printed("encapsulate-table1").loc["paper", "bytes"]
chapter.glue("nca_saving", sizes.loc["macs", "paper"] / sizes.loc["macs", "capsule"], ".0f")
chapter.glue("nca_printed_bytes", printed, ",")
chapter.glue("nca_paper_bytes", 4 * sizes.loc["weights", "paper"], ",")
chapter.glue("nca_channels_that_fit", (printed / 4 - level.hidden) / (18 + 4 * level.hidden), "g")
sizes.rename({"macs": "multiply-adds a frame"}).map("{:,}".format)

# %% [markdown]
# The cascade has more weights, and does {glue:text}`nca_saving` times less arithmetic. At one byte
# a weight it stays under the {glue:text}`nca_printed_bytes` bytes that the paper gives for
# eNCApsulateS. That figure is in float32, and fits an automaton of
# {glue:text}`nca_channels_that_fit` channels, which is their depth model; the segmenter as
# described comes to {glue:text}`nca_paper_bytes` bytes.
