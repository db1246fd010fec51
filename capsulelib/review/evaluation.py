"""How events compare with Kvasir-Capsule's labels: `python -m capsulelib.review.evaluation`."""

import argparse
import io
from pathlib import Path

import numpy as np
import pandas as pd
from tqdm import tqdm

from capsulelib.data import kvasir
from capsulelib.data.files import ASSETS
from capsulelib.data.images import read_image
from capsulelib.data.paths import data_dir
from capsulelib.experiment.results import Result
from capsulelib.review import events, gallery, table
from capsulelib.review.analysis import Review
from capsulelib.tasks.anomaly.sets import KVASIR_HELD

STORED = ASSETS / "review"
BATCH = 64


def videos(data: Path, part: str) -> dict[str, pd.DataFrame]:
    """Each video's labelled frames, in order: `frame`, `image`, `number`, `label` and `set`.

    "validation" is KVASIR_HELD. "test" is the videos that only split_1 has, and all that have a
    folder in `data`/recordings, which then replaces their frames.
    """
    root = data / "kvasir-capsule"
    frames = kvasir.read(root).assign(set="labelled images")
    if part == "validation":
        return {video: frames[frames["video"] == video] for video in KVASIR_HELD}
    trained = kvasir.split_0_videos(root)
    unseen = frames[(frames["split"] == 1) & ~frames["video"].isin(trained)]["video"].unique()
    found = {video: frames[frames["video"] == video] for video in unseen}
    for folder in sorted((data / "recordings").glob("*/")):
        found[folder.name] = kvasir.read(root, folder).assign(set="recordings")
    return found


def analyse(frames: pd.DataFrame, review: Review) -> pd.DataFrame:
    """The frames.csv of one video's `frames`."""
    paths, cells = frames["image"].tolist(), []
    for start in range(0, len(paths), BATCH):
        cells += review.cells([read_image(path) for path in paths[start : start + BATCH]])
    rows = pd.DataFrame(cells, columns=review.COLUMNS).assign(frame=frames["frame"].to_numpy())
    return table.read(io.StringIO(rows.to_csv(index=False)))


def per_frame(
    frames: pd.DataFrame, rows: pd.DataFrame, rule: events.Rule = events.RULE
) -> pd.DataFrame:
    """Each frame's `lesion` and candidate `event`, from 1 or 0 for none, and its `finding`."""
    frames = frames.reset_index(drop=True)
    found = events.candidates(rows, rule)
    event = gallery.membership(found, len(rows))
    return frames[["set", "frame", "label"]].assign(
        source=frames["video"],
        lesion=kvasir.lesions(frames),
        event=event,
        finding=np.array(["", *found["finding"]])[event],
        key=frames.index.isin(found["key"]),
        margin=np.array([np.nan, *events.logit(found["score"])])[event],
        **rows[["anomaly_score", "anomaly", "usable", "p_blood", "bleeding_fraction"]],
    )


def run(data: Path, part: str, review: Review | None = None) -> Result:
    review = review or Review(segment_all=True)  # so that the result shows what skipping loses
    parts = tqdm(videos(data, part).values(), "Videos", disable=None)
    scored = pd.concat([per_frame(frames, analyse(frames, review)) for frames in parts])
    scored["margin"] -= events.logit(review.detector.threshold)
    record = {
        "command": f"python -m capsulelib.review.evaluation {part}",
        "data": "kvasir-capsule",
        "weights": review.identity(),
        "threshold": review.detector.threshold,
        "rule": vars(events.RULE),
    }
    return Result(scored.reset_index(drop=True), record)


def summary(scored: pd.DataFrame, margin: float = events.RULE.margin) -> dict[str, float]:
    """A lesion is found if an event holds a frame of it. An event with no such frame is false.

    A video's class is shown if one of its events has a key frame with that label.
    """
    listed, lesions = scored[scored["margin"] >= margin], scored[scored["lesion"] > 0]
    true = listed.groupby(["source", "event"])["lesion"].max() > 0
    hit = listed[listed["lesion"] > 0]
    normal = int((scored["lesion"] == 0).sum())
    return {
        "lesions": lesions.groupby(["source", "lesion"]).ngroups,
        "found": hit.groupby(["source", "lesion"]).ngroups,
        "classes": lesions.groupby(["source", "label"]).ngroups,
        "shown": hit[hit["key"]].groupby(["source", "label"]).ngroups,
        "events": len(true),
        "false": int((~true).sum()),
        "normal frames": normal,
        "false per 1,000": 1000 * (~true).sum() / normal if normal else np.nan,
    }


def sampling(scored: pd.DataFrame, per_1000: float) -> float:
    """The trivial baseline: the share of lesions that evenly spaced frames meet, on average."""
    lengths = scored[scored["lesion"] > 0].groupby(["source", "lesion"]).size()
    return float((lengths * per_1000 / 1000).clip(upper=1).mean())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Score review's events, and store the result.")
    parser.add_argument("part", choices=("validation", "test"))
    parser.add_argument("--data-dir", help="default: CAPSULE_DATA, then the user's cache folder")
    parser.add_argument("--out", type=Path, default=STORED, help="default: the shipped result's")
    arguments = parser.parse_args()
    result = run(data_dir(arguments.data_dir), arguments.part)
    result.save(arguments.out / arguments.part)
    print(pd.DataFrame({name: summary(rows) for name, rows in result.table.groupby("set")}))
