import pytest

from tests.objects.rig import TieredLogs


@pytest.fixture
def world():
    return TieredLogs()
