"""One busy publisher cannot make a turn of the loop last as long as it likes."""

import pytest

from broker.journal import CONGESTED_BYTES, WRITER_BYTES
from protocols.amqp.codec.frames import content_frames, method_frame
from protocols.amqp.codec.methods import BasicPublish
from protocols.link import LARGE_READ_BYTES
from tests.fuzz.stage import AMQP_OPENING, Stage
from tests.mqtt.rig import Rig

BURST = 100


def test_a_socket_waits_a_turn_after_a_large_read_that_took_time(monkeypatch):
    rig = Rig()
    writer, publish = rig(), rig.space.sessions.publish

    def slowly(*arguments):
        rig.clock.time += 1
        return publish(*arguments)

    monkeypatch.setattr(rig.space.sessions, "publish", slowly)
    rig.stepping = True

    writer.send(writer.publish_packet("a", b"small"))
    assert writer.socket.reading
    writer.send(writer.publish_packet("a", bytes(LARGE_READ_BYTES)))
    assert not writer.socket.reading
    rig.clock.run()
    assert writer.socket.reading


def test_a_commit_is_congested_by_the_number_of_queues_in_it(world):
    names = [world.queue(f"q{n}").name for n in range(CONGESTED_BYTES // WRITER_BYTES)]

    for name in names:
        world.offer("", name)

    assert world.space.journal.congested


@pytest.fixture
def stage(monkeypatch):
    """Each publish takes a millisecond, and the clock runs only when told to."""
    stage = Stage()
    publish = stage.space.router.publish

    def slowly(*arguments):
        stage.clock.time += 1
        return publish(*arguments)

    monkeypatch.setattr(stage.space.router, "publish", slowly)
    return stage


def burst(stage, protocol):
    """A connection that has sent `BURST` numbered messages in one read."""
    bodies = [b"%d" % n + b" " * 1000 for n in range(BURST)]
    if protocol == "mqtt":
        client = stage()
        pipe, packets = client.socket, [client.publish_packet("a", body) for body in bodies]
    else:
        pipe, method = stage.pipe("amqp"), method_frame(1, BasicPublish(routing_key="q"))
        pipe.sendall(b"".join(AMQP_OPENING))
        packets = [method + content_frames(1, b"\0\0", body, 4096) for body in bodies]
    stage.drain()
    pipe.rig.stepping = True
    pipe.sendall(b"".join(packets))
    return pipe


@pytest.mark.parametrize("protocol", ["amqp", "mqtt"])
def test_a_long_read_is_handled_over_several_turns_in_order(stage, protocol):
    pipe = burst(stage, protocol)

    assert 0 < stage.space.queues.by_name["q"].ready < BURST / 4
    assert not pipe.reading
    stage.clock.run()
    assert pipe.reading
    assert list(map(int, stage.drain())) == list(range(BURST))


@pytest.mark.parametrize("protocol", ["amqp", "mqtt"])
def test_what_waits_for_its_turn_is_not_lost_when_the_client_hangs_up(stage, protocol):
    pipe = burst(stage, protocol)

    pipe.protocol.connection_lost(None)

    assert list(map(int, stage.drain())) == list(range(BURST))
