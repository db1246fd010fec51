import pytest

from capsulelib.data import phantom


@pytest.fixture(scope="session")
def scenes():
    return {kind: phantom.render(3, 0, 96, kind).image for kind in ("healthy", "blood")}


@pytest.fixture(scope="session")
def recording(scenes, write_video, tmp_path_factory):
    """Twelve seconds, with blood in frames 20 to 24."""
    frames = [scenes["blood" if 20 <= i < 25 else "healthy"] for i in range(60)]
    return write_video(tmp_path_factory.mktemp("recording") / "capsule.avi", frames)
