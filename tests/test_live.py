"""The live page gives Python's answer, in Chromium and with no network."""

import numpy as np
import pytest
from PIL import Image

from capsulelib import engine
from capsulelib.book import live
from capsulelib.data import phantom, view
from capsulelib.figures.colours import overlay
from capsulelib.models.nca.config import Stop

PIXELS = "id => [...document.getElementById(id).getContext('2d').getImageData(0, 0, 64, 64).data]"


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    (path := tmp_path_factory.mktemp("live") / "index.html").write_text(live.page(), "utf-8")
    return path.as_uri()


def shown(page, canvas):
    page.get_by_role("status").filter(has_text="Done").wait_for()
    return np.reshape(page.evaluate(PIXELS, canvas), (64, 64, 4))[..., :3]


def give(page, path, image):
    Image.fromarray(image).save(path)
    page.set_input_files("#file", path)
    page.locator("#name").filter(has_text=path.name).wait_for()


def test_every_model_gives_pythons_map_on_a_dropped_frame(browser_page, address, tmp_path):
    page = browser_page
    page.goto(address)
    assert shown(page, "output").any()
    barred = np.pad(phantom.render(4, 0, 203, "blood").image[:171], ((9, 0), (30, 21), (0, 0)))
    for image, name in ((barred[::4, ::5], "small.png"), (barred, "<b>bars.png")):
        give(page, tmp_path / name, image)
        np.testing.assert_array_equal(shown(page, "input"), view.shrink(image))
    frame = view.shrink(barred)
    for name, path in live.MODELS.items():
        page.select_option("#model", name)
        model = engine.load(path)
        logits = engine.run(model, [frame]).logits[0]
        if name == "depth":
            grey = 2 * np.rint(logits * 65536 / model.logit_scale).clip(0)
            np.testing.assert_array_equal(shown(page, "output")[..., 0], grey)
        else:
            assert (logits > 0).any()
            np.testing.assert_array_equal(shown(page, "output"), overlay(frame, logits > 0))


def test_the_reader_steps_and_moves_the_thresholds(browser_page, address, tmp_path):
    page, healthy = browser_page, np.full((64, 64, 3), (205, 145, 95), np.uint8)
    page.goto(address)
    shown(page, "output")
    give(page, tmp_path / "healthy.png", healthy)
    page.click("#reset")
    page.click("#step")
    assert page.inner_text("#status").startswith("Step 1, on a grid of 8")
    assert page.locator("#hidden canvas").count() == 28
    for model, slider, value, stop in [
        ("bleeding", "#below", "-2", Stop(healthy_below=-2)),
        ("bleeding, the paper's design", "#threshold", "0.3", Stop(0.3)),
    ]:
        page.select_option("#model", model)
        page.fill(slider, value)
        shown(page, "output")
        whole, short = (
            engine.run(engine.load(live.MODELS[model]), [healthy], stop=s) for s in (Stop(), stop)
        )
        assert short.steps[0] < whole.steps[0]
        assert page.inner_text("#status").startswith(f"Done after step {short.steps[0]},")
    (tmp_path / "notes.png").write_text("no picture")
    page.set_input_files("#file", tmp_path / "notes.png")
    page.get_by_role("status").filter(has_text="Cannot use notes.png").wait_for()
