import numpy as np
import pandas as pd
import pytest

from capsulelib.data import phantom

CLASSES = ["blood", "angiectasia", "erosion", "ulcer", "polyp", "lymphangiectasia"]


@pytest.fixture(scope="session")
def scenes():
    return {kind: phantom.render(3, 0, 96, kind).image for kind in ("healthy", "blood")}


@pytest.fixture(scope="session")
def recording(scenes, write_video, tmp_path_factory):
    """Twelve seconds, with blood in frames 20 to 24."""
    frames = [scenes["blood" if 20 <= i < 25 else "healthy"] for i in range(60)]
    return write_video(tmp_path_factory.mktemp("recording") / "capsule.avi", frames)


@pytest.fixture(scope="session")
def rows_of():
    """A video's frames.csv, from a detector that marks each (first, last, class, score)."""

    def make(count, *marks):
        rows = pd.DataFrame({"frame": [f"{i:06d}.png" for i in range(count)]}).assign(
            seconds=np.arange(count) / 5, anomaly_score=0.1, anomaly=0, bleeding_fraction=0.0
        )
        rows = rows.assign(error="", finding="", **{f"p_{name}": 0.01 for name in CLASSES})
        rows = rows.assign(left=24, top=48, right=48, bottom=96, usable=1)
        rows["colour_layout"] = np.resize(["h" * 48, "hi" * 24], count)  # one scene, and no stall
        for first, last, name, score in marks:
            rows.loc[first:last, [f"p_{other}" for other in CLASSES]] = 0.01
            columns = ["anomaly_score", "anomaly", "finding", f"p_{name}"]
            rows.loc[first:last, columns] = score, 1, name, score
        return rows

    return make
