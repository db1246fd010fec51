"""Batches in which both teachers have labelled the same frames."""

from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from capsulelib.experiment import augment
from capsulelib.experiment.cache import cached
from capsulelib.experiment.cameras import another_camera
from capsulelib.experiment.runner import Run
from capsulelib.models import networks
from capsulelib.tasks.depth import maps, scenes, teachers
from capsulelib.tasks.depth.recipes import HEAD, SCENES
from capsulelib.tasks.depth.shipped import FOLDER
from capsulelib.tasks.transfer import automaton, frames
from capsulelib.tasks.transfer.automaton import KEPT, SIZE

REAL = {"blood": 3, "masked": 1, "stained": 1, "normal": 5, "other": 3, "angiectasia": 1}
TUBES, OFF_CENTRE, WALLS = 2, 1, 1  # synthetic frames, which teach only depth
BATCH = sum(REAL.values()) + TUBES + OFF_CENTRE + WALLS


@torch.no_grad()
def disparities(patches: Tensor, rgb: Tensor) -> np.ndarray:
    """The depth teacher's maps, from the other teacher's features: both are heads on DINOv2."""
    head = networks.load(FOLDER / HEAD, teachers.DepthHead)[0]
    found: list[np.ndarray] = []
    for features, pixels in zip(patches.split(32), rgb.split(32), strict=True):
        grid = F.interpolate(features.permute(0, 3, 1, 2).float(), teachers.GRID, mode="bilinear")
        answers = F.interpolate(
            head(grid, pixels.permute(0, 2, 3, 1))[:, None], KEPT, mode="bilinear"
        )
        lit = F.max_pool2d((pixels[:, :1] <= 16).float(), 3, 1, 1) == 0
        found += map(maps.relative, answers.where(lit, torch.nan)[:, 0].numpy())
    return np.stack(found).astype(np.float16)


def batches(run: Run) -> Callable[[int], list[Tensor]]:
    """Draws frames and disparities; and for the real ones, which come first, three more targets.

    Those are the mask, the anomaly map, and whether the mask is known.
    """
    rows, taught = run.data.part("training"), run.study.teacher

    def label() -> dict[str, np.ndarray]:
        real = automaton.lessons(taught, rows)
        depth = disparities(frames.features(taught, rows)["patches"], real[:, :3])
        rough = np.array([maps.roughness(each.astype(np.float32)) for each in depth])
        return {"real": real.numpy(), "depth": depth, "rough": rough}

    count = SCENES[run.settings.budget][0]
    arrays = cached(run.folder / "lessons.cache", label)
    arrays |= cached(
        run.folder / "scenes.cache", lambda: {"training": scenes.rendered("training", count)}
    )
    real, depth, rough, tubes = (
        torch.from_numpy(arrays[k]) for k in ("real", "depth", "rough", "training")
    )
    pools = automaton.pools(rows)
    if (spots := (rows["angiectasia"] == 1) & (rows["blood"] != 1)).any():
        pools["angiectasia"] = frames.chances(rows) * torch.tensor(spots.to_numpy())
    kinds = np.array([kind for kind in pools for _ in range(REAL[kind])])
    stained, flat = torch.from_numpy(kinds == "stained"), rough <= rough.median()

    def draw(_: int) -> list[Tensor]:
        chosen = torch.cat([torch.multinomial(pools[kind], 1) for kind in kinds])
        near = depth[chosen, None].float()
        lit = near.isfinite() & (rough[chosen] > maps.FLAT)[:, None, None, None]
        batch = torch.cat([real[chosen] / 255, near.nan_to_num() * lit, lit], 1)
        batch = augment.move(batch, SIZE, least_view=0.7)
        batch[stained, :4] = augment.stain(batch[stained, :4])
        rgb = another_camera(batch[:, :3], automaton.STRENGTH)
        masks = batch[:, 3] * (batch[:, 0] > 0.04)
        near = batch[:, 5] * (batch[:, 6] > 0.99) * (rgb[:, 0] > 0.07)

        drawn = tubes[torch.randint(len(tubes), (TUBES + OFF_CENTRE,))]
        grain = real[torch.multinomial(flat.float(), WALLS, True)] / 255
        parts = (
            ((255 * rgb).permute(0, 2, 3, 1), near),
            scenes.randomise(drawn[:TUBES], SIZE, 1),
            scenes.relight(scenes.off_centre(drawn[TUBES:], SIZE), 1),
            scenes.relight(scenes.walls(grain, SIZE), 0.5),
        )
        pixels, true = (torch.cat(each).contiguous() for each in zip(*parts, strict=True))
        known = torch.from_numpy(kinds != "angiectasia")  # some call those blood
        return [pixels, true, masks, batch[:, 4].maximum(masks), known]

    return draw
