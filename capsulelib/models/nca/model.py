"""The automaton. States are (frames, rows, columns, channels); frames are RGB from 0 to 255."""

from copy import deepcopy
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import ArrayLike
from torch import Tensor, nn

from capsulelib.errors import CapsuleError
from capsulelib.models.nca import probe, randomness
from capsulelib.models.nca.config import IMAGE, LOG_BIAS, LOG_MIX, LOG_OFFSET, OUTPUT, Config, Level
from capsulelib.models.nca.weights import Weights, load
from capsulelib.models.networks import Network
from capsulelib.models.records import Record


def encode(frames: Tensor, colour: str) -> Tensor:
    """The three channels that a network sees of each pixel."""
    if colour == "rgb":
        return frames / 255
    with torch.autocast(frames.device.type, enabled=False):  # small differences of large logs
        logs = torch.log(frames.float() + LOG_OFFSET)
        return (logs @ logs.new_tensor(LOG_MIX) + logs.new_tensor(LOG_BIAS)).clamp(-1, 1)


class Rule(nn.Module):
    """What every cell of a level does in one step: perceive, think, add."""

    def __init__(self, level: Level, padding: str) -> None:
        super().__init__()
        c = level.channels
        self.banks = nn.ModuleList(
            nn.Conv2d(c, c, 3, padding=1, padding_mode=padding, groups=c, bias=False)  # type: ignore[arg-type]
            for _ in range(2)
        )
        self.hidden = nn.Linear(3 * c, level.hidden)
        self.update = nn.Linear(level.hidden, c, bias=False)
        nn.init.zeros_(self.update.weight)  # an untrained rule changes nothing
        self.dropout = 0.0  # the share of the MLP's units that sit out each step of training

    def forward(self, state: Tensor, fire: Tensor) -> Tensor:
        """`fire` is (frames, rows, columns), true where a cell updates."""
        planes = state.permute(0, 3, 1, 2)
        around = [bank(planes).permute(0, 2, 3, 1) for bank in self.banks]
        seen = torch.cat([state.to(around[0].dtype), *around], -1).flatten(0, 2)
        free = torch.arange(state.shape[-1], device=state.device)[:, None] >= IMAGE
        awake = F.dropout(torch.ones_like(self.hidden.bias), self.dropout, self.training)
        weight = self.update.weight * free * awake
        if fire.all():
            return state + F.linear(self.hidden(seen).relu_(), weight).view_as(state)
        cells = fire.flatten().nonzero()[:, 0]
        change = F.linear(self.hidden(seen.index_select(0, cells)).relu_(), weight)
        spread = change.new_zeros(len(seen), state.shape[-1]).index_copy_(0, cells, change)
        return state + spread.view_as(state)


class NCA(Network):
    """A cascade of rules. With one level it is the paper's automaton."""

    CHUNK = 8

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config, self.side = config, config.size
        rules = [Rule(level, config.padding) for level in config.levels]
        self.rules = nn.ModuleList(rules[:1] * len(rules) if config.shared else rules)

    def enter(self, level: int, frames: Tensor, state: Tensor | None, seeds: ArrayLike) -> Tensor:
        """A level's first state: the frame at its scale, then noise or the coarser state."""
        config, channels = self.config, self.config.levels[level].channels
        image = encode(frames, config.colour).permute(0, 3, 1, 2)
        image = F.avg_pool2d(image, config.size // config.levels[level].size).permute(0, 2, 3, 1)
        n, rows, columns, _ = image.shape
        if state is None:
            noise = image.new_tensor(randomness.noise(seeds, channels, rows * columns))
            state = config.noise_mean + config.noise_std * noise.view(-1, rows, columns, channels)
            state = state.expand(n, -1, -1, -1)
            if config.bounded and torch.is_autocast_enabled(state.device.type):
                state = state.bfloat16()  # as coarse as the chip's int8, and twice as fast
        else:
            planes = state[..., :channels].permute(0, 3, 1, 2)
            state = F.interpolate(planes, size=(rows, columns)).permute(0, 2, 3, 1)
        return torch.cat([image.to(state.dtype), state[..., IMAGE:]], -1)

    def step(self, level: int, state: Tensor, step: int, seeds: ArrayLike) -> Tensor:
        """One step. `seeds` is one integer for all frames, or one for each."""
        n, rows, columns, _ = state.shape
        drawn = randomness.fires(seeds, step, rows * columns, self.config.levels[level].fire_rate)
        fire = torch.from_numpy(drawn).to(state.device).view(-1, rows, columns).expand(n, -1, -1)
        state = self.rules[level](state, fire)
        return F.hardtanh(state) if self.config.bounded else state

    def read(self, state: Tensor, channels: int | slice = OUTPUT) -> Tensor:
        """(frames, rows, columns) logits."""
        return self.config.gain * state[..., channels].float()

    def answers(
        self, frames: Tensor, seeds: ArrayLike = 0, channels: int | slice = OUTPUT
    ) -> list[Tensor]:
        """The logits at the end of each level."""
        state, answers, step = None, [], 0
        for index, level in enumerate(self.config.levels):
            state = self.enter(index, frames, state, seeds)
            for _ in range(level.steps):
                state = self.step(index, state, step, seeds)
                step += 1
            answers.append(self.read(state, channels))
        return answers

    def forward(self, frames: Tensor, seeds: ArrayLike = 0) -> Tensor:
        return self.answers(frames, seeds)[-1]

    def macs(self) -> int:
        return self.config.macs

    @torch.no_grad()
    def shift_logits(self, by: ArrayLike) -> None:
        """`by` may have a number for each of several maps."""
        # A rule has no output bias, so its least used unit becomes one.
        level, rule = self.config.levels[-1], cast(Rule, self.rules[-1])
        maps = rule.update.weight[OUTPUT : OUTPUT + np.size(by)]
        unit = (maps.norm(dim=0) * rule.hidden.weight.norm(dim=1)).argmin()
        rule.hidden.weight[unit], rule.hidden.bias[unit], rule.update.weight[:, unit] = 0, 1, 0
        maps[:, unit] = maps.new_tensor(by) / (self.config.gain * level.steps * level.fire_rate)

    def weights(self, **record: Any) -> Weights:
        tensors = {k: v.cpu().numpy().copy() for k, v in self.state_dict().items()}
        answers = probe.answers(self.side, deepcopy(self).eval().predict)
        return Weights(self.config, tensors, record, answers)

    @classmethod
    def from_weights(cls, weights: Weights) -> "NCA":
        model = cls(weights.config)
        model.load_state_dict({k: torch.from_numpy(v) for k, v in weights.tensors.items()})
        return model.eval()

    def save(self, path: Path, record: Record, half: bool = False) -> None:
        self.weights(**record).save(path)

    @classmethod
    def load(cls, path: str | Path) -> tuple["NCA", Record]:
        """A file holds no code, so one that a changed `Rule` wrote would run as another model."""
        stored = load(path)
        model = cls.from_weights(stored)
        if stored.probe is not None:
            error = np.abs(probe.answers(model.side, model.predict) - stored.probe).mean()
            if error > 0.01 * (1 + np.abs(stored.probe).mean()):
                raise CapsuleError(f"{path} was trained with another rule than its Config's.")
        return model, stored.record
