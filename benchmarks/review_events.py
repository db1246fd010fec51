"""How the events of `capsule review` compare with Kvasir-Capsule's labels.

python benchmarks/review_events.py test          stores the result that chapter 12 shows
python benchmarks/review_events.py validation    compares rules, and stores nothing
"""

import argparse
import io
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from tqdm import tqdm

from capsulelib.data import combined, kvasir
from capsulelib.data.files import ASSETS
from capsulelib.data.frames import Frame, batches
from capsulelib.data.images import read_image
from capsulelib.data.paths import data_dir
from capsulelib.experiment.results import Result
from capsulelib.review import events, scenes, table
from capsulelib.review.analysis import Review

VIDEOS = {"validation": kvasir.VALIDATION, "test": combined.RESERVED}


def analyse(data: Path, video: str, review: Review) -> pd.DataFrame:
    """A video's rows of frames.csv, with their labels. Its folder in recordings/ is preferred."""
    whole = data / "recordings" / video
    frames = kvasir.read(data / "kvasir-capsule", whole if whole.is_dir() else None)
    frames = frames[frames["video"] == video].reset_index(drop=True)
    read = (Frame(path.name, read_image(path), None) for path in frames["image"])
    cells = [row for batch in batches(read) for row in review.rows(batch)]
    rows = pd.DataFrame(cells, columns=review.columns).assign(frame=frames["frame"])
    rows = scenes.locate(table.read(io.StringIO(rows.to_csv(index=False))))
    return rows.assign(source=video, label=frames["label"], lesion=kvasir.lesions(frames))


def per_frame(rows: pd.DataFrame, rule: events.Rule = events.RULE) -> pd.DataFrame:
    """Each frame's `event`, from 1 or 0 for none, and that event's `finding`."""
    found = events.find(rows, rule=rule)
    event = events.membership(found, len(rows))
    columns = ["source", "frame", "label", "lesion", "anomaly_score", "bleeding_fraction"]
    return rows[columns].assign(event=event, finding=np.array(["", *found["finding"]])[event])


def summary(scored: pd.DataFrame) -> dict[str, int]:
    """A lesion is found if an event holds a frame of it. An event with no such frame is false."""
    listed, blood = scored[scored["event"] > 0], scored["label"] == kvasir.BLOOD
    each = listed.groupby(["source", "event"]).agg({"lesion": "max", "finding": "first"})
    false = each[each["lesion"] == 0]
    return {
        "lesions": scored.query("lesion > 0").groupby(["source", "lesion"]).ngroups,
        "lesions found": listed.query("lesion > 0").groupby(["source", "lesion"]).ngroups,
        "blood frames": int(blood.sum()),
        "blood frames in an event": int((blood & (scored["event"] > 0)).sum()),
        "events": len(each),
        "false events": len(false),
        "false blood events": int((false["finding"] == "blood").sum()),
        "normal frames": int((scored["lesion"] == 0).sum()),
        "normal frames in an event": int((listed["lesion"] == 0).sum()),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description="Score review's events against the labels.")
    parser.add_argument("part", choices=VIDEOS)
    parser.add_argument("--data-dir", help="default: CAPSULE_DATA, then your cache folder")
    parser.add_argument("--out", type=Path, default=ASSETS / "review", help="for the test's result")
    parser.add_argument("--weights", help="of the detector; default: the shipped ones")
    parser.add_argument("--bleeding-weights")
    a = parser.parse_args()

    review = Review(a.weights, bleeding_weights=a.bleeding_weights)
    names = tqdm(VIDEOS[a.part], "Videos", disable=None)
    videos = [analyse(data_dir(a.data_dir), name, review) for name in names]
    scored = {
        "both models": [per_frame(rows) for rows in videos],
        "detector alone": [per_frame(rows.assign(bleeding_fraction=0.0)) for rows in videos],
        "segmenter alone": [per_frame(rows.assign(anomaly=0, finding="")) for rows in videos],
    }
    for share in (0.01, 0.02, 0.05, 0.2) if a.part == "validation" else ():
        rule = replace(events.RULE, blood=share)
        scored[f"blood {share:.0%}"] = [per_frame(rows, rule) for rows in videos]
    figures = {name: summary(pd.concat(parts)) for name, parts in scored.items()}
    print(pd.DataFrame(figures).to_string())
    if a.part == "test":
        record = {
            "command": "python benchmarks/review_events.py test",
            "data": "kvasir-capsule",
            "weights": review.identity(),
            "rule": vars(events.RULE),
            "figures": figures,
        }
        Result(pd.concat(scored["both models"], ignore_index=True), record).save(a.out / "test")


if __name__ == "__main__":
    main()
