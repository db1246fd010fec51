"""The joint automaton grows from the distilled one, learns all three maps, and gets thresholds."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from torch import Tensor

from capsulelib import engine
from capsulelib.engine import joint, policy
from capsulelib.experiment import automata, tuning
from capsulelib.experiment.learner import SMOKE, Schedule
from capsulelib.experiment.runner import Run
from capsulelib.models import networks
from capsulelib.models.nca.config import MULTISCALE, OUTPUT, Level
from capsulelib.models.nca.model import NCA
from capsulelib.tasks.anomaly import sending
from capsulelib.tasks.depth import losses
from capsulelib.tasks.joint import lessons
from capsulelib.tasks.transfer import automaton, frames, metrics

# The segmenter's channels, with more units, and with the steps that depth needs to cross the frame.
CONFIG = replace(
    MULTISCALE,
    levels=(
        Level(size=8, steps=8, channels=32, hidden=160, fire_rate=1.0),
        Level(size=16, steps=4, channels=32, hidden=128, fire_rate=1.0),
        Level(size=32, steps=2, channels=32, hidden=80, fire_rate=1.0),
        Level(size=64, steps=1, channels=16, hidden=48, fire_rate=1.0),
    ),
    noise_std=0.0,
)
MAPS = slice(OUTPUT, OUTPUT + len(joint.LANES))
# First with the segmenter's weight decay; then slowly and with little, to fit three maps closely.
SCHEDULES = {
    "smoke": (SMOKE, SMOKE),
    "cpu": (Schedule(6400, lessons.BATCH, 8), Schedule(2400, lessons.BATCH, 4)),
    "paper": (Schedule(100_000, lessons.BATCH, 50), Schedule(30_000, lessons.BATCH, 15)),
}
LATE_RATE, LATE_DECAY = 0.3, 0.01
MAP_WEIGHT, DEPTH_WEIGHT, COARSE_WEIGHT = 3.0, 4.0, 0.25
NORMAL_SENT, ALARMS_LOST = 0.2, 0.02  # on validation frames: by the policy, and by the early stop
FILE, DRAFT, TUNED = joint.SHIPPED.name, "draft.safetensors", "tuned.safetensors"


@torch.no_grad()
def grow(model: Any, start: Any) -> None:
    """Give `model` the rules of a narrower automaton. The new units start with no effect."""
    for index, (new, old) in enumerate(zip(model.rules, start.rules, strict=True)):
        was, now = start.config.levels[index], model.config.levels[index]
        new.banks.load_state_dict(old.banks.state_dict())
        new.hidden.weight[: was.hidden], new.hidden.bias[: was.hidden] = old.hidden.parameters()
        pace = was.steps * was.fire_rate / (now.steps * now.fire_rate)
        new.update.weight[:, : was.hidden] = pace * old.update.weight


def loss(
    states: list[Tensor], true: Tensor, masks: Tensor, anomaly: Tensor, known: Tensor
) -> Tensor:
    """`states` are each level's (frames, side, side, blood + anomaly + depth) logits."""
    real, peak = len(masks), anomaly.amax((1, 2))
    target = (peak > 0) * (1 + peak) / 2  # half the label, and half the teacher
    terms = []
    for state in states:
        cells = state[:real, ..., 1].flatten(1)
        taught = F.adaptive_avg_pool2d(anomaly, state.shape[1]).flatten(1)
        of_map = F.binary_cross_entropy_with_logits(cells, taught, pos_weight=cells.new_tensor(2))
        score = cells.topk(max(1, policy.TOP_CELLS * cells.shape[1] // CONFIG.size**2)).values
        terms.append(
            F.binary_cross_entropy_with_logits(score.mean(1), target)
            + MAP_WEIGHT * of_map
            + DEPTH_WEIGHT * losses.relative(state[..., 2] / CONFIG.gain, true)
        )
    outlined = [state[:real, ..., :2][known] for state in states]
    segmenting = automaton.loss(outlined, masks[known], anomaly[known])
    return segmenting + terms[-1] + COARSE_WEIGHT * sum(terms[:-1])


def train(run: Run, path: Path) -> None:
    if path.name == FILE:
        return _set_thresholds(run, run.weights(TUNED), path)
    _learn(run, run.weights(DRAFT) if path.name == TUNED else None, path)


def _learn(run: Run, draft: Path | None, path: Path) -> None:
    s, draw, held = run.settings, lessons.batches(run), run.data.part("validation")
    held = held[:: 1 + len(held) // 1000]
    checked, schedule = frames.pixels(held, CONFIG.size), SCHEDULES[s.budget][bool(draft)]

    def validate(model: Any) -> float:
        return metrics.mean_auroc(held, policy.scores(_rounded(model), checked))

    torch.manual_seed(s.seed)
    decay, facts = LATE_DECAY if draft else automaton.DECAY, asdict(schedule)
    learner = automata.cascade(CONFIG, loss, schedule, s.device, decay, channels=MAPS)
    if draft:
        tuning.load_into(learner.model, draft)
        learner = learner.slowed(LATE_RATE)
        facts["draft_batches"] = SCHEDULES[s.budget][0].batches
    elif run.study.start:
        learner = run.tuned(learner, FILE)
    else:
        grow(learner.model, networks.load(run.study.teacher.weights(automaton.FILE), NCA)[0])
    curve = learner.fit(draw, validate, schedule, path, s.seed + bool(draft))
    run.save(learner.model, path, facts | {"validation": curve})


@torch.no_grad()
def _set_thresholds(run: Run, trained: Path, path: Path) -> None:
    """Move both alarms to a logit of 0, and find how low a coarse level must be to end a run."""
    (model, record), held = networks.load(trained, NCA), run.data.part("validation")
    pixels, rule = frames.pixels(held, CONFIG.size), model.rules[-1]
    # A rule has no output bias, so its least used unit becomes one.
    unit = (rule.update.weight[MAPS].norm(dim=0) * rule.hidden.weight.norm(dim=1)).argmin()
    rule.hidden.weight[unit], rule.hidden.bias[unit], rule.update.weight[:, unit] = 0, 1, 0

    rounded = _rounded(model)
    blood = engine.alarm_logits(engine.run(rounded, pixels).logits)
    scored = numbered(held).assign(triage=policy.scores(rounded, pixels))
    videos = scored[scored["set"] == "kvasir-capsule"]  # context needs frames in order
    alarm = sending.threshold(sending.in_order(videos if len(videos) else scored), NORMAL_SENT)
    shifts = [
        metrics.threshold(held, blood),
        alarm * rounded.logit_scale / engine.blob.ONE / policy.TOP_CELLS,
    ]
    rule.update.weight[OUTPUT : OUTPUT + 2, unit] = -torch.tensor(shifts) / CONFIG.gain

    alarms = pixels[(blood > shifts[0]) | (scored["triage"] >= alarm)]
    lowest = [
        torch.stack(
            [state[..., :2].amax((1, 2, 3)) for state in model.answers(chunk.float(), 0, MAPS)[:-1]]
        ).amin(0)
        for chunk in torch.from_numpy(alarms if len(alarms) else pixels).split(8)
    ]
    below = min(float(np.quantile(torch.cat(lowest), ALARMS_LOST)), 0)
    run.save(
        model, path, record | {"logit_thresholds": shifts, "threshold": 0, "healthy_below": below}
    )


def numbered(rows: pd.DataFrame) -> pd.DataFrame:
    """With each frame's `number` in its video. Stills get numbers too far apart for context."""
    numbers = rows["frame"].str.extract(r"[0-9a-f]{16}_(\d+)")[0].astype(float)
    apart = (sending.GAP + 1) * rows.groupby("source").cumcount()
    return rows.assign(number=numbers.fillna(apart).astype(int))


def _rounded(model: Any) -> engine.Model:
    """On the int8 engine, with no early stop."""
    return engine.quantise(model.weights(healthy_below=-2 * CONFIG.gain))
