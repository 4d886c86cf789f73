"""Damage that no client has asked for is reported, and stops nobody."""

from contextlib import closing

from tests.simulation.worlds import FileWorld
from tests.store.files import flip_in, segment


def test_retention_does_not_stop_a_namespace_for_its_oldest_record(data, caplog):
    world = FileWorld(data)
    world.topic()
    world.broadcast("t", "oldest")
    world.stop()
    flip_in(segment(data), b"oldest")

    world.crash()
    with closing(world.store):
        for _ in range(3):
            world.wait(1000)

        assert world.node.namespaces["/"] is world.namespace
        assert "(offsets 0 to 0) are damaged" in caplog.text
