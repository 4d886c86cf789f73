"""A fleet that loses its network all at once."""

from protocols.output import ENDINGS_PER_TURN
from tests.mqtt.rig import Rig


def test_a_crowd_that_hangs_up_together_is_ended_over_several_turns():
    rig, count = Rig(), 3 * ENDINGS_PER_TURN
    for number in range(count):
        rig(f"device-{number}")
    for pipe in list(rig.pipes):
        assert pipe.protocol.eof_received()
    assert len(rig.pipes) == count - ENDINGS_PER_TURN
    assert not any(pipe.protocol.socket_window.open for pipe in rig.pipes)
    rig.clock.run()
    assert (rig.pipes, rig.node.sockets, len(rig.namespace.clients)) == ([], 0, 0)
