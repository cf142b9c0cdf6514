import pytest

from tests.inference.recordings import write_sessions


@pytest.fixture(scope="session")
def datasets(synthetic, tmp_path_factory):
    """A small dataset for each kind in replay_probe's SETTINGS."""
    sessions = write_sessions(tmp_path_factory.mktemp("sessions"))
    return {"skeletons": synthetic / "skeletons", "video": synthetic / "video", "sessions": sessions}
