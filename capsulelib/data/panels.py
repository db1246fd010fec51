"""Tell the picture from what else is large in an export: panels, bars, and a second camera."""

from typing import NamedTuple

import cv2
import numpy as np

from capsulelib.errors import CapsuleError

GRID = 48  # cells along the shorter side, for a quick look
EDGE = 10  # levels: the least step from a panel to what it touches
WARM = 8  # levels by which tissue is redder than blue


class Part(NamedTuple):
    left: int
    top: int
    right: int
    bottom: int
    fill: float  # the share of that box within the part's outline
    convex: bool

    @property
    def box(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)

    @property
    def sides(self) -> list[int]:
        """The shorter one first."""
        return sorted([self.right - self.left, self.bottom - self.top])


def coarse(image: np.ndarray) -> np.ndarray:
    step = _step(image)
    return np.ascontiguousarray(image[::step, ::step])


def is_oblong(image: np.ndarray) -> bool:
    return max(image.shape[:2]) > 1.05 * min(image.shape[:2])


def is_single(lit: np.ndarray) -> bool:
    """Whether a mask is one square thing, as that of a bare frame is."""
    _, _, stats, _ = cv2.connectedComponentsWithStats(lit.view(np.uint8))
    large = stats[1:][stats[1:, cv2.CC_STAT_AREA] > len(lit) // 4]
    return len(large) < 2 and all(abs(width - height) < 2 for _, _, width, height, _ in large)


def between(image: np.ndarray, solid: np.ndarray) -> tuple[slice, slice]:
    """The box that holds the picture and no panel. `solid` is what is lit, without text.

    A panel is any rectangle or disc beside the picture. Tissue that a dark lumen has cut off is
    neither.
    """
    height, width = solid.shape
    parts = _parts(solid & ~_straight_edges(image))
    top, left, bottom, right = 0, 0, height, width
    picture = max(parts, key=lambda part: _likeness(image, part), default=None)
    for part in parts:
        if not picture or not _is_panel(part, picture):
            continue
        gaps = {
            "top": picture.top - part.bottom,
            "left": picture.left - part.right,
            "bottom": part.top - picture.bottom,
            "right": part.left - picture.right,
        }
        side = max(gaps, key=gaps.__getitem__)
        if gaps[side] < 0:  # it lies within the picture's box
            continue
        blur = min(gaps[side], 4)  # pixels beside the panel that compression has lit
        if side == "top":
            top = max(top, part.bottom + blur)
        elif side == "left":
            left = max(left, part.right + blur)
        elif side == "bottom":
            bottom = min(bottom, part.top - blur)
        else:
            right = min(right, part.left - blur)
    return slice(top, bottom), slice(left, right)


def check_one_camera(image: np.ndarray, name: object) -> None:
    """Refuse a frame that has two pictures of one size, side by side or one above the other."""
    pixels = coarse(image).astype(np.int16)
    redder = (pixels[..., 0] > pixels[..., 2] + WARM).view(np.uint8)
    warm = cv2.morphologyEx(redder, cv2.MORPH_OPEN, np.ones((7, 7), np.uint8))  # bars and text go
    left, top, width, height = cv2.boundingRect(warm)
    if not 1.8 * min(width, height) < max(width, height) < 4 * min(width, height):
        return
    step = _step(image)
    within = image[step * top : step * (top + height), step * left : step * (left + width)]
    warm_within = warm[top : top + height, left : left + width]
    if width > height and _is_pair(within, warm_within, step):
        share = (left + width / 2) / warm.shape[1]
        crops = f"iw*{share:.2f}:ih:0:0", f"iw*{1 - share:.2f}:ih:iw:0"
    elif width < height and _is_pair(within.swapaxes(0, 1), warm_within.T, step):
        share = (top + height / 2) / warm.shape[0]
        crops = f"iw:ih*{share:.2f}:0:0", f"iw:ih*{1 - share:.2f}:0:ih"
    else:
        return
    raise CapsuleError(
        f"{name} shows the pictures of two cameras in one frame. Save each on its own, and give "
        f'both: ffmpeg -i INPUT -vf "crop={crops[0]}" -crf 12 first.mp4 '
        f'-vf "crop={crops[1]}" -crf 12 second.mp4'
    )


def _step(image: np.ndarray) -> int:
    return max(1, min(image.shape[:2]) // GRID)


def _is_pair(image: np.ndarray, warm: np.ndarray, step: int) -> bool:
    """Whether a wide image has a picture at each end, with a waist or a seam between them.

    `warm` tells the tissue in every `step`-th row and column.
    """
    side, width = warm.shape
    pixels = image[::step, ::step]
    for end in (slice(0, side), slice(-side, None)):
        tissue = warm[:, end] > 0
        is_flat = tissue.any() and pixels[:, end][tissue].std(0).max() < 4
        if is_flat or tissue.mean() < 0.5 or tissue.mean(0).max() < 0.9:
            return False
    # A dark lumen leaves a rim of tissue above or below it. The corners of two views leave none.
    middle = width // 2
    rim = np.r_[: side // 8 + 1, -side // 8 : 0]
    if warm[rim, middle - 2 : middle + 2].mean(0).min() < 0.1:
        return True
    columns = image[:, step * (middle - 3) : step * (middle + 3)].astype(np.int16)
    jumps = np.median(np.abs(np.diff(columns, axis=1)).max(2), axis=0)
    return bool(jumps.max() > 4 * np.median(jumps) + 4)


def _straight_edges(image: np.ndarray) -> np.ndarray:
    """Both sides of each long, straight step in colour. It parts a bar from the picture."""
    length = max(8, min(image.shape[:2]) // 5) | 1
    found = np.zeros(image.shape[:2], bool)
    if min(image.shape[:2]) < length:
        return found
    down = np.s_[:-1], np.s_[1:], (1, length)
    across = np.s_[:, :-1], np.s_[:, 1:], (length, 1)
    for before, after, line in (down, across):
        step = cv2.cvtColor(cv2.absdiff(image[before], image[after]), cv2.COLOR_RGB2GRAY)
        kernel = np.ones(line, np.uint8)
        steep = (step >= EDGE).view(np.uint8)
        edge = cv2.morphologyEx(steep, cv2.MORPH_OPEN, kernel, borderValue=0)
        if edge.any():  # it goes on where the picture happens to have the bar's colour
            edge = cv2.erode(cv2.dilate(edge, kernel, iterations=2), kernel, iterations=2)
        found[before] |= edge > 0
        found[after] |= edge > 0
    return found


def _parts(mask: np.ndarray) -> list[Part]:
    outlines, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    parts = []
    for outline in outlines:
        left, top, width, height = cv2.boundingRect(outline)
        if min(width, height) > 2:
            area = cv2.contourArea(outline)  # it runs through the middles of the outer pixels
            fill = area / ((width - 1) * (height - 1))
            convex = area > 0.95 * cv2.contourArea(cv2.convexHull(outline))
            parts.append(Part(left, top, left + width, top + height, fill, convex))
    return parts


def _likeness(image: np.ndarray, part: Part) -> float:
    """The picture is a large square, and is warm and shaded. A panel lacks one of those."""
    pixels = coarse(image[part.box]).reshape(-1, 3).astype(np.int16)
    warm = pixels[:, 0] > pixels[:, 2] + WARM
    shaded = np.abs(pixels[:, 0] - np.median(pixels[:, 0])) > 4
    return part.sides[0] ** 2 * (0.05 + np.mean(warm & shaded))


def _is_panel(part: Part, picture: Part) -> bool:
    short, long = part.sides
    is_disc = part.convex and short > 0.96 * long and part.fill > 0.76
    return long > picture.sides[0] / 6 and (part.fill > 0.9 or is_disc)
