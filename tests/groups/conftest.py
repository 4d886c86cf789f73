import pytest

from tests.core.world import World
from tests.groups.members import RETENTION_MS


@pytest.fixture
def world():
    """With the topic "t", of four partitions."""
    world = World(offset_retention_ms=RETENTION_MS)
    world.topic("t", 4)
    return world
