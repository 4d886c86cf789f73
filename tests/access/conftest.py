import pytest

from tests.access.rules import Guarded


@pytest.fixture
def world():
    return Guarded()
