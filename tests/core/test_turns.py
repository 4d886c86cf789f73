"""One busy publisher cannot make a turn of the loop last as long as it likes."""

from broker.journal import CONGESTED_BYTES, WRITER_BYTES
from protocols.link import LARGE_READ_BYTES
from tests.mqtt.rig import Rig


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
