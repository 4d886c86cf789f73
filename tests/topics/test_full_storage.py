"""What a producer is told while the namespace can store nothing more."""

import pytest

from broker.errors import Unavailable
from broker.topics import Origin


def test_a_new_batch_is_refused_and_a_retry_of_a_stored_one_succeeds(world):
    world.topic()
    world.produce("stored", origin=Origin(7, 0, 0))
    world.namespace.set_refusal("the disk is full")

    assert world.append("stored", origin=Origin(7, 0, 0)).offset == 0
    for origin in (Origin(7, 0, 1), None):
        with pytest.raises(Unavailable, match="the disk is full"):
            world.append("new", origin=origin)
    assert world.partition().log.end == 1
