"""Draw the picture of the front page and the README: `make picture`."""

import sys
from pathlib import Path

from capsulelib.book import chapter
from capsulelib.data import phantom
from capsulelib.figures import colours, panels
from capsulelib.tasks.bleeding.segment import Segmenter
from capsulelib.tasks.depth.estimate import DepthEstimator

chapter.start()
frame = phantom.render(1, size=256, category="blood").image
mask, _, _ = Segmenter("joint")(frame)
columns = {
    "frame": [frame],
    "blood, in cyan": [colours.overlay(frame, mask)],
    "depth: bright is near": [colours.nearness(DepthEstimator("joint")(frame))],
}
figure = panels.grid(columns, "A synthetic frame, and the answers of the automaton joint.")
path = sys.argv[1] if sys.argv[1:] else Path(__file__).parents[1] / "picture.jpg"
figure.savefig(path, dpi=180, bbox_inches="tight", pil_kwargs={"quality": 90})
