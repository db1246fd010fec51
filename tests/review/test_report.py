import shutil

import numpy as np
import pandas as pd
from PIL import Image

from capsulelib.review import events, report
from capsulelib.review.analysis import Review

ODD = '=1+1 $data <img src=x onerror="throw 1"><!--<script>.png'


def test_findings_are_grouped_ranked_and_cut():
    score, blood = np.zeros((2, 1000))
    score[[10, 16, 30]], blood[31], score[400:700] = (0.6, 0.7, 0.55), 0.25, 0.52
    score[31] = 0.4
    found = events.events(score, blood)[["first", "last", "key"]].to_numpy().tolist()
    assert found == [[30, 31, 31], [10, 16, 16], [400, 649, 400], [650, 699, 650]]
    assert events.events(score * 0, blood * 0).empty


def test_a_video_from_the_command_to_the_page(capsule, recording, browser_page, tmp_path):
    assert capsule("review", recording, "--out", tmp_path) == 0
    rows = pd.read_csv(tmp_path / "frames.csv")
    assert {"frame", "bleeding_fraction", "steps", "anomaly_score", "anomaly"} <= set(rows)
    assert rows["anomaly_score"].idxmax() in range(20, 25) and len(rows) == 60
    browser_page.goto((tmp_path / "report.html").as_uri())
    assert browser_page.get_by_text("Not for diagnosis").is_visible()
    assert browser_page.inner_text("#heading") == "Event 1, at 00:00:04"
    widths = browser_page.eval_on_selector_all("img", "all => all.map(img => img.naturalWidth)")
    assert widths == [96] * 8  # frame, mask and depth; then the frame among its four neighbours


def test_names_stay_text_and_errors_show(capsule, scenes, browser_page, tmp_path):
    (frames := tmp_path / "<" / "script>" / "<b>frames").mkdir(parents=True)
    Image.fromarray(scenes["blood"]).save(frames / ODD)
    (frames / "<").mkdir()
    (frames / "<" / "script><i>.jpg").write_text("no picture")
    assert capsule("review", frames, "--out", tmp_path / "out") == 1
    assert f"./{ODD}" in pd.read_csv(tmp_path / "out" / "frames.csv")["frame"].tolist()
    browser_page.goto((tmp_path / "out" / "report.html").as_uri())
    assert browser_page.inner_text("h1") == "Review of <b>frames"
    assert browser_page.inner_text("#facts").startswith(ODD)
    assert "</script><i>.jpg" in browser_page.inner_text("#problems")


def test_a_hundred_thousand_frames_make_a_small_page_that_keys_drive(
    recording, browser_page, tmp_path
):
    score = np.random.default_rng(0).random(100_000) * 0.55
    score[[77_777, 30]] = 0.99, 0.98
    rows = pd.DataFrame({"anomaly_score": score, "bleeding_fraction": 0.0, "error": ""})
    rows.assign(frame=rows.index, seconds=rows.index / 5).to_csv(tmp_path / "frames.csv")
    report.write(recording, tmp_path, Review().segmenter, Review().estimator)
    assert (tmp_path / "report.html").stat().st_size < 2_000_000
    page = browser_page
    page.goto(shutil.move(tmp_path / "report.html", tmp_path / "alone.html").as_uri())
    assert page.inner_text("#heading") == "Event 1, at 04:19:15"
    last = f"Event {page.locator('option').count()},"
    for key, heading in [("j", "Event 2, at 00:00:06"), ("End", last), ("Home", "Event 1,")]:
        page.keyboard.press(key)
        assert page.inner_text("#heading").startswith(heading)
    page.keyboard.press("t")
    page.keyboard.press("ArrowDown")
    assert "at 04:19:" in page.inner_text("#heading") and "Event 1," not in page.inner_text(
        "#heading"
    )
    page.click("#timeline", position={"x": 0, "y": 20})
    assert "at 00:00:0" in page.inner_text("#heading")
