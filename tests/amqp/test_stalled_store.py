"""What becomes of a client that leaves while the store does not answer."""

import pytest

from protocols.amqp.adapter import AmqpAdapter
from protocols.amqp.codec import methods as m
from protocols.amqp.codec.frames import PROTOCOL_HEADER, method_frame
from protocols.amqp.handler import COMMIT_MS
from protocols.amqp.settings import AmqpSettings
from protocols.listener import Listener
from tests.mqtt.rig import Rig


@pytest.mark.parametrize("nowait", [False, True], ids=["an answer is owed", "none is owed"])
def test_a_close_waits_for_the_disk_only_so_long(nowait):
    rig = Rig()
    rig.adapter, rig.listener = AmqpAdapter(rig.node, AmqpSettings()), Listener("amqp")
    pipe = rig.open_socket()
    pipe.sendall(PROTOCOL_HEADER)
    pipe.sendall(method_frame(0, m.ConnectionStartOk({}, "PLAIN", b"\0guest\0guest")))
    pipe.sendall(method_frame(0, m.ConnectionTuneOk(1, 131072, 1)))
    pipe.sendall(method_frame(0, m.ConnectionOpen("/")))
    pipe.sendall(method_frame(1, m.ChannelOpen()))
    rig.store.commits.hold()

    pipe.sendall(method_frame(1, m.QueueDeclare(queue="q", durable=True, nowait=nowait)))
    pipe.sendall(method_frame(0, m.ConnectionClose()))

    rig.clock.advance(COMMIT_MS - 1)
    assert not pipe.closed
    rig.clock.advance(1)
    assert pipe.closed
