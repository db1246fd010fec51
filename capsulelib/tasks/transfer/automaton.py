"""The automaton for the chip. It learns blood from masks, most of which the teacher draws.

Its first hidden channel learns the teacher's anomaly map, so that one state holds both answers.
"""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from torch import Tensor

from capsulelib import engine
from capsulelib.experiment import augment, automata
from capsulelib.experiment.cameras import another_camera
from capsulelib.experiment.learner import SMOKE, Schedule
from capsulelib.experiment.runner import Run
from capsulelib.models import findings
from capsulelib.models.findings import ANOMALY, BLOOD
from capsulelib.models.losses import tversky_bce
from capsulelib.models.nca.config import MULTISCALE, OUTPUT
from capsulelib.models.nca.model import shift_logits
from capsulelib.tasks.transfer import frames, metrics, teacher

FILE = "distilled.safetensors"
EPOCHS, BATCH = {"cpu": 6, "paper": 200}, 16
SIZE, KEPT = MULTISCALE.size, 96
MIX = {"blood": 5, "masked": 1, "normal": 5, "other": 3, "stained": 2}  # of 16 frames
STRENGTH, DECAY, DROPOUT = 0.8, 0.1, 0.1
FRAME_WEIGHT, ANOMALY_WEIGHT, COARSE_WEIGHT, SMOOTH_WEIGHT = 1.0, 0.5, 0.3, 0.03


def drawn_masks(maps: Tensor, rgb: Tensor) -> Tensor:
    """Model-labelled masks (n, side, side) of frames that are known to bleed.

    The teacher's map finds the blood, but is coarse. The edge lies where the frame's redness is
    half way between that of the blood and that of the wall.
    """
    logits = F.interpolate(maps[:, None], rgb.shape[-1], mode="bicubic")[:, 0]
    logits = logits - (logits.amax((1, 2), keepdim=True) - 3).clamp(max=0)
    smooth, lit = F.avg_pool2d(rgb, 3, 1, 1), rgb[:, 0] > 0.065
    redness = (smooth[:, 0] + 0.02).log() - 1.25 * (smooth[:, 1] + 0.02).log()  # clots are dark
    blood, wall = (
        (redness * weight).sum((1, 2), keepdim=True) / (weight.sum((1, 2), keepdim=True) + 1e-3)
        for weight in ((logits - 2).sigmoid() ** 2 * lit, (-logits).sigmoid() * lit)
    )
    edge = (redness - (blood + wall) / 2) / (blood - wall).clamp(min=0.15)
    return ((logits.clamp(max=3) + 8 * edge.clamp(-1, 0.4) > 0) & lit).float()


def lessons(run: Run, rows: pd.DataFrame) -> Tensor:
    """uint8 (frames, RGB + blood + anomaly, KEPT, KEPT)."""
    rgb = torch.from_numpy(frames.pixels(rows, KEPT) * findings.octagon(KEPT)).permute(0, 3, 1, 2)
    maps, targets = (
        teacher.taught_maps(run, frames.features(run, rows)),
        frames.targets(rows),
    )
    masks = frames.outlines(rows, run.data.boxes[:0], KEPT)
    drawn = torch.tensor(((rows["blood"] == 1) & (rows["mask"] == "")).to_numpy())
    masks[drawn] = drawn_masks(maps[drawn, BLOOD], rgb[drawn] / 255)
    anomaly = F.interpolate(maps[:, [ANOMALY]].sigmoid(), KEPT, mode="bilinear")
    anomaly = anomaly * targets[:, [ANOMALY], None, None]
    return torch.cat([rgb, (255 * masks[:, None]).byte(), (255 * anomaly).byte()], 1)


def pools(rows: pd.DataFrame) -> dict[str, Tensor]:
    """Each row's chance for each kind in MIX. Angiectasias have none: some call them blood."""
    blood, masked, normal = rows["blood"] == 1, rows["mask"] != "", ~rows["anomaly"]
    other = ~blood & ~normal & (rows["angiectasia"] != 1)
    kinds = {
        "blood": blood & ~masked,
        "masked": masked,
        "normal": normal,
        "other": other,
        "stained": normal,
    }
    chances = frames.chances(rows)
    return {
        kind: chances * torch.tensor(where.to_numpy())
        for kind, where in kinds.items()
        if where.any()
    }


def loss(states: list[Tensor], masks: Tensor, anomaly: Tensor) -> Tensor:
    """`states` are each level's (frames, side, side, blood + anomaly) logits."""
    terms = []
    for state in states:
        blood, other = state.unbind(-1)
        mask, taught = (F.adaptive_avg_pool2d(x, state.shape[1]) for x in (masks, anomaly))
        terms.append(
            tversky_bce(blood, mask, miss=0.6, alarm=1.0)
            + ANOMALY_WEIGHT * F.binary_cross_entropy_with_logits(other, taught)
        )
    # An alarm is a mask over 1% of the frame, so the frame's label goes on its highest logits.
    highest = blood.flatten(1).topk(blood[0].numel() // 50).values.mean(1)
    share = masks.mean((1, 2))
    each = F.binary_cross_entropy_with_logits(highest, (share > 0).float(), reduction="none")
    of_frames = (each * ((share == 0) | (share > 0.005))).mean()
    speckle = sum(blood.diff(dim=axis).square().mean() for axis in (1, 2))
    return (
        terms[-1]
        + COARSE_WEIGHT * sum(terms[:-1])
        + FRAME_WEIGHT * of_frames
        + SMOOTH_WEIGHT * speckle
    )


def train(run: Run, path: Path) -> None:
    s, rows, held = run.settings, run.data.part("training"), run.data.part("validation")
    held = held[(held["blood"] == 1) | ~held["anomaly"]]
    taught, chances, checked = lessons(run, rows), pools(rows), frames.pixels(held, SIZE)
    mix = [kind for kind in chances for _ in range(MIX[kind])]
    count = EPOCHS.get(s.budget, 0) * len(rows) // BATCH
    schedule = Schedule(max(count, 100), BATCH, 4) if count else SMOKE

    def draw(n: int) -> list[Tensor]:
        kinds = [mix[i % len(mix)] for i in torch.randperm(max(n, len(mix)))[:n]]
        chosen = torch.cat([torch.multinomial(chances[kind], 1) for kind in kinds])
        batch = augment.move(taught[chosen] / 255, SIZE, least_view=0.7)
        if stained := [i for i, kind in enumerate(kinds) if kind == "stained"]:
            batch[stained, :4] = augment.stain(batch[stained, :4])
        rgb = another_camera(batch[:, :3], STRENGTH)
        masks = batch[:, 3] * (batch[:, 0] > 0.04)
        return [(255 * rgb).permute(0, 2, 3, 1).contiguous(), masks, batch[:, 4].maximum(masks)]

    def scores(model: Any) -> np.ndarray:
        return engine.alarm_logits(engine.run(engine.quantise(model.weights()), checked).logits)

    torch.manual_seed(s.seed)
    channels = slice(OUTPUT, OUTPUT + 2)
    learner = automata.cascade(MULTISCALE, loss, schedule, s.device, DECAY, DROPOUT, channels)
    learner = replace(run.tuned(learner, FILE), average=1 - 1 / max(2, schedule.batches // 20))
    curve = learner.fit(draw, lambda m: metrics.mean_auroc(held, scores(m)), schedule, path, s.seed)
    threshold = metrics.threshold(held, scores(learner.model))
    shift_logits(learner.model, -threshold)
    run.save(
        learner.model, path, asdict(schedule) | {"validation": curve, "logit_threshold": threshold}
    )
