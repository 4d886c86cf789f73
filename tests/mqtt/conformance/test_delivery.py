"""PUBLISH and its acknowledgements at each QoS, and what is sent again after a reconnect."""

import pytest

from tests.mqtt.wire import PINGRESP, PUBACK, PUBCOMP, PUBLISH, PUBREC, PUBREL


@pytest.mark.parametrize("granted", [0, 1, 2])
def test_a_message_arrives_at_the_lower_of_its_own_and_the_granted_qos(connect, name, granted):
    """3.1.1: MQTT-3.8.4-6, MQTT-3.3.4-1, MQTT-2.3.1-5, MQTT-4.3.1-1, MQTT-4.5.0-1, MQTT-3.3.2-3.

    5: MQTT-3.8.4-8, MQTT-3.3.4-1, MQTT-2.2.1-2, MQTT-4.3.1-1, MQTT-4.3.2-2, MQTT-4.3.3-2,
    MQTT-4.5.0-1, MQTT-3.3.2-3.
    """
    reader, writer = connect.subscribed(name, granted), connect()
    for qos in range(3):
        writer.publish(name, b"body", qos)
        got = reader.receive()
        assert (got.topic, got.payload, got.dup) == (name, b"body", False)
        assert got.qos == min(qos, granted)


@pytest.mark.parametrize(("sent", "read"), [(4, 5), (5, 4), (3, 5)])
@pytest.mark.parametrize("qos", [0, 1])
def test_versions_read_each_other(connect5, name, sent, read, qos):
    reader = connect5.subscribed(name, version=read)
    connect5(version=sent).publish(name, b"body", qos, content_type="text/plain")
    got = reader.receive()
    assert (got.topic, got.payload, got.qos, got.properties) == (name, b"body", qos, {})


@pytest.mark.parametrize(("qos", "kind"), [(1, PUBACK), (2, PUBREC)])
def test_acknowledgements_carry_the_identifier_and_keep_the_order(connect, name, qos, kind):
    """3.1.1: MQTT-2.3.1-6, MQTT-4.3.2-2, MQTT-4.6.0-2, MQTT-4.6.0-3.

    5: MQTT-2.2.1-5, MQTT-4.3.2-4, MQTT-4.3.3-8, MQTT-3.4.2-1, MQTT-3.5.2-1.
    """
    client, ids = connect(), [700, 3, 65535, 256]
    client.send(*[client.publish_packet(name, qos=qos, id=number) for number in ids])
    answers = [client.expect(kind) for _ in ids]
    assert [answer.id for answer in answers] == ids
    assert {answer.reason for answer in answers} <= {0, 0x10}


def test_an_acknowledged_identifier_starts_a_new_message_and_dup_is_not_passed_on(connect, name):
    """3.1.1: MQTT-4.3.2-2, MQTT-4.3.3-2, MQTT-3.3.1-3.

    5: MQTT-4.3.2-5, MQTT-4.3.3-12, MQTT-3.3.1-3.
    """
    reader, writer = connect.subscribed(name, 2), connect()
    for qos in (1, 1, 2, 2):
        writer.publish(name, b"again", qos, id=7, dup=True)
    assert [(got.qos, got.dup) for got in reader.drain()] == [(1, False)] * 2 + [(2, False)] * 2


def test_a_qos_2_publish_repeated_before_pubrel_is_delivered_once(connect, name):
    """3.1.1: MQTT-4.3.3-2. 5: MQTT-4.3.3-10, MQTT-4.3.3-11, MQTT-3.7.2-1."""
    reader, writer = connect.subscribed(name, 2), connect()
    for dup in (False, True):
        writer.send(writer.publish_packet(name, b"once", 2, id=9, dup=dup))
        assert writer.expect(PUBREC).id == 9
    writer.answer(PUBREL, 9)
    done = writer.expect(PUBCOMP)
    assert (done.id, done.reason) == (9, 0)
    assert [got.payload for got in reader.drain()] == [b"once"]


def test_a_qos_2_identifier_is_remembered_across_connections(connect, name):
    """3.1.1: MQTT-4.3.3-2, MQTT-4.1.0-1. 5: MQTT-4.3.3-10."""
    reader, writer = connect.subscribed(name, 2), connect.persistent(name)
    writer.send(writer.publish_packet(name, b"once", 2, id=9))
    writer.expect(PUBREC)
    writer.vanish()
    connect.persistent(name).publish(name, b"once", 2, id=9, dup=True)
    assert [got.payload for got in reader.drain()] == [b"once"]


def test_an_unknown_pubrel_is_still_completed(connect):
    """3.1.1: MQTT-4.3.3-2. 5: MQTT-4.3.3-11."""
    client = connect()
    client.answer(PUBREL, 77)
    assert client.expect(PUBCOMP).id == 77


def test_a_refused_qos_2_identifier_is_free_again(connect5, name):
    """5: MQTT-4.3.3-9."""
    reader, writer = connect5.subscribed(name), connect5()
    assert writer.publish("$SYS/mine", b"refused", 2, id=5).reason == 0x87
    writer.publish(name, b"new", 2, id=5)
    assert reader.receive().payload == b"new"


def test_a_refused_publish_is_acknowledged_but_not_forwarded_before_version_5(connect4, name):
    """3.1.1: MQTT-3.3.5-2."""
    reader = connect4.subscribed(f"$SYS/{name}")
    assert connect4().publish(f"$SYS/{name}", b"forged").kind == PUBACK
    assert reader.drain() == []


@pytest.mark.parametrize("qos", [1, 2])
def test_messages_in_flight_have_distinct_identifiers(connect, name, qos):
    """3.1.1: MQTT-2.3.1-4, MQTT-4.3.2-1, MQTT-4.3.3-1.

    5: MQTT-2.2.1-4, MQTT-4.3.2-1, MQTT-4.3.3-1.
    """
    reader, writer = connect.subscribed(name, qos), connect()
    for _ in range(10):
        writer.publish(name, qos=qos, id=1)
    assert len({reader.peek().id for _ in range(10)}) == 10


@pytest.mark.parametrize("qos", [0, 1, 2])
def test_messages_keep_their_order(connect, name, qos):
    """3.1.1: MQTT-4.6.0-5, MQTT-4.6.0-6. 5: MQTT-4.6.0-5, MQTT-4.6.0-6."""
    reader, writer = connect.subscribed(name, min(qos, 1)), connect()
    bodies = [b"%d" % number for number in range(40)]
    for body in bodies:
        writer.publish(name, body, qos)
    assert reader.payloads(40) == bodies


@pytest.mark.parametrize("qos", [1, 2])
def test_unacknowledged_messages_are_sent_again_in_order_as_duplicates(connect, name, qos):
    """3.1.1: MQTT-4.4.0-1, MQTT-3.3.1-1, MQTT-4.6.0-1, MQTT-4.3.2-1, MQTT-4.3.3-1.

    5: MQTT-4.4.0-1, MQTT-3.3.1-1, MQTT-4.3.2-3, MQTT-4.3.3-3.
    """
    reader, writer = connect.persistent(name), connect()
    reader.subscribe(name, qos)
    for body in (b"a", b"b", b"c", b"d"):
        writer.publish(name, body, qos)
    first = [reader.peek() for _ in range(4)]
    reader.acknowledge(first.pop(0))
    reader.vanish()
    again = connect.persistent(name).drain()
    assert [(got.id, got.payload, got.dup) for got in again] == [
        (got.id, got.payload, True) for got in first
    ]


def test_after_pubrec_the_pubrel_is_sent_again_and_not_the_message(connect, name):
    """3.1.1: MQTT-4.3.3-1, MQTT-4.4.0-1, MQTT-4.6.0-4.

    5: MQTT-4.3.3-4, MQTT-4.3.3-5, MQTT-4.3.3-6, MQTT-3.6.2-1.
    """
    reader, writer = connect.persistent(name), connect()
    reader.subscribe(name, 2)
    writer.publish(name, b"a", 2)
    writer.publish(name, b"b", 2)
    ids = [reader.peek().id, reader.peek().id]
    for number in ids:
        reader.answer(PUBREC, number)
    assert [reader.expect(PUBREL).id for _ in ids] == ids
    reader.vanish()
    reader = connect.persistent(name)
    assert [(got.kind, got.id) for got in (reader.read(), reader.read())] == [
        (PUBREL, number) for number in ids
    ]
    for number in ids:
        reader.answer(PUBCOMP, number)
    assert reader.drain() == []


@pytest.mark.parametrize(("qos", "kind"), [(1, PUBACK), (2, PUBREC)])
def test_a_message_that_the_client_refuses_is_not_sent_again(connect5, name, qos, kind):
    """5: MQTT-4.4.0-2."""
    reader = connect5.persistent(name)
    reader.subscribe(name, qos)
    connect5().publish(name, b"unwanted", qos)
    reader.answer(kind, reader.peek().id, 0x80)
    reader.ping()
    reader.vanish()
    assert connect5.persistent(name).drain() == []


@pytest.mark.parametrize("qos", [1, 2])
def test_no_more_than_receive_maximum_are_in_flight(connect5, name, qos):
    """5: MQTT-3.3.4-9, MQTT-3.3.4-10, MQTT-4.9.0-1, MQTT-4.9.0-2, MQTT-4.9.0-3."""
    reader, writer = connect5.subscribed(name, qos, receive_maximum=2), connect5()
    for body in (b"a", b"b", b"c"):
        writer.publish(name, body, qos)
    first, _ = reader.peek(), reader.peek()
    assert reader.subscribe(f"{name}/other") == 1
    assert (reader.ping().kind, reader.early) == (PINGRESP, [])
    reader.acknowledge(first)
    assert reader.peek().payload == b"c"


@pytest.mark.own
def test_a_full_window_is_resent_within_the_new_window_and_delivery_goes_on(connect5, name):
    """5: MQTT-4.4.0-1, MQTT-3.3.4-9."""
    reader, writer = connect5.persistent(name, receive_maximum=3), connect5()
    reader.subscribe(name)
    bodies = [b"%d" % number for number in range(6)]
    for body in bodies:
        writer.publish(name, body)
    assert [reader.peek().payload for _ in range(3)] == bodies[:3]
    reader.vanish()
    reader = connect5.persistent(name, receive_maximum=1)
    for number, body in enumerate(bodies):
        got = reader.peek()
        reader.ping()
        assert (got.payload, got.dup, reader.early) == (body, number < 3, [])
        reader.acknowledge(got)


@pytest.mark.parametrize("size", [0, 127, 128, 16384, 70_000, 2_100_000])
def test_a_payload_of_any_length_arrives_intact(connect, name, size):
    reader, body = connect.subscribed(name), (bytes(range(251)) * (size // 251 + 1))[:size]
    connect().publish(name, body)
    assert reader.receive().payload == body


def test_packets_may_arrive_a_byte_at_a_time(connect, name):
    reader, writer = connect.subscribed(name), connect()
    for byte in writer.publish_packet(name, b"x" * 200, 1):
        writer.send(bytes([byte]))
    got = reader.receive()
    assert (got.kind, got.payload) == (PUBLISH, b"x" * 200)
