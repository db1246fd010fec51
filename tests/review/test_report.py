import json
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from capsulelib.review import bench, report
from capsulelib.review.analysis import Review
from capsulelib.tasks.anomaly import shipped

ODD = '=1+1 {{ data }} <img src=x onerror="throw 1"><!--<script>.png'


@pytest.fixture(scope="module")
def automata():
    return Review().segmenter, Review().estimator


@pytest.fixture(scope="module")
def address(recording, rows_of, automata, tmp_path_factory):
    """Event 1 is blood, with its key frame at its start. Event 2, an ulcer, comes right after."""
    marks = (5, 39, "blood", 0.99), (40, 44, "ulcer", 0.999), (1, 3, "erosion", 0.99)
    rows, out = rows_of(60, *marks), tmp_path_factory.mktemp("report")
    rows.loc[20:24, "bleeding_fraction"], rows.loc[57:, "usable"] = 0.25, 0
    rows.to_csv(out / "frames.csv", index=False)
    report.write(recording, out, *automata)
    return (out / "report.html").as_uri()


def opened(page, number):
    """Wait until the player is in this event, and return what it shows."""
    page.wait_for_selector(f"#event-{number}:target #panel")
    return page.inner_text("#showing")


def test_a_video_from_the_command_to_the_page(capsule, recording, browser_page, tmp_path):
    assert capsule("review", recording, "--out", tmp_path) == 0
    rows, found = (pd.read_csv(tmp_path / name) for name in ("frames.csv", "events.csv"))
    released = "frame seconds anomaly_score anomaly bleeding_fraction steps error".split()
    assert list(rows)[:7] == released and rows["bleeding_fraction"][20:25].min() > 0.01
    top = found.iloc[0]
    assert top["finding"] == "blood" and "000020.png" <= top["key"] <= "000024.png"
    assert top["key_seconds"] == int(top["key"][:6]) / 5
    browser_page.goto((tmp_path / "report.html").as_uri() + "#event-1")
    assert browser_page.get_by_text("Not for diagnosis").is_visible()
    widths = browser_page.eval_on_selector_all("#event-1 img", "x => x.map(i => i.naturalWidth)")
    assert widths == [96] * 3  # frame, mask and depth
    for checksum in json.loads((tmp_path / "run.json").read_bytes())["weights"]:
        assert checksum[:12] in browser_page.inner_text("footer")


def test_the_gallery_timeline_and_player_lead_to_the_right_frames(address, browser_page):
    (page := browser_page).goto(address)
    assert "Unusable: 3 (5.0%)" in page.inner_text("#summary")
    picture, box = (page.locator(f"#frame-5 {x}").bounding_box() for x in ("img", ".box"))
    assert (box["x"] - picture["x"]) / picture["width"] == pytest.approx(0.25, abs=0.01)
    assert (box["y"] - picture["y"]) / picture["height"] == pytest.approx(0.5, abs=0.01)
    width = page.locator("#timeline").bounding_box()["width"]
    page.click("#timeline", position={"x": width * 39.5 / 60, "y": 60})
    assert "0:00:01.000, frame 5:" in opened(page, 1)
    assert "blood on up to 25.0%" in page.inner_text("#event-1")
    page.keyboard.press("ArrowRight")
    assert "0:00:01.200, frame 6:" in opened(page, 1)
    page.click("#play")
    page.wait_for_selector("#event-1 img.overlay")  # the first mask
    page.keyboard.press("o")
    assert not page.locator(".overlay:visible").count()
    page.keyboard.press("j")
    assert "frame 40:" in opened(page, 2) and page.inner_text("#play") == "Play"
    page.go_back()
    assert "frame 5:" in opened(page, 1)
    page.keyboard.press("t")
    page.keyboard.press("k")
    assert "frame 1:" in opened(page, 3)
    page.check("[name=finding][value=ulcer]")
    assert page.locator("#gallery b:visible").all_inner_texts() == ["ulcer"]
    page.click("#gallery a:visible")
    assert "frame 40:" in opened(page, 2) and page.locator("article:visible").count() == 1


def test_decisions_survive_a_reload_and_are_exported_and_printed(address, browser_page):
    (page := browser_page).goto(f"{address}#event-2")
    page.keyboard.press("x")
    page.click("[name=note]")
    page.keyboard.type(note := '=jk, "a fold"\n<b>')
    page.click("#previous")
    opened(page, 1)
    page.check("[value=confirmed]")
    page.reload()
    assert page.inner_text("#tally") == "Confirmed: 1. Rejected: 1. Undecided: 1."
    with page.expect_download() as download:
        page.click("#export")
    saved = pd.read_csv(download.value.path(), keep_default_na=False)
    assert saved["decision"].tolist() == ["confirmed", "rejected", "undecided"]
    assert saved.loc[1, ["key", "key_seconds", "note"]].tolist() == ["000040.png", 8, f"'{note}"]
    page.check("[name=finding][value=blood]")
    page.emulate_media(media="print")
    assert page.locator("article:visible").count() == 3
    assert all(text in page.inner_text("#event-2") for text in ("(rejected)", note))


def test_skipping_repeats_says_what_it_saves_and_loses(
    recording, rows_of, automata, browser_page, tmp_path
):
    rows = rows_of(60, (10, 29, "blood", 0.99), (40, 42, "ulcer", 0.999))
    rows.loc[20:49, "colour_layout"] = "g" * 16 + "h" * 32
    rows.to_csv(tmp_path / "frames.csv", index=False)
    report.write(recording, tmp_path, *automata)
    (page := browser_page).goto((tmp_path / "report.html").as_uri() + "#event-1")
    said = page.inner_text("#repeats")
    assert "saves 29 (48.3%) of the frames, and loses 1 of the 2 events: 2." in said
    stalled = "(area, x) => area.isPointInFill(new DOMPoint(20 * x + 10, 110))"
    found = [page.eval_on_selector("#stall-area", stalled, row) for row in (20, 21, 49, 50)]
    assert found == [False, True, True, False]
    assert "of 24" in opened(page, 1) and page.locator("article:visible").count() == 2
    page.keyboard.press("s")
    assert "of 13" in opened(page, 1) and page.locator("article:visible").count() == 1
    page.click("#repeats a")
    assert "frame 40:" in opened(page, 2)


def test_the_page_fits_a_phone_and_reads_without_scripts(address, browser_page):
    browser = browser_page.context.browser
    for scripts in (True, False):
        page = browser.new_page(java_script_enabled=scripts, viewport={"width": 360, "height": 700})
        page.goto(address)
        page.click("#frame-40 a")
        assert "3 events" in page.inner_text("#summary")
        assert page.locator("#event-2 .screen").bounding_box()["width"] > 300
        assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_names_stay_text_and_errors_show_without_paths(capsule, scenes, browser_page, tmp_path):
    (frames := tmp_path / "Jane Doe" / "<b>frames").mkdir(parents=True)
    Image.fromarray(scenes["blood"]).save(frames / ODD)
    (frames / "<").mkdir()
    (frames / "<" / "script><i>.jpg").write_text("no picture")
    assert capsule("review", frames, "--out", out := tmp_path / "out") == 1
    assert pd.read_csv(out / "events.csv")["key"].tolist() == [f"./{ODD}"]
    assert "Jane" not in (out / "report.html").read_text()
    browser_page.goto((out / "report.html").as_uri())
    assert browser_page.inner_text("h1") == "Review of <b>frames"
    assert ODD in browser_page.inner_text("#event-1")
    assert "</script><i>.jpg: script><i>.jpg" in browser_page.inner_text("#problems")


def test_all_that_a_cut_off_video_lost_is_counted(capsule, recording, tmp_path):
    (tmp_path / "cut.avi").write_bytes(recording.read_bytes()[: recording.stat().st_size * 3 // 4])
    assert capsule("review", tmp_path / "cut.avi", "--out", out := tmp_path / "out") == 1
    lost = 60 - pd.read_csv(out / "frames.csv")["anomaly_score"].count()
    assert lost > 5 and f"Unread: {lost} ({lost / 60:.1%})" in (out / "report.html").read_text()


def test_a_recording_with_no_readable_frame_gets_its_report(capsule, tmp_path):
    (tmp_path / "a.png").write_text("no picture")
    assert capsule("review", tmp_path / "a.png", "--out", out := tmp_path / "out") == 1
    assert "Unread: 1 (100.0%)" in (out / "report.html").read_text()
    assert pd.read_csv(out / "events.csv").empty


def test_a_released_folder_opens_with_the_models_that_wrote_it(capsule, recording, tmp_path):
    first = Review().released()
    options = "--weights", shipped.PATCH_CLASSIFIER, "--bleeding-weights", first.bleeding_weights
    assert capsule("review", recording, "--out", tmp_path, *options) == 0
    record, table = json.loads((tmp_path / "run.json").read_bytes()), tmp_path / "frames.csv"
    assert record.keys() - {"checksum", "files"} == {
        "format_version",
        "input",
        "weights",
        "columns",
    }
    del record["checksum"], record["files"]
    (tmp_path / "run.json").write_text(json.dumps(record))
    found, written = pd.read_csv(tmp_path / "events.csv"), table.stat().st_mtime_ns
    (tmp_path / "events.csv").unlink()
    assert capsule("review", recording, "--out", tmp_path) == 0
    assert table.stat().st_mtime_ns == written and list(pd.read_csv(table))[-1] == "error"
    assert found["finding"][0] == "blood" and found.equals(pd.read_csv(tmp_path / "events.csv"))


def test_a_hundred_thousand_frames_make_a_small_page(recording, automata, browser_page, tmp_path):
    score = np.random.default_rng(0).random(100_000) * 0.505
    score[[77_777, 30]] = 0.99, 0.98
    rows = pd.DataFrame({"anomaly_score": score, "bleeding_fraction": 0.0, "error": ""})
    rows.assign(frame=rows.index, seconds=rows.index / 5).to_csv(tmp_path / "frames.csv")
    report.write(recording, tmp_path, *automata)
    assert (tmp_path / "report.html").stat().st_size < 2_000_000
    browser_page.goto(shutil.move(tmp_path / "report.html", tmp_path / "alone.html").as_uri())
    assert "Key frame: 4:19:15.400, frame 77777" in browser_page.inner_text("#event-1")


def test_the_benchmark_records_its_ratios():
    record = bench.ratios(frames=4, clip=2, repeats=1)
    seconds = record["seconds"]
    assert record["review_over_ffmpeg"] == round(seconds["review"] / seconds["ffmpeg"], 2)
    assert record["track_over_review"] == round(seconds["track"] / seconds["review"], 2)
    assert record["score_over_segment"] == round(seconds["score"] / seconds["segment"], 2)
