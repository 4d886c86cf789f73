"""Each stated limit: the refusal names its setting, and other clients are still served."""

import pytest

from broker.sessions.inflight import INFLIGHT_BYTES
from tests.mqtt.rig import Rig
from tests.mqtt.wire import DISCONNECT, PUBREC, SUBACK, varint

DEEP = "/".join("a" * 9)


@pytest.mark.parametrize(
    ("setting", "value", "build", "reason"),
    [
        ("max_message_bytes", 100, lambda c: c.publish_packet("a", b"x" * 101), 0x95),
        ("max_message_bytes", 100, lambda c: b"\x30" + varint(200_000_000), 0x95),
        ("mqtt_max_header_bytes", 1024, lambda c: b"\x82" + varint(2000), 0x95),
        (
            "mqtt_max_header_bytes",
            1024,
            lambda c: c.publish_packet("a", user=[("k", "v")] * 200),
            0x95,
        ),
        ("max_subject_levels", 8, lambda c: c.publish_packet(DEEP), 0x90),
        ("mqtt_max_topic_aliases", 0, lambda c: c.publish_packet("a", alias=1), 0x94),
        (
            "mqtt_receive_maximum",
            2,
            lambda c: b"".join(c.publish_packet("a", qos=2) for _ in range(3)),
            0x93,
        ),
    ],
)
def test_a_packet_past_a_limit_closes_its_connection(setting, value, build, reason):
    """5: MQTT-3.2.2-15, MQTT-3.2.2-18, MQTT-3.3.4-7."""
    rig = Rig(**{setting: value})
    client, other = rig(), rig()
    client.send(build(client))
    *answers, last = client.until_closed()
    assert {answer.kind for answer in answers} <= {PUBREC}
    assert (last.kind, last.reason) == (DISCONNECT, reason)
    assert setting in last.properties["reason_string"]
    assert other.drain() == []


def test_connack_states_the_limits_and_a_message_at_the_limit_passes():
    rig = Rig(max_message_bytes=5000, mqtt_max_header_bytes=1024, mqtt_receive_maximum=9)
    client = rig.subscribed("a")
    told = {"maximum_packet": 6024, "alias_maximum": 64, "receive_maximum": 9}
    assert client.connack.properties == told
    client.publish("a", b"x" * 5000)
    assert len(client.receive().payload) == 5000


@pytest.mark.parametrize("version", [3, 4])
def test_the_receive_maximum_binds_no_client_that_cannot_be_told_it(version):
    client = Rig(version, mqtt_receive_maximum=2)()
    client.send(*[client.publish_packet("a", qos=2) for _ in range(5)])
    assert [client.expect(PUBREC).id for _ in range(5)] == [1, 2, 3, 4, 5]


def test_a_large_connect_is_refused_by_its_header():
    client = Rig(max_login_bytes=4096).dial()
    client.send(b"\x10" + varint(4096))
    assert client.until_closed() == []


@pytest.mark.parametrize(
    ("setting", "value", "text", "reason"),
    [("max_subscriptions", 1, "b", 0x97), ("max_subject_levels", 8, DEEP.replace("a", "+"), 0x8F)],
)
def test_a_filter_past_a_limit_fails_alone(setting, value, text, reason):
    client = Rig(**{setting: value}).subscribed("a")
    client.send(client.subscribe_packet((text, 1), ("a", 2)))
    answer = client.expect(SUBACK)
    assert answer.reasons == [reason, 2]
    assert setting in answer.properties["reason_string"]


def test_a_filter_packed_with_wildcards_is_matched_level_by_level():
    rig = Rig()
    reader, writer = rig.subscribed("+/" * 250 + "end"), rig()
    for last in ("other", "end"):
        writer.publish("x/" * 250 + last)
    assert [got.topic[-4:] for got in reader.drain()] == ["/end"]


@pytest.mark.parametrize("limit", [{"mqtt_max_queued_messages": 3}, {"mqtt_max_queued_bytes": 3}])
@pytest.mark.parametrize("ending", [lambda rig: None, Rig.restart])
def test_a_full_session_drops_its_oldest_but_finishes_what_it_began(limit, ending):
    rig = Rig(**limit)
    reader = rig.persistent("c")
    reader.subscribe("a", 2)
    rig().publish("a", b"0", 2)
    reader.peek()
    reader.vanish()
    ending(rig)
    writer = rig()
    assert {writer.publish("a", b"%d" % number).reason for number in range(1, 10)} == {0}
    assert rig.namespace.sessions.by_name["c"].queue.ready == 3
    assert rig.persistent("c").payloads(3) == [b"0", b"8", b"9"]
    assert rig.namespace.shard.discards["maxlen"] == 7


@pytest.mark.parametrize("qos", [0, 1])
def test_a_stalled_subscriber_costs_bounded_memory_and_delays_nobody(qos):
    rig = Rig(cache_bytes=100_000)
    stalled, healthy, writer = rig.subscribed("a"), rig.subscribed("a"), rig()
    stalled.socket.protocol.pause_writing()
    bodies = [b"%010d" % number * 1000 for number in range(200)]
    for body in bodies:
        writer.publish("a", body, qos)
        assert healthy.receive().payload == body
    assert (rig.node.memory.ready_bytes < 200_000, stalled.socket.unread) == (True, b"")
    stalled.socket.protocol.resume_writing()
    assert stalled.payloads(200) == bodies


def test_a_client_that_never_acknowledges_is_sent_a_bounded_number_of_bytes():
    rig = Rig()
    reader, writer = rig.subscribed("a"), rig()
    for _ in range(6):
        writer.publish("a", bytes(INFLIGHT_BYTES // 4))
    reader.ping()
    assert len(reader.early) == 4
    assert len(reader.drain()) == 6


def test_with_no_room_to_store_nothing_is_acknowledged_and_readers_go_on():
    """3.1.1: MQTT-4.8.0-2."""
    rig = Rig()
    reader, new, old = rig.subscribed("a"), rig(), rig(version=4)
    rig.namespace.set_refusal("the broker's disk is low")
    answer = new.publish("a", b"refused")
    assert (answer.reason, answer.properties) == (
        0x97,
        {"reason_string": rig.namespace.shard.refusal},
    )
    old.send(old.publish_packet("a", b"refused", 1))
    assert old.until_closed() == []
    new.publish("a", b"passing", 0, retain=True)
    assert reader.receive().payload == b"passing"
    rig.namespace.set_refusal("")
    assert rig.subscribed("a").drain() == []
