"""Synthetic frames that show no gut wall. The public samples have none to learn from."""

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image, ImageDraw
from sklearn.linear_model import LogisticRegression
from torch import Tensor

from capsulelib.experiment.augment import move, smooth_noise, uniform
from capsulelib.experiment.cameras import another_camera, writing
from capsulelib.models.detectors import MobileNet


@torch.no_grad()
def fit(model: MobileNet, pixels: Tensor) -> None:
    """Set a trained model's last logit, by logistic regression. `pixels` are usable frames.

    This comes after training: in a batch, such odd frames would distort the batch norms.
    """
    means, device = [], model.view.device
    for part in pixels.split(16):
        rgb = move(part.permute(0, 3, 1, 2) / 255, model.side)
        both = torch.cat([another_camera(rgb), torch.stack(list(map(unusable, rgb)))])
        batch = (255 * both).permute(0, 2, 3, 1).to(device)
        means.append(model.encode(batch)[1].cpu().view(2, len(part), -1))
    x = torch.cat(means, 1).flatten(0, 1).numpy()
    scale, true = x.std(0) + 1e-3, np.arange(len(x)) >= len(pixels)
    # To hide a usable frame is the worse error.
    found = LogisticRegression(C=0.03, class_weight={False: 2}, max_iter=1000).fit(x / scale, true)
    weight, bias = found.coef_ / scale, found.intercept_
    model.unusable.load_state_dict(
        {"weight": torch.tensor(weight[..., None, None]), "bias": torch.tensor(bias)}
    )


def unusable(rgb: Tensor) -> Tensor:
    """One of seven kinds, in place of the frame `rgb`, (3, side, side) in 0..1."""
    kinds = (_dark, _blown_out, _blocked, _shapes, _page, _noise, _other_hue)
    return kinds[int(torch.randint(len(kinds), ()))](rgb).clamp(0, 1)


def _dark(rgb: Tensor) -> Tensor:
    light, noise = uniform(1, -0.03, 0.09)[0].relu(), uniform(1, -0.01, 0.02)[0].relu()
    return light * rgb + noise * torch.rand_like(rgb)


def _other_hue(rgb: Tensor) -> Tensor:
    """A real frame's textures in grey, blue, purple or cyan, which no gut wall has."""
    orders = [0, 0, 0], [2, 1, 0], [1, 2, 0], [2, 0, 0]
    return rgb[orders[int(torch.randint(len(orders), ()))]] * uniform(1, 0.8, 2)[0]


def _blown_out(rgb: Tensor) -> Tensor:
    return torch.where(
        rgb.amax(0) > 0.05, uniform(1, 0.7, 1)[0] + 1.5 * rgb, float(torch.rand(()) < 0.3)
    )


def _blocked(rgb: Tensor) -> Tensor:
    """Murky green to brown fluid or debris, through which nothing shows."""
    side, red = rgb.shape[-1], uniform(1, 0.15, 0.7)[0]
    colour = red * torch.cat(
        [torch.ones(1, 1, 1), uniform(1, 0.85, 1.25)[0], uniform(1, 0.05, 0.5)[0]]
    )
    clouds = sum(uniform(1, 0, 0.15) * smooth_noise(1, cells, side) for cells in (4, 12, 48))
    return colour * (1 + clouds[0]) * (rgb.amax(0) > 0.05)  # type: ignore[index]


def _shapes(rgb: Tensor) -> Tensor:
    """Overlapping shapes of all sizes, which have the statistics of everyday photographs."""
    side, dull = rgb.shape[-1], float(torch.rand(()))
    pen = ImageDraw.Draw(picture := Image.new("RGB", (side, side), (128, 128, 128)))
    for i, (x, y, w, h, grey, *colour) in enumerate(
        torch.rand(int(torch.randint(3, 80, ())), 8).tolist()
    ):
        w, h = (side * each / (1 + i / 6) for each in (w, h))
        fill = tuple(int(255 * (dull * grey + (1 - dull) * c)) for c in colour)
        shape = pen.rectangle if i % 2 else pen.ellipse
        shape((x * side - w, y * side - h, x * side + w, y * side + h), fill)
    drawn = torch.from_numpy(np.array(picture)).permute(2, 0, 1) / 255
    texture = uniform(1, 0, 0.1) * smooth_noise(1, 40, side) + 0.1 * smooth_noise(1, 4, side)
    return drawn * (1 + texture[0])


def _page(rgb: Tensor) -> Tensor:
    """Text on a plain ground, or the ground alone."""
    ink, paper = torch.rand(2, 1, 1, 1).round().lerp(torch.rand(2, 3, 1, 1), float(torch.rand(())))
    return torch.where(writing(rgb.shape[-1], max(0, int(torch.randint(-8, 16, ())))), ink, paper)


def _noise(rgb: Tensor) -> Tensor:
    cells = int(rgb.shape[-1] ** uniform(1, 0.3, 1.1))
    noise = torch.rand(1, 3 if torch.rand(()) < 0.7 else 1, cells, cells)
    return F.interpolate(noise, rgb.shape[-1], mode="bilinear")[0].expand_as(rgb)
