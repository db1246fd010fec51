import numpy as np
import pandas as pd
import pytest
from PIL import Image

COLUMNS = (
    "index,z-line,pylorus,ampulla of vater,ileocecal valve,section,mouth,esophagus,stomach,"
    "small intestine,colon,ulcer,polyp,active bleeding,blood,erythema,erosion,angiectasia,IBD,"
    "foreign body,esophagitis,varices,hematin,celiac,cancer,lymphangioectasis,frame"
).split(",")
# A patient's frames: where each is, and its findings.
FRAMES = [
    ("stomach", ["blood"]),
    ("small intestine", []),
    ("small intestine", ["erosion", "blood"]),
    ("small intestine", ["foreign body"]),
    ("small intestine", ["polyp", "IBD"]),
    ("small intestine", []),
    ("colon", []),
]


@pytest.fixture
def galar_folder(tmp_path):
    """A miniature in Galar's layout, whose pictures are noise."""
    root, rng = tmp_path / "data" / "galar", np.random.default_rng(0)
    (root / "Labels").mkdir(parents=True)
    for patient, folder in {1: "1", 3: "003", 5: "5", 60: "060", 61: "61"}.items():
        (root / folder).mkdir()
        rows = pd.DataFrame(0, range(len(FRAMES)), COLUMNS).assign(section=[s for s, _ in FRAMES])
        rows = rows.assign(index=rows.index, frame=100 + 5 * rows.index)
        for row, (section, findings) in enumerate(FRAMES):
            rows.loc[row, [section, *findings]] = 1
            noise = rng.integers(256, size=(24, 24, 3), dtype=np.uint8)
            Image.fromarray(noise).save(root / folder / f"frame_{rows['frame'][row]:06d}.PNG")
        rows = rows.assign(bubbles=1, dirt=0) if patient == 5 else rows
        rows.to_csv(root / "Labels" / f"{patient}.csv", index=False)
    return root
