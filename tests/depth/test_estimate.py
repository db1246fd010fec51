import numpy as np
import open3d
import pandas as pd
import pytest
from PIL import Image
from scipy.stats import spearmanr

from capsulelib.data import phantom, view
from capsulelib.figures.clouds import viewer
from capsulelib.tasks.depth import clouds
from capsulelib.tasks.depth.estimate import DepthEstimator

SCENE = phantom.render(5_000_003, 0, 120, "healthy")


@pytest.fixture(scope="module")
def estimator():
    return DepthEstimator()


def test_the_command_writes_16_bits_in_which_larger_is_farther(capsule, estimator, tmp_path):
    (tmp_path / "in" / "sub").mkdir(parents=True)
    image = np.pad(SCENE.image, ((0, 0), (20, 10), (0, 0)))
    Image.fromarray(image).convert("RGBA").save(tmp_path / "in" / "sub" / "a.b.PNG")
    Image.new("RGB", (8, 8)).save(tmp_path / "in" / "black.png")
    (tmp_path / "in" / "broken.jpg").write_text("no picture")

    assert capsule("depth", tmp_path / "in", "--out", tmp_path / "out", "--ply") == 1

    rows = pd.read_csv(tmp_path / "out" / "frames.csv")
    assert rows.dropna()["frame"].tolist() == ["broken.jpg"] and len(rows) == 3
    assert not np.asarray(Image.open(tmp_path / "out/depth/black.png")).any()
    levels = np.asarray(Image.open(tmp_path / "out/depth/sub/a.b.png"))
    assert levels.dtype == np.uint16 and ((levels > 0) == view.inside(image)).all()
    lit = view.inside(SCENE.image)
    depth = levels[:, 20:-10][lit] * (20 / 65535)  # as the manual says to read it
    np.testing.assert_allclose(depth, estimator(SCENE.image)[lit], atol=2e-4)
    assert np.quantile(depth, 0.01) == pytest.approx(1, abs=0.01)  # the nearest wall

    read = open3d.io.read_point_cloud(str(tmp_path / "out/clouds/sub/a.b.ply"))
    built = clouds.cloud(image, estimator(image))
    assert len(read.points) == lit.sum()
    np.testing.assert_allclose(read.points, built.points, atol=1e-3)
    np.testing.assert_allclose(read.colors, built.colors, atol=1e-3)


def test_the_default_model_ranks_a_scenes_depths(estimator):
    lit = view.inside(SCENE.image)
    assert spearmanr(estimator(SCENE.image)[lit], SCENE.depth[lit]).statistic > 0.8


def test_the_intrinsics_are_the_phantoms():
    focal, x, y = clouds.intrinsics(SCENE.image)
    np.testing.assert_allclose([[focal, 0, x], [0, focal, y], [0, 0, 1]], phantom.intrinsics(120))


@pytest.mark.parametrize("angle", ["0", "180", "nan"])
def test_a_camera_that_is_no_pinhole_is_refused(capsule, tmp_path, capsys, angle):
    Image.fromarray(SCENE.image).save(tmp_path / "a.png")
    assert (
        capsule("depth", tmp_path / "a.png", "--out", tmp_path / "o", "--field-of-view", angle) == 2
    )
    assert "1 to 179" in capsys.readouterr().err and not (tmp_path / "o").exists()


def test_the_default_ranks_the_depths_of_a_typical_phantom_scene(estimator):
    scenes = [phantom.render(5_000_000 + n, 0, 120, "healthy") for n in range(8)]
    found = estimator.many([scene.image for scene in scenes])
    ranks = [
        spearmanr(depth.ravel(), scene.depth.ravel(), nan_policy="omit").statistic
        for depth, scene in zip(found, scenes, strict=True)
    ]
    assert np.median(ranks) > 0.8


def test_a_cloud_turns_in_the_browser(browser_page):
    cloud = clouds.cloud(SCENE.image[::3, ::3], SCENE.depth[::3, ::3])
    browser_page.set_content(viewer({"<b>one": cloud}, "Synthetic"))
    assert browser_page.inner_text("option") == "<b>one"
    canvas, pictures = browser_page.locator("canvas"), set()
    for act in (lambda: None, lambda: canvas.press("ArrowLeft"), lambda: drag(browser_page)):
        act()
        pictures.add(canvas.evaluate("canvas => canvas.toDataURL()"))
    assert len(pictures) == 3


def drag(page):
    page.mouse.move(200, 200)
    page.mouse.down()
    page.mouse.move(260, 230)


def test_the_overview_shows_a_frame_beside_its_depth(capsule, tmp_path):
    scene = phantom.render(1, size=96)
    Image.fromarray(np.pad(scene.image, ((0, 0), (50, 50), (0, 0)))).save(tmp_path / "a.png")
    assert capsule("depth", tmp_path / "a.png", "--out", tmp_path / "out") == 0
    sheet = np.asarray(Image.open(tmp_path / "out" / "overview.jpg"))[20:].astype(int)
    assert np.abs(sheet[:, :96] - scene.image).mean() < 6
    near, middle = sheet[:, 96:192, 0], np.s_[20:-20, 20:-20]
    assert np.corrcoef(near[middle].ravel(), 1 / scene.depth[middle].ravel())[0, 1] > 0.5
