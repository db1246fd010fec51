"""The protocol: five models, scored on sources that they saw and on sources that they did not."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from tqdm import tqdm

from capsulelib.data import view
from capsulelib.tasks.bleeding.batches import SIZE
from capsulelib.tasks.bleeding.metrics import compare
from capsulelib.tasks.bleeding.sets import read_pair

Predictor = Callable[[np.ndarray], np.ndarray]  # uint8 (n, side, side, 3) → logits (n, side, side)
CHUNK = 32


def score(predictors: Sequence[Predictor], rows: pd.DataFrame, side: int = SIZE) -> pd.DataFrame:
    """One row a frame and view, scored at the frame's own size.

    "unseen" is model k alone on all of fold k. "seen" is the models' mean probability on the
    test rows. `predictors[k]` is model k.
    """
    scores = []
    chunks = rows.groupby(["fold", rows.groupby("fold").cumcount() // CHUNK])
    for (fold, _), chunk in tqdm(chunks, "Scoring", leave=False):
        pairs = [read_pair(row) for row in chunk.itertuples()]
        frames = np.stack([view.shrink(image, side) for image, _ in pairs])
        alone, test = predictors[fold](frames), np.flatnonzero(chunk["test"]).tolist()
        answers = [("unseen", i, logits) for i, logits in enumerate(alone)]
        if len(test):
            others = [other(frames[test]) for k, other in enumerate(predictors) if k != fold]
            mean = expit([alone[test], *others]).mean(0).clip(1e-6, 1 - 1e-6)
            answers += [("seen", i, logits) for i, logits in zip(test, logit(mean), strict=True)]
        for name, i, logits in answers:
            (image, truth), row = pairs[i], chunk.iloc[i]
            keys = {"view": name, "frame": row["frame"], "source": row["source"], "fold": fold}
            scores.append(keys | compare(view.enlarge(logits, image) > 0, truth))
    return pd.DataFrame(scores).sort_values("view", kind="stable", ignore_index=True)
