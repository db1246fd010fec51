# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Where is the capsule?
#
# A doctor who finds a lesion must find it again. {cite:t}`encapsulate` estimate
# [depth](08_depth.ipynb) as a step towards that, and leave the next step, {term}`visual odometry`,
# to future work. Here we take it. Can we follow the camera from frame to frame, and does the
# automaton's depth help?
#
# ```bash
# .venv/bin/capsule track recording.mp4 --out result/ --ply
# ```
#
# Nothing is trained here, so `mode=evaluate` and `mode=train` both measure again.

# %% tags=["parameters", "remove-cell"]
mode = "stored"  # stored, evaluate or train
data_dir = ""  # empty: CAPSULE_DATA, then your cache folder
budget = "cpu"  # smoke, cpu or paper
device = "cpu"
seed = 0
out_dir = ""  # empty: runs/ in the working directory
dataset = "auto"  # phantom, or your folder of consecutive frames; it needs no labels

# %% tags=["hide-cell"]
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from capsulelib.book import chapter
from capsulelib.data import change, paths, phantom, simcol3d
from capsulelib.data.images import read_image
from capsulelib.engine import policy
from capsulelib.figures import clouds, motion
from capsulelib.tasks.motion import fusion, matching, metrics, poses, tracker, views
from capsulelib.tasks.motion.study import Study

settings = chapter.start(mode, data_dir, budget, device, seed, out_dir)
study, finding = Study(settings, dataset), chapter.findings(settings)

# %% tags=["remove-input"]
if settings.mode == "stored":
    chapter.announce(study)
else:
    print(f"This run measures on {study.data('recordings').name}, and draws no conclusions.")

# %% [markdown]
# ## What moved where?
#
# The lamp travels with the camera, so the brightest patch does not stay on the wall. We keep only
# the fine texture. A capsule also rolls freely between two frames, and {term}`optical flow` follows
# only small motion. So we first try every turn on a thumbnail, and refine the best by dense flow
# {cite:p}`dis`. Then we follow a grid of points there and back.

# %% tags=["remove-input"]
chapter.source(matching.flow)

# %%
flight = [phantom.render(19_005, position, 128, "healthy") for position in range(0, 20, 2)]
seen = views.of([frame.image for frame in flight])
matches = matching.flow(seen[0], seen[1])

# %% tags=["remove-input"] mystnb={"image": {"alt": "Two synthetic frames, and the first one's texture with an arrow from each matched point to its place in the second."}}
chapter.show_photos(motion.flow(seen[0], seen[1], matches, "Synthetic: the phantom"))

# %% [markdown]
# ## From points to a pose
#
# A turn moves near and far points alike. A shift moves near points more, each along a line that the
# shift alone fixes: its *epipolar line*. So a wrong depth puts a point in the wrong place *on* its
# line, and we let errors in that direction count for less. The same step corrects the point's depth.

# %% tags=["remove-input"]
chapter.source(poses.fit, "for _ in range(ROUNDS)", "disparity = guess *")

# %% [markdown]
# If too few points agree with the result, **tracking is lost**, and there is no pose. One camera
# cannot tell millimetres, so lengths are shares of the distance to the wall. Two steps have a frame
# in common, and its corrected depth carries the scale from one to the next.

# %%
automaton = tracker.Automaton.load()
steps = [found.step for found in tracker.track([frame.image for frame in flight], automaton)]
true = np.stack([frame.pose for frame in flight])

# %% tags=["remove-input"] mystnb={"image": {"alt": "The true and the estimated path of a short synthetic flight, from above and from the side."}}
motion.paths(*metrics.positions(steps, true), "Synthetic: a validation scene, one scale fitted")
plt.show()

# %% [markdown]
# ## 1. Known poses
#
# *Drift* is how far from the truth a path ends, as a share of its length. It starts at the true
# pose, and only one scale is fitted. A lost pair counts as no motion. The plain baseline matches
# ORB corners {cite:p}`orb` on the same texture, and gives them to OpenCV's RANSAC, which takes the
# depth as it is.

# %% tags=["remove-input"]
flights = study.result("flights").table
ORDER = ["no motion", "straight ahead", "ORB", "flow"]


def shown(table, formats):
    table = table.rename(index={"none": ""}).reindex(ORDER, level=0)
    table = table.rename(index={"flow": "flow (ours)"}).rename_axis([None, "depth"])
    return table.style.format(formats, na_rep="–")


drift = metrics.flights(flights)
walls = {squeeze: "moving wall" if squeeze else "still wall" for squeeze in flights["squeeze"]}
chapter.glue("motion_scenes", flights["source"].nunique() // len(walls))
shown(drift.rename(columns=walls, level=0).rename_axis(columns=[None, "stride"]), "{:.1%}")

# %% [markdown]
# These are means over {glue:text}`motion_scenes` **synthetic** scenes, on which nothing was chosen.
# A stride of 1 is a frame every half millimetre, and 4 is a quarter of that frame rate. In the
# moving wall, a wave changes the tube's width by a tenth.

# %% tags=["remove-input"]
usual = metrics.flights(flights, "median").loc["flow", "automaton"][0, 1]
finding(f"""
**The automaton's depth helps here**: every drift is lower than with a constant depth, and about
that of the true one. But the means are high, because a few flights go badly wrong. On the still
wall at stride 1, the median drift of ours is {usual:.1%}. The worst flights have bubbles or a
tablet in view, which travel with the camera, and on the mean **the plain baseline beats ours at
stride 1**. We chose our constants on other scenes, where the mean drift was under half of this.
""")

# %% [markdown]
# ## 2. Real frames, known motion
#
# We turn each frame by up to 45°, or zoom it by 5 to 20%, and change the light and add noise to both
# pictures. We also pair it with a frame of another source, which must not be tracked.

# %% tags=["remove-input"]
stills = study.result("stills")
figures = metrics.stills(stills.table)
chapter.glue("motion_stills", stills.table["frame"].nunique())
chapter.glue("motion_stills_data", stills.record["data"])
titles = ["error of a turn", "turns tracked", "right sign of a zoom", "unrelated, but tracked"]
shown(figures.set_axis(titles, axis=1), dict.fromkeys(titles, "{:.1%}") | {titles[0]: "{:.2f}°"})

# %% [markdown]
# These are {glue:text}`motion_stills` frames of {glue:text}`motion_stills_data`. The error is the
# median, and a lost pair counts as wrong. **This test is easy**: a warped picture has no parallax
# and no deformation. It has no true depth either, but it moves as a flat wall does, so here the
# constant depth is the true one.
#
# ## 3. Real recordings
#
# They have no truth. But tracking a pair backwards should undo tracking it forwards, and two steps
# should add up to the one step over both. We give the median disagreement for pairs that turned by
# over 2°. "No motion" always agrees with itself, so agreement can refute a method, and not prove it.

# %% tags=["remove-input"]
recordings = study.result("recordings")
agreement = metrics.recordings(recordings.table)
chapter.glue("motion_pairs", recordings.table["frame"].nunique(), ",")
chapter.glue("motion_recordings", recordings.record["data"])
titles = ["tracked", "turn", "back", "triple", "back, shift", "triple, shift"]
formats = dict(zip(titles, ["{:.0%}", *["{:.1f}°"] * 3, *["{:.3f}"] * 2], strict=True))
shown(agreement.set_axis(titles, axis=1), formats)

# %% [markdown]
# These are {glue:text}`motion_pairs` pairs of consecutive frames of {glue:text}`motion_recordings`;
# one in ten is also tracked backwards and in a triple. Shifts are shares of the distance to the
# wall. Each method is judged on the pairs that it tracked.

# %% tags=["remove-input"]
finding("""
Flow tracks more pairs than ORB, and agrees better with itself. **On real frames we cannot show
that the automaton's depth helps.** It improves the shifts over a triple, leaves the turns as they
are, and loses more pairs than a constant depth does. With a quarter of the pairs lost, a recording
falls into many short paths: this does not locate a capsule in a patient.
""")

# %% [markdown]
# ## One cloud from many frames
#
# With the poses, each frame's depth goes into one space. We use SimCol3D's {cite:p}`simcol` ten frames
# where they are present, and else our flight.

# %% tags=["remove-input"] mystnb={"image": {"alt": "The fused point cloud of ten frames, seen from the side, with true, estimated and constant depth."}}
caption, depths = "Synthetic: the phantom", [frame.depth for frame in flight]
if paths.has_files(root := settings.data_dir / "simcol3d"):
    files, caption = simcol3d.read(root).head(10), "Synthetic: SimCol3D, by Rau et al."
    seen = views.of([read_image(path) for path in files["image"]], field_of_view=92.4)
    depths = [simcol3d.read_depth(path) for path in files["depth"]]
nearness = {
    "true depth": [views.relative(1 / far, each) for far, each in zip(depths, seen, strict=True)],
    "the automaton's": views.nearness(seen, automaton),
    "constant": views.nearness(seen, None),
}
fused, pairs = {}, list(map(matching.flow, seen, seen[1:]))
for name, near in nearness.items():
    found = poses.linked(list(map(poses.fit, pairs, near, near[1:])))
    path = poses.path(found[: [*found, None].index(None)])
    fused[f"{name}: {len(path)} frames"] = [fusion.fuse(zip(seen, near, path, strict=False))]
chapter.show_photos(clouds.projections(fused, [""], caption))

# %% [markdown]
# ## The same view again
#
# A capsule often stands still. To notice that, we need no pose: the mean colours of a 4×4 grid will do.

# %% tags=["remove-input"]
chapter.source(change.repeats)

# %% tags=["remove-input"]
repeats = study.result("repeats")
skipped = metrics.repeats(repeats.table)
pd.DataFrame(
    {
        "frames saved": f"{skipped['saved']:.1%}",
        f"lesions lost, of {skipped['lesions']}": [skipped["lost"], f"{skipped['by_chance']:.1f}"],
    },
    ["skip repeats", "skip as many at random"],
).rename_axis(columns=f"{repeats.record['data']}, {skipped['frames']:,} frames")

# %% [markdown]
# A lesion is a run of frames with one label, and it is lost if all of them are skipped.
# [A review's report](../book/reference/review.md#repeats) uses this measure for its timeline and its
# *skip repeats* view. It is all in integers, so the chip computes it too, and
# [its policy](11_joint.ipynb) does not send a view again. Here a capsule stalls before a lesion:

# %%
layouts = [change.layout(flight[place].image) for place in (0, 4, 4, 4, 4, 4, 9)]
scores, rule = [0, 9, 9, 9, 9, 9, 9], policy.Policy(threshold=5)
policy.sent(scores, rule, layouts).tolist()

# %% [markdown]
# ## Exercises
#
# **1.** A capsule's lens is seldom calibrated. Track a picture that turns by 90°, and assume a field of
# view of 60° and then of 140°. Does the roll depend on it?

# %% tags=["solution", "hide-cell"]
pair = [flight[0].image, np.rot90(flight[0].image)]
for field_of_view in (60, 140):
    ((step, _),) = tracker.track(pair, None, field_of_view)
    assert abs(poses.degrees(step.pose)[2] - 90) < 1  # no, but pitch and yaw would

# %% [markdown]
# **2.** A view fades by one level in one cell a frame, for 48 frames. Each frame is nearly the same as
# the one before. How many are no repeats?

# %% tags=["solution", "hide-cell"]
fading = np.tri(48, dtype=int)
assert (~change.repeats(fading, np.zeros(48))).sum() == 48 // change.SAME
