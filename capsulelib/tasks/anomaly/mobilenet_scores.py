"""The MobileNet on the test frames. A `score` over 0 is an alarm."""

import numpy as np
import pandas as pd
from tqdm import tqdm

from capsulelib.data import combined
from capsulelib.data.classes import CLASSES
from capsulelib.models import findings
from capsulelib.models.detectors import MobileNet
from capsulelib.models.findings import ANOMALY, LESIONS


def table(model: MobileNet, data: combined.Dataset, device: str) -> pd.DataFrame:
    """Each frame's score and classes' logits, and whether its box's centre is in a true box."""
    parts = []
    for _, rows in tqdm(data.part("test").groupby("source"), "Scoring", delay=5, leave=False):
        logits, maps = model.predict(combined.pixels(rows, model.side), device)
        found = rows[combined.DESCRIPTION].assign(score=logits[:, ANOMALY].round(3))
        found[list(CLASSES)] = logits[:, LESIONS].round(2)
        true = (
            rows.reset_index(drop=True).reset_index().merge(data.boxes[["frame", *combined.SIDES]])
        )
        drawn = np.reshape([findings.box(logits[i], maps[i]) for i in true["index"]], (-1, 2, 2))
        centres = {"in_box": drawn.mean(1).T, "middle_in_box": np.full(2, 0.5)}
        for name, (x, y) in centres.items():
            inside = (true["left"] <= x) & (x <= true["right"])
            inside &= (true["top"] <= y) & (y <= true["bottom"])
            found[name] = found["frame"].map(inside.groupby(true["frame"]).any().astype(float))
        parts.append(found)
    return pd.concat(parts, ignore_index=True)
