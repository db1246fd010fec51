import numpy as np
import pytest
from PIL import Image

from capsulelib.data import phantom


@pytest.fixture(scope="session")
def hospital(tmp_path_factory):
    """Six sources of four synthetic frames, with masks. Every other source bleeds."""
    return phantom.write(tmp_path_factory.mktemp("data") / "St_Mary & co", 6, 4, size=48)


@pytest.fixture(scope="session")
def classes(tmp_path_factory):
    """Class folders of noise, with five patients."""
    root, rng = tmp_path_factory.mktemp("classes"), np.random.default_rng(0)
    for name in ("normal", "polyp"):
        for i in range(15):
            (folder := root / name / f"p{i % 5}").mkdir(parents=True, exist_ok=True)
            noise = rng.integers(256, size=(16, 16, 3), dtype=np.uint8)
            Image.fromarray(noise).save(folder / f"{name[0]}{i}.png")
    return root
