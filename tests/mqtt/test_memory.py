"""Large messages and the memory budget, as MQTT clients meet them."""

import pytest

from broker.memory.process import cgroup_limits
from broker.settings.declaration import MB
from tests.mqtt.rig import Rig
from tests.mqtt.wire import PUBACK, PUBREC, Will

LARGE = bytes(range(256)) * 4096


@pytest.fixture
def rig():
    rig = Rig(max_memory_bytes=16 * MB)
    rig.clock.advance(250)
    return rig


def fills_after_one_write(client):
    pipe = client.socket
    write = pipe.writelines

    def write_once(pieces):
        write(pieces)
        pipe.writelines = write
        pipe.protocol.pause_writing()

    pipe.writelines = write_once
    return client


def test_sockets_share_a_large_body_and_take_it_as_they_drain(rig):
    readers = [fills_after_one_write(rig.subscribed("t", 0)) for _ in range(20)]

    rig().publish("t", LARGE)

    assert len(LARGE) <= rig.node.memory.output.size < 2 * len(LARGE)
    assert all(0 < len(reader.socket.unread) < len(LARGE) for reader in readers)
    for reader in readers:
        reader.socket.protocol.resume_writing()
        assert reader.receive().payload == LARGE
    assert rig.node.memory.output.size == 0


def test_sessions_with_their_own_identifiers_share_a_stored_body(rig):
    identifiers = {"a": [1], "b": [268_435_455], "c": [5, 6], "d": [1, 2, 3]}
    for name, own in identifiers.items():
        client = rig.persistent(name)
        for text, identifier in zip(("t", "+", "#"), own, strict=False):
            client.subscribe(text, subscription_id=identifier)
        client.leave()
    rig().publish("t", LARGE)
    rig.restart()

    logs = rig.store.open("default")._contents.logs.values()
    assert len({id(entry.data) for log in logs for entry in log.read(0, 1)}) == 2
    for name, own in identifiers.items():
        message = rig.persistent(name).receive()
        assert (message.payload, message.properties["subscription_id"]) == (LARGE, own)


def test_a_reader_that_has_stopped_is_dropped_only_once_others_wait(rig):
    stuck = [fills_after_one_write(rig.subscribed(f"t/{n}", 0)) for n in range(4)]
    healthy, writer = rig.subscribed("other", 1), rig()
    for number in range(3):
        writer.publish(f"t/{number}", bytes([number]) + LARGE)
    rig.clock.advance(20_000)
    assert not any(reader.socket.closed for reader in stuck)

    writer.publish("t/3", LARGE)
    writer.publish("other", b"late" + LARGE)
    assert not healthy.socket.unread
    rig.clock.advance(250)

    assert healthy.receive().payload == b"late" + LARGE
    assert not stuck[-1].socket.closed


def test_large_publishers_take_turns_and_small_ones_do_not_wait(rig):
    writers = [rig() for _ in range(4)]
    packets = [writer.publish_packet("t", LARGE, 1, id=1) for writer in writers]
    for writer, packet in zip(writers, packets, strict=True):
        writer.send(packet[:1000])
    rig.clock.advance(250)

    assert [writer.socket.reading for writer in writers] == [True, False, False, False]
    assert "large messages wait" in rig.node.memory.alarm
    rig().publish("t", b"small")
    for writer, packet in zip(writers, packets, strict=True):
        writer.send(packet[1000:])
        writer.expect(PUBACK)
    assert rig.node.memory.intake == 0


def test_a_sender_that_stops_half_way_does_not_keep_others_waiting(rig):
    stuck, other = rig(), rig()
    stuck.send(stuck.publish_packet("t", LARGE, 1, id=1)[:1000])
    packet = other.publish_packet("t", LARGE, 1, id=1)
    other.send(packet[:1000])
    other.send(packet[1000:])

    rig.clock.advance(10_500)

    assert stuck.socket.closed
    other.expect(PUBACK)


def test_over_the_budget_publishers_wait_while_readers_go_on(rig):
    rig.persistent("reader").subscribe("t")
    rig.persistent("reader").leave()
    writer = rig()
    for number in range(5):
        writer.publish("t", bytes([number]) + LARGE)
    rig.node.resident_bytes = lambda: 17 * MB
    rig.clock.advance(250)

    writer.send(writer.publish_packet("t", b"last", 1, id=9))
    assert not writer.socket.unread
    assert "publishers wait" in rig.node.memory.alarm

    assert len(rig.persistent("reader").payloads(5)) == 5
    rig.clock.advance(6000)
    writer.expect(PUBACK)
    assert rig.node.memory.alarm == ""


def test_the_limit_of_a_container_or_a_service_is_found(tmp_path):
    files = {
        "proc/self/cgroup": "0::/system.slice/triwire.service\n",
        "sys/fs/cgroup/memory.max": "max\n",
        "sys/fs/cgroup/system.slice/memory.max": "4000\n",
        "sys/fs/cgroup/system.slice/triwire.service/memory.max": "1000\n",
        "sys/fs/cgroup/system.slice/other.service/memory.max": "5\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)

    assert sorted(cgroup_limits(tmp_path)) == [1000, 4000]


@pytest.mark.parametrize("crash", [False, True])
def test_wills_wait_their_turn_where_they_are_stored(crash):
    rig, names = Rig(), [str(number) for number in range(200)]
    rig.queue(subscriptions=["last"])
    for name in names:
        rig.persistent(name, will=Will("last", name.ljust(20_000).encode(), qos=1))
    rig.stepping = True

    for pipe in rig.pipes:
        pipe.protocol.connection_lost(None)
    waiting = len(rig.namespace.sessions.due_wills)
    assert waiting > 50
    assert rig.namespace.shard.journal.size < (len(names) - waiting + 10) * 20_000
    back = rig.dial()
    back.send(back.connect_packet(names[-1], clean=False, will=Will("other"), session_expiry=60))
    rig.stepping = False
    rig.crash() if crash else rig.clock.run()

    assert sorted(map(int, rig.drain())) == list(range(len(names)))
    assert len(rig.stored_keys("will")) == (not crash)


def test_deliveries_that_wait_behind_an_answer_leave_the_backlog_in_its_queue():
    rig = Rig()
    queue = rig.queue("deep", durable=False)
    client = rig.persistent("c")
    client.subscribe("own", 0)
    client.subscribe("$queue/deep", 0)
    bodies = [f"{number:10000}" for number in range(500)]
    rig.store.commits.hold()
    client.send(client.publish_packet("own", b"x", 2, id=1))

    rig.publish(*bodies, key="deep", durable=False)

    assert not client.socket.unread
    assert queue.ready > 350
    rig.store.commits.release()
    client.expect(PUBREC)
    assert client.payloads(501) == [b"x", *map(str.encode, bodies)]
