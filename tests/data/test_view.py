import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image, ImageDraw

from capsulelib.data import phantom, surround, view
from capsulelib.data.images import read_image
from capsulelib.data.paths import find_images

LINE = np.linspace(-1, 1, 160)
DISC = np.hypot(LINE, LINE[:, None]) <= 1.05
FRAME = np.maximum(phantom.render(2, size=160).image, np.uint8([60, 30, 20])) * DISC[..., None]
COLOURS = ["white", "#808080", "#202020", "#ece9d8", "navy", "orange"]


def framed(image, colour, left=30, top=30, right=30, bottom=30):
    height, width, _ = image.shape
    canvas = Image.new("RGB", (left + width + right, top + height + bottom), colour)
    canvas.paste(Image.fromarray(image), (left, top))
    return np.array(canvas)


def lettered(image, colour, *places, text="DOE, JANE  00:41:07"):
    draw = ImageDraw.Draw(canvas := Image.fromarray(image))
    for place in places:
        draw.text(place, text, colour, font_size=14)
    return np.array(canvas)


def jpeg(image):
    Image.fromarray(image).save(buffer := io.BytesIO(), "JPEG", quality=85)
    return np.array(Image.open(buffer))


def distance(image):
    return np.abs(view.shrink(image).astype(int) - view.shrink(FRAME)).mean()


@pytest.mark.parametrize("colour", COLOURS)
def test_a_border_changes_nothing(colour):
    image = framed(FRAME, colour, 21, 9, 50, 33)
    assert distance(image) == 0 and distance(jpeg(image)) < 6
    assert view.window(image) == (slice(9, 169), slice(21, 181))
    assert np.array_equal(view.inside(image)[9:169, 21:181], DISC)
    assert np.isfinite(view.enlarge(np.ones((64, 64)), image)).sum() == DISC.sum()


@pytest.mark.parametrize("margins", [(0, 24, 0, 24), (0, 0, 0, 24), (150, 0, 0, 0), (24,) * 4])
@pytest.mark.parametrize("bar, ink", [("black", "white"), ("black", "yellow"), ("gray", "black")])
def test_bars_with_text(margins, bar, ink):
    left, top, _, bottom = margins
    places = [(2, 3)] * bool(left or top) + [(2, top + 164)] * bool(bottom)
    image = lettered(framed(FRAME, bar, *margins), ink, *places)
    assert distance(image) == 0 and distance(jpeg(image)) < 4


def test_a_viewers_window():
    image = framed(framed(FRAME, "black", 8, 8, 8, 8), "silver", 10, 10, 90, 10)
    image[20:60, -60:-20] = FRAME[::4, ::4]  # a thumbnail
    assert distance(lettered(framed(image, "navy", 0, 22, 0, 0), "white", (3, 3))) == 0


@pytest.mark.parametrize("margin", [0, 20])
@pytest.mark.parametrize("colour", ["white", "gray"])
def test_a_round_view_on_a_colour(colour, margin):
    image = np.where(DISC[..., None], FRAME, framed(FRAME, colour)[0, 0])
    assert distance(framed(image, colour, *[margin] * 4)) < 1


def test_text_in_the_corners():
    image = lettered(FRAME.copy(), "white", (0, -2), (0, 146), (144, -2), (144, 146), text="SB")
    assert distance(image) < 0.2


def test_a_drawn_frame_is_not_cropped_to_its_lesion():
    image = framed(np.full((32, 32, 3), (150, 20, 20), np.uint8), (200, 130, 90), *[16] * 4)
    assert np.array_equal(view.shrink(image), image)


@given(arrays(np.uint8, st.tuples(st.integers(1, 12), st.integers(1, 12), st.just(3))))
def test_any_array_has_a_view(image):
    assert view.shrink(image, 4).shape == (4, 4, 3)
    assert view.enlarge(np.zeros((4, 4)), image).shape == image.shape[:2]


@pytest.mark.parametrize("category", phantom.CATEGORIES)
def test_the_phantom_has_nothing_to_remove(category):
    image = phantom.render(5, size=64, category=category).image
    assert surround.remove(image)[1] is image


def test_real_frames_have_nothing_to_remove(real_data):
    for path in find_images(real_data / "wcebleedgen")[::40]:
        if path.parent.name.lower() == "images":
            assert surround.remove(image := read_image(path))[1] is image
