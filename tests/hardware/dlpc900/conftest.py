import pytest

from labcapture_hardware.base.clock import VirtualClock
from labcapture_hardware.simulated.dlpc900 import FakeDlpc900


@pytest.fixture(autouse=True)
def state_folder(tmp_path, monkeypatch):
    """Keeps the tests away from the standby records of real boards."""
    monkeypatch.setattr("platformdirs.user_state_path", lambda *_, **__: tmp_path / "state")
    return tmp_path / "state"


@pytest.fixture
def clock():
    return VirtualClock()


@pytest.fixture
def fake(clock):
    return FakeDlpc900(clock)
