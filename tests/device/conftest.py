import numpy as np
import pytest
from serial.tools import list_ports

from capsulelib import engine
from capsulelib.device import toolchain
from capsulelib.device.generate import generate
from capsulelib.device.virtual import build_virtual
from capsulelib.models.nca.config import Config, Level
from capsulelib.models.nca.weights import Weights, shapes


@pytest.fixture(autouse=True)
def no_real_ports(monkeypatch):
    """A board on the developer's desk is never found."""
    monkeypatch.setattr(list_ports, "comports", list)


@pytest.fixture(autouse=True)
def no_real_idf(monkeypatch):
    for name in ("IDF_PATH", "IDF_PYTHON_ENV_PATH"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="session")
def xtensa():
    if absent := toolchain.missing():
        pytest.skip(f"{', '.join(absent)} not found")


@pytest.fixture(scope="session")
def random_model():
    def make(*levels, seed=0):
        config, rng = Config(levels, bounded=True, noise_mean=0), np.random.default_rng(seed)
        tensors = {k: rng.normal(0, 0.15, v).astype(np.float32) for k, v in shapes(config).items()}
        size = config.size
        frames = rng.integers(256, size=(1, size, size, 3), dtype=np.uint8)
        return engine.quantise(Weights(config, tensors), frames)

    return make


@pytest.fixture(scope="session")
def models(random_model):
    """Two small models that take 16 × 16 frames."""
    return [
        ("cascade", random_model(Level(8, 2, 20, 16), Level(16, 1, 8, 16))),
        ("flat", random_model(Level(16, 3, 8, 32), seed=1)),
    ]


@pytest.fixture(scope="session")
def project(models, tmp_path_factory):
    return generate(tmp_path_factory.mktemp("my project; $x, é"), models)


@pytest.fixture(scope="session")
def program(xtensa, project):
    return build_virtual(project)


@pytest.fixture
def frame():
    return np.random.default_rng(0).integers(256, size=(16, 16, 3), dtype=np.uint8)
