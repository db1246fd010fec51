"""`capsule track`, on the phantom, where the poses are known."""

import subprocess
import sys
from itertools import pairwise

import cv2
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from capsulelib.data import phantom, ply
from capsulelib.data.phantom.tube import Squeezed, Tube
from capsulelib.experiment import results
from capsulelib.pipeline import folder
from capsulelib.tasks.motion import fusion, matching, poses, tracker, views
from capsulelib.tasks.motion.track import Tracking

SEED = 19_005


@pytest.fixture(scope="module")
def flight():
    return [phantom.render(SEED, position, 128, "healthy") for position in range(8)]


@pytest.fixture(scope="module")
def elsewhere():
    return phantom.render(SEED, 200, 128, "healthy").image


def saved(root, images):
    root.mkdir()
    for number, image in enumerate(images):
        Image.fromarray(image).save(root / f"{number}.png")
    return root


def test_a_flight_gives_its_path_and_cloud_and_a_cut_is_not_bridged(
    capsule, flight, elsewhere, write_video, tmp_path
):
    images = [view.image for view in flight]
    images += [elsewhere, images[0] * 0, images[0] * 0, images[3], images[3]]
    saved(frames := tmp_path / "in", images)
    (frames / "4b.png").write_text("no picture")
    assert capsule("track", frames, "--out", out := tmp_path / "out", "--ply") == 1
    rows = pd.read_csv(out / "frames.csv")
    assert list(rows)[:6] == "frame seconds tracked roll_degrees advance change".split()
    assert rows["tracked"].fillna(-1).tolist() == [0, 1, 1, 1, 1, -1, 1, 1, 1, 0, 0, 0, 0, 1]
    assert rows[rows["tracked"] == 0][["roll_degrees", "advance"]].isna().all(axis=None)
    assert rows.loc[13, ["roll_degrees", "advance", "change"]].abs().max() < 0.001
    assert rows["change"][1] < rows["change"][9] <= rows["change"][10] == 1
    assert sorted(path.name for path in out.glob("*/*")) == ["0.ply", "0.tum", "11.ply", "11.tum"]

    lines = np.loadtxt(out / "paths" / "0.tum")
    true = np.linalg.inv(flight[0].pose) @ [view.pose for view in flight]
    assert lines[:, 0].tolist() == [0, 1, 2, 3, 4, 6, 7, 8]
    wrong = Rotation.from_quat(lines[:, 4:]).inv() * Rotation.from_matrix(true[:, :3, :3])
    assert np.degrees(wrong.magnitude()).max() < 1.5
    scale = np.linalg.norm(true[-1, :3, 3]) / np.linalg.norm(lines[-1, 1:4])
    np.testing.assert_allclose(scale * lines[:, 1:4], true[:, :3, 3], atol=0.3)  # mm
    content = (out / "clouds" / "0.ply").read_bytes()
    cloud = np.frombuffer(content.partition(b"end_header\n")[2], ply.VERTEX)
    assert len(cloud) > 2000 and (cloud["rgb"][:, 0] > cloud["rgb"][:, 2]).mean() > 0.9

    video = write_video(tmp_path / "flight.avi", images[:3])
    assert capsule("track", video, "--out", out) == 2 and (out / "clouds/0.ply").exists()
    assert capsule("track", video, "--out", out, "--overwrite") == 0
    assert [path.name for path in out.glob("*/*")] == ["000000.tum"]
    assert np.loadtxt(out / "paths" / "000000.tum")[:, 0].tolist() == [0, 0.2, 0.4]


@pytest.mark.parametrize("degrees", [-40, 7, 160])
def test_a_picture_that_turns_anticlockwise_has_a_positive_roll(flight, degrees):
    turned = Image.fromarray(flight[0].image).rotate(degrees, Image.Resampling.BICUBIC)
    ((step, _),) = tracker.track([flight[0].image, np.array(turned)], None)
    assert poses.degrees(step.pose) == pytest.approx([0, 0, degrees], abs=1)


@pytest.mark.parametrize("zoom", [0.85, 1.1])
def test_advance_is_a_share_of_the_distance_to_the_wall(zoom):
    zooms = (cv2.getRotationMatrix2D((63.5, 63.5), 0, max(1, z)) for z in (1 / zoom, zoom))
    square = phantom.render(SEED, 0, 128, "healthy", square=True).image
    pair = [cv2.warpAffine(square, matrix, (128, 128)) for matrix in zooms]
    ((step, _),) = tracker.track(pair, None)
    assert step.pose[2, 3] == pytest.approx(1 - 1 / zoom, abs=0.01)
    assert step.wall == pytest.approx(1 / zoom, abs=0.01)


def test_bars_change_nothing_and_odd_frames_are_lost(flight):
    images = [view.image for view in flight[:2]]
    plain = tracker.track(images, None)[0].step.pose
    barred = [np.pad(image, ((8, 8), (50, 50), (0, 0))) for image in images]
    np.testing.assert_array_equal(tracker.track(barred, None)[0].step.pose, plain)
    flat, dot = np.full((64, 64, 3), 150, np.uint8), np.full((1, 1, 3), 150, np.uint8)
    odd = tracker.track([images[0], barred[1], flat, flat, dot, dot], tracker.Automaton.load())
    assert [step for step, _ in odd] == [None] * 5


def test_true_poses_fuse_onto_one_wall(flight):
    seen, frames = views.of([view.image for view in flight]), []
    for each, view in zip(seen, flight, strict=True):
        near = views.relative(1 / view.depth, each)
        frames.append((each, near, poses.Step(view.pose, np.median(view.depth * near))))
    first, last, whole = (fusion.fuse(part, 8) for part in (frames[:1], frames[-1:], frames))
    assert np.median(KDTree(first.points).query(last.points)[0]) < 0.3  # mm
    assert len(first.points) < len(whole.points) < 4 * len(first.points)


def test_pieces_threads_and_a_restart_give_the_same_rows(flight, tmp_path, monkeypatch):
    frames = saved(tmp_path / "in", [view.image for view in flight])
    folder.run(frames, tmp_path / "whole", Tracking(), progress=False)
    monkeypatch.setattr(folder, "PIECE", 3)

    class Killed(Tracking):
        def rows(self, frames):
            if np.array_equal(frames[-1].image, flight[-1].image):
                raise KeyboardInterrupt
            return super().rows(frames)

    with pytest.raises(KeyboardInterrupt):
        folder.run(frames, tmp_path / "parts", Killed(), progress=False, threads=2)
    assert len(list((tmp_path / "parts" / folder.PIECES).iterdir())) == 2
    folder.run(frames, tmp_path / "parts", Tracking(), progress=False)
    for name in ("frames.csv", "paths/0.tum"):
        assert (tmp_path / "parts" / name).read_text() == (tmp_path / "whole" / name).read_text()


def test_bad_options_are_refused(capsule, flight, tmp_path, capsys):
    frames = saved(tmp_path / "in", [flight[0].image])
    for options, message in (("--field-of-view=200", "1 to 179"), ("--weights=no.nca", "no.nca")):
        assert capsule("track", frames, "--out", tmp_path / "out", options) == 2
        assert message in capsys.readouterr().err and not (tmp_path / "out").exists()


def test_it_needs_only_the_light_install(flight, tmp_path):
    frames = saved(tmp_path / "in", [view.image for view in flight[:2]])
    heavy = "torch", "scipy", "sklearn", "matplotlib", "dask", "open3d"
    code = f"import sys; sys.modules.update(dict.fromkeys({heavy}))\n"
    code += "from capsulelib.commands import cli; sys.exit(cli.main())"
    options = "track", frames, "--out", tmp_path / "out", "--ply"
    subprocess.run([sys.executable, "-c", code, *options], check=True)
    assert (tmp_path / "out/clouds/0.ply").stat().st_size > 10_000


def test_the_stored_results_are_of_todays_depth_model():
    for name in ("flights", "stills", "recordings"):
        record = results.shipped(f"motion/{name}").record
        assert record["depth_weights"] == tracker.Automaton.load().model.fingerprint


def test_the_default_drifts_least_of_the_measured_methods():
    flights = results.shipped("motion/flights").table.query("depth != 'true'")
    assert flights.groupby(["method", "depth"])["drift"].mean().idxmin() == ("both", "automaton")


def test_corners_carry_a_pair_that_the_flow_loses(flight):
    seen = views.of([flight[0].image, flight[2].image])
    (fit,) = tracker.fits([matching.flow(*seen).only(slice(3))], seen, views.nearness(seen, None))
    true = np.linalg.inv(flight[0].pose) @ flight[2].pose
    assert poses.degrees(fit.step.pose)[2] == pytest.approx(poses.degrees(true)[2], abs=1)
    assert fit.step.pose[2, 3] > 0.05


def test_corners_are_sought_only_where_the_flow_is_in_doubt(flight, elsewhere, monkeypatch):
    asked, corners = [], matching.corners
    monkeypatch.setattr(matching, "corners", lambda *pair: asked.append(pair) or corners(*pair))
    found = tracker.track([*(view.image for view in flight), elsewhere], tracker.Automaton.load())
    assert [bool(step) for step, _ in found] == [True] * 7 + [False]
    assert len(asked) == 1


def test_a_pair_is_refined_among_others_as_it_is_alone(flight, monkeypatch):
    seen = views.of([view.image for view in flight])
    near = views.nearness(seen, tracker.Automaton.load())
    flows = [matching.flow(*pair) for pair in pairwise(seen)]
    flows[1], flows[2] = flows[1].only(slice(0, None, 3)), flows[2].only(slice(3))
    pairs = list(map(poses.Pair, flows, near, near[1:]))
    monkeypatch.setattr(poses, "TOGETHER", 4)
    together = poses.refine(pairs)
    assert [bool(fit) for fit in together] == [True, True, False, True, True, True, True]
    for pair, fit in zip(pairs, together, strict=True):
        if fit:
            (alone,) = poses.refine([pair])
            np.testing.assert_allclose(fit.step.pose, alone.step.pose, atol=1e-9)
            np.testing.assert_allclose(fit.disparity, alone.disparity, atol=1e-9)


def test_a_squeezed_wall_moves_and_its_texture_with_it():
    ray = np.float32([[1], [0], [0]])
    origin = np.float32(Tube(np.random.default_rng(0), False)._axis(0))[:, None]
    tubes = [Squeezed(np.random.default_rng(0), False, 0.1, time) for time in (-10, 10)]
    near, far = (tube.trace(origin, ray) for tube in tubes)
    assert far / near == pytest.approx(1.1 / 0.9, abs=0.02)
    spots = [tube.at_rest(origin + ray * tube.trace(origin, ray)) for tube in tubes]
    np.testing.assert_allclose(*spots, atol=0.1)
