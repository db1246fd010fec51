"""Shared fixtures, and the rule that a skipped test fails under CI=true."""

import os

import pytest
from hypothesis import HealthCheck, settings

from capsulelib.data.paths import data_dir, has_files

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
