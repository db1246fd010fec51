import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image, ImageDraw

from capsulelib.data import panels, phantom, surround, view
from capsulelib.data.images import read_image
from capsulelib.data.paths import find_images
from capsulelib.errors import CapsuleError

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


def export(layout, gap):
    """FRAME at (100, 60) in a viewer's black window, and a name `gap` pixels from it."""
    image = framed(FRAME, "black", 100, 60, 140, 60)
    below, beside = 220 + gap, 260 + gap
    ramp = np.linspace(0.4, 1, 240)[:, None, None]
    stripes = np.random.default_rng(0).integers(60, size=(60, 3)).repeat(6, 0) + [150, 70, 30]
    if layout in ("side panel", "warm panel", "shaded panel"):
        colour = (190, 120, 60) if layout == "warm panel" else (70, 80, 110)
        image[20:260, beside:390] = colour * (ramp if layout == "shaded panel" else 1)
        return lettered(image, "white", (beside + 4, 100), text="DOE, JANE")
    if layout == "inset bar":
        image[below : below + 26, 20:380] = (0, 60, 160)
        return lettered(image, "white", (110, below + 4))
    if layout == "colour bar":
        image[250:270, 20:380] = stripes
        return lettered(image, "white", (120, 230), text="JD" if gap else "DOE, JANE  00:41:07")
    if layout == "touching colour bar":
        image[below : below + 30, 20:380] = stripes
        return lettered(image, "white", (120, below + 8))
    for top in (20, 110, 200):  # thumbnails
        image[top : top + 54, 330:384] = FRAME[::3, ::3]
    return lettered(image, "white", (275, 85), text="DOE")


LAYOUTS = ["side panel", "warm panel", "shaded panel", "inset bar", "colour bar"]


@pytest.mark.parametrize("gap", [0, 8])
@pytest.mark.parametrize("layout", [*LAYOUTS, "touching colour bar", "thumbnails"])
def test_panels_and_bars_are_no_part_of_the_picture(layout, gap):
    image = export(layout, gap)
    for each, slack in ((image, 1), (jpeg(image), 4)):
        rows, columns = view.window(each)
        edges = [rows.start, rows.stop, columns.start, columns.stop]
        assert edges == pytest.approx([60, 220, 100, 260], abs=slack)


def test_an_inset_bar_in_a_square_frame():
    image = framed(FRAME, "black", 30, 40, 30, 20)
    image[6:30, 10:210] = (0, 60, 160)
    assert distance(lettered(image, "white", (14, 10))) == 0


def test_tissue_beyond_a_dark_lumen_is_no_panel():
    image = FRAME * (np.abs(LINE - 0.3 - 0.2 * LINE[:, None] ** 2) > 0.15)[..., None]
    assert view.window(framed(image, "black", 100, 0, 100, 0)) == np.s_[0:160, 100:260]


OTHER = np.maximum(phantom.render(4, size=160).image, np.uint8([60, 30, 20])) * DISC[..., None]


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize(
    "colour, margin, part", [("black", 0, 0), ("black", 20, 0), ("gray", 20, 0), ("black", 0, 30)]
)
def test_two_cameras_in_one_frame_are_refused(axis, colour, margin, part):
    inner = slice(part, 160 - part)  # a square picture has no black corners
    pair = [framed(each[inner, inner], colour, *[margin] * 4) for each in (FRAME, OTHER)]
    with pytest.raises(CapsuleError, match=r"crop=iw\*0.5" if axis else r"crop=iw:ih\*0.5"):
        panels.check_one_camera(jpeg(np.concatenate(pair, axis)), "a.png")


def test_one_camera_is_not_taken_for_two():
    wide = [np.array(Image.fromarray(x[35:-35, 35:-35]).resize((320, 150))) for x in (FRAME, OTHER)]
    for image in [*wide, *(export(layout, gap) for layout in LAYOUTS for gap in (0, 8))]:
        panels.check_one_camera(image, "a.png")
