import pytest

from netcdc.jobs.sources import state


@pytest.fixture(autouse=True)
def no_wait_for_writers(monkeypatch):
    """A new file whose last line has no end would be watched for a while, in case it grows."""
    monkeypatch.setattr(state, "QUIET_SECONDS", 0)
