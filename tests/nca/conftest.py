import pytest
import torch

from capsulelib.models.nca.config import Config, Level
from capsulelib.models.nca.model import NCA

CONFIGS = {
    "flat": Config((Level(8, 30, 6, 8),)),
    "cascade": Config(
        (Level(4, 3, 8, 8, 0.75), Level(8, 2, 6, 8, 1.0)), "log", "zeros", True, 0.0, 0.1, 8.0
    ),
}


@pytest.fixture
def make():
    """A small automaton whose rules do something."""

    def make(name):
        torch.manual_seed(0)
        model = NCA(CONFIGS[name])
        for rule in model.rules:
            torch.nn.init.normal_(rule.update.weight, std=0.15)
        return model.requires_grad_(False)

    return make


@pytest.fixture
def frames():
    generator = torch.Generator().manual_seed(1)
    return torch.rand(6, 8, 8, 3, generator=generator) * torch.linspace(10, 255, 6).view(6, 1, 1, 1)
