import pytest

from broker.access import passwords
from tests.logins.rig import LoginRig


@pytest.fixture(autouse=True)
def quick_hashes(monkeypatch):
    monkeypatch.setattr(passwords, "ITERATIONS", 1)


@pytest.fixture
def rig():
    return LoginRig()
