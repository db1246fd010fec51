"""Shared fixtures, and the rule that a skipped test fails under CI=true."""

import os
import shutil

import av
import pytest
from hypothesis import HealthCheck, settings

from capsulelib.commands import cli
from capsulelib.data.paths import data_dir, has_files
from capsulelib.experiment import results

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=30,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The data folder, if it holds real frames."""
    for name in ("wcebleedgen", "kvasir-capsule"):
        if not has_files(data_dir() / name):
            pytest.skip(f"{name} is not in CAPSULE_DATA")
    return data_dir()


def forbid_skip(report):
    if report.skipped and not hasattr(report, "wasxfail") and os.environ.get("CI") == "true":
        report.outcome = "failed"
        report.longrepr = f"No test may be skipped under CI=true: {report.longrepr}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return forbid_skip((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return forbid_skip((yield))


@pytest.fixture
def browser_page():
    """A Chromium tab. The test fails if its page throws, or asks for anything but a local file."""
    from playwright.sync_api import sync_playwright

    program = next(filter(None, map(shutil.which, ("chromium", "google-chrome"))), None)
    if not program:
        pytest.skip("Chromium is not installed")
    faults = []
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=program) as browser,
    ):
        page = browser.new_page(offline=True)
        page.set_default_timeout(120_000)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda asked: asked.url.startswith("http") and faults.append(asked.url))
        yield page
    assert not faults


@pytest.fixture(scope="session")
def write_video():
    def write(path, frames, rate=5):
        with av.open(path, "w") as video:
            height, width, _ = frames[0].shape
            stream = video.add_stream(
                "mpeg4", rate=rate, width=width, height=height, bit_rate=10**6
            )
            for frame in frames:
                video.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
            video.mux(stream.encode())
        return path

    return write


@pytest.fixture(scope="session")
def capsule():
    """The command, as a reader types it."""
    return lambda *arguments: cli.main([str(argument) for argument in arguments])


@pytest.fixture(scope="session")
def same_frames():
    """Restrict a study to a stored result's frames, and check that it has those very files."""

    def check(study, stem, stored=""):
        study.frames_of, listed = stem, results.frames(stem)
        frames = study.data(stored).frames
        found = frames[["frame", "part"]].assign(bytes=frames["image"].map(os.path.getsize))
        assert found.to_numpy().tolist() == listed.to_numpy().tolist()
        return study

    return check
