"""The protocol: five models, scored on sources that they saw and on sources that they did not."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from tqdm import tqdm

from capsulelib.data import datasets, view
from capsulelib.data.images import read_image
from capsulelib.tasks.bleeding.batches import SIZE
from capsulelib.tasks.bleeding.metrics import compare

Predictor = Callable[[np.ndarray], np.ndarray]  # uint8 (n, side, side, 3) → logits (n, side, side)
CHUNK = 32


def score(
    predictors: Sequence[Predictor], rows: pd.DataFrame, side: int = SIZE, apart: bool = False
) -> pd.DataFrame:
    """One row a frame and view, scored at the frame's own size.

    "unseen" is model k alone on fold k, without the sources that it trained on. "seen" is the
    models' mean probability on the test rows. `predictors[k]` is model k, and `apart` says that
    they trained on other data than `rows`.
    """
    scores, scored = [], rows[rows["fold"] >= 0]
    chunks = scored.groupby(["fold", scored.groupby("fold").cumcount() // CHUNK])
    for (fold, _), chunk in tqdm(chunks, "Scoring", leave=False):
        trained = rows["source"][(rows["fold"] != fold) & ~rows["test"] & (not apart)]
        unseen = ~chunk["source"].isin(trained)
        seen = chunk["test"] & ~(unseen & ("part" in rows))
        images = list(map(read_image, chunk["image"]))
        truths = list(map(datasets.truth, chunk.itertuples()))
        frames = np.stack([view.shrink(image, side) for image in images])
        alone, test = predictors[fold](frames), np.flatnonzero(seen).tolist()
        answers = [("unseen", i, alone[i]) for i in np.flatnonzero(unseen).tolist()]
        if len(test):
            others = [other(frames[test]) for k, other in enumerate(predictors) if k != fold]
            mean = expit([alone[test], *others]).mean(0).clip(1e-6, 1 - 1e-6)
            answers += [("seen", i, logits) for i, logits in zip(test, logit(mean), strict=True)]
        for name, i, logits in answers:
            row = chunk.iloc[i]
            keys = {"view": name, "frame": row["frame"], "source": row["source"], "fold": fold}
            scores.append(keys | compare(view.enlarge(logits, images[i]) > 0, *truths[i]))
    return pd.DataFrame(scores).sort_values("view", kind="stable", ignore_index=True)
