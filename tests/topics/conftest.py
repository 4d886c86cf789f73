import pytest

from tests.topics.logs import Logs


@pytest.fixture
def world():
    return Logs()
