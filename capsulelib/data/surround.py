"""What a viewer puts around the field of view: borders, bars, text and logos."""

import numpy as np

BLACK = 16  # no channel of a black pixel is above this, JPEG noise included
INK = 96  # some channel of a letter is above this
MOST_INK = 0.002  # of a frame's pixels; less is left as it is
BLOCK = 8  # pixels: the side of a JPEG block
LAYERS = 5  # such as a title bar, a grey window, a white line, a black box, and text in its corners


def lit(image: np.ndarray, level: int = BLACK) -> np.ndarray:
    """Where some channel is above `level`."""
    return np.maximum(np.maximum(image[..., 0], image[..., 1]), image[..., 2]) > level


def filled(mask: np.ndarray) -> np.ndarray:
    """`mask`, and whatever lies between two of its pixels in a row or a column."""

    def between(axis: int) -> np.ndarray:
        places = np.expand_dims(np.arange(1, mask.shape[axis] + 1, dtype=np.int32), 1 - axis)
        last = (mask * places).max(axis, keepdims=True)  # 0 in a line with no pixel
        first = (mask * (backwards := np.flip(places).copy())).max(axis, keepdims=True)
        return (places <= last) & (backwards <= first)

    return between(0) | between(1)


def remove(image: np.ndarray) -> tuple[tuple[int, int], np.ndarray]:
    """The picture with nothing but black around it, and its top left corner in `image`."""
    top = left = 0
    for _ in range(LAYERS):
        body = _within_border(image)
        if body is None and (body := _beside_text(image)) is None:
            break
        box = _box(body)
        if body[box].shape == body.shape:  # only the corners are left
            return (top, left), image * filled(body)[..., None]
        top, left, image = top + box[0].start, left + box[1].start, image[box]
    return (top, left), image


def _within_border(image: np.ndarray) -> np.ndarray | None:
    """The largest thing on a flat colour that is not black, if the image's edge has one."""
    corners = image[[0, 0, -1, -1], [0, -1, 0, -1]].astype(int)
    if lit(corners).sum() < 2:
        return None
    edge = np.concatenate([image[0], image[-1], image[:, 0], image[:, -1]])
    for colour in corners[lit(corners)]:
        # Mucosa is redder than blue, and may be smooth. Such a border must be quite flat.
        warm = colour[0] > colour[2] + 24
        noise = max(6, colour.max() // 8)
        if (_near(corners, colour, noise).sum() < 2) or (
            _near(edge, colour, 1 if warm else noise // 2).mean() < (0.6 if warm else 0.2)
        ):
            continue
        body = _solid(~_near(image, colour, noise), share=1)
        if body.mean() > 0.05 and not (warm and _is_flat(image[body])):
            return _without_ringing(body, image, colour)
    return None


def _without_ringing(body: np.ndarray, image: np.ndarray, colour: np.ndarray) -> np.ndarray:
    """Compression and scaling smear the picture's edge a few lines into the border."""
    box = _box(body)
    for turn in range(4):
        lines, pixels = np.rot90(body[box], turn), np.rot90(image[box], turn)
        for i in range(min(BLOCK, len(lines) // 8)):
            here, within = np.abs(pixels[[i, i + BLOCK // 2]][:, lines[i]] - colour).max(axis=2)
            if 2 * here.sum() >= np.minimum(within, colour.max()).sum() > 0:
                break
            lines[i] = False
    return body


def _beside_text(image: np.ndarray) -> np.ndarray | None:
    """The large things on black, if there is also text. Few frames get past the coarse look."""
    step = max(1, min(image.shape[:2]) // 48)
    for pixels, most in ((image[::step, ::step], MOST_INK / 4), (image, MOST_INK)):
        bright = lit(pixels)
        body = _solid(bright, share=1 / 32)  # a dark lumen can cut the picture in two
        ink = (
            lit(pixels, INK) & _grown(~lit(pixels, INK // 2), 1) & ~body
        )  # letters have sharp edges
        if np.count_nonzero(ink) <= most * ink.size or not body.any():
            return None
        # Bubbles and glints are strokes too, but they touch the picture or lie in its circle.
        picture = _spread(body, bright)
        rows, columns = _box(body)
        y, x = np.nonzero(ink & ~picture)
        away = np.hypot(2 * y - rows.start - rows.stop, 2 * x - columns.start - columns.stop)
        if np.count_nonzero(away > max(body[rows, columns].shape)) <= most * ink.size:
            return None
    return body


def _box(mask: np.ndarray) -> tuple[slice, slice]:
    rows, columns = (np.flatnonzero(mask.any(axis)).tolist() for axis in (1, 0))
    return slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)


def _near(pixels: np.ndarray, colour: np.ndarray, noise: int) -> np.ndarray:
    red, green, blue = (
        (pixels[..., i] >= max(0, c - noise)) & (pixels[..., i] <= min(255, c + noise))
        for i, c in enumerate(colour.tolist())
    )
    return red & green & blue


def _is_flat(pixels: np.ndarray) -> bool:
    return bool(_near(pixels, np.median(pixels, axis=0), 6).mean() > 0.5)


def _solid(mask: np.ndarray, share: float) -> np.ndarray:
    """`mask` without strokes, and without parts smaller than `share` of the largest.

    A part is a band of rows, or of columns, between empty ones.
    """
    reach = max(1, min(mask.shape) // 64)
    core = ~_grown(~mask, reach)
    for lines in (core, core.T, core):
        counts = np.count_nonzero(lines, axis=1)
        bands = np.cumsum(counts == 0)
        areas = np.bincount(bands, counts)
        lines[areas[bands] < share * areas.max()] = False
    return _grown(core, reach)


def _spread(seed: np.ndarray, within: np.ndarray) -> np.ndarray:
    """What `seed` reaches through `within`, in at most a quarter of the shorter side."""
    for _ in range(min(seed.shape) // 4):
        seed, before = _grown(seed, 1) & within, seed
        if np.array_equal(seed, before):
            break
    return seed


def _grown(mask: np.ndarray, reach: int) -> np.ndarray:
    """Dilation by a square. SciPy's is slower, and takes longer to import than all else here."""
    mask = mask.copy()
    for _ in range(reach):
        for lines in (mask, mask.T):
            lines[1:] |= lines[:-1]
            lines[:-1] |= lines[1:]
    return mask
