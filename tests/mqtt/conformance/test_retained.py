"""Retained messages."""

import pytest

from tests.mqtt.wire import RETAIN_AS_PUBLISHED, RETAINED_IF_NEW, RETAINED_NEVER


def summary(messages):
    return [(got.payload, got.retain) for got in messages]


@pytest.mark.parametrize("qos", [0, 1, 2])
def test_the_last_retained_message_is_sent_to_a_new_subscription(connect, name, qos):
    """3.1.1: MQTT-3.3.1-5, MQTT-3.3.1-6, MQTT-3.3.1-7, MQTT-3.3.1-8, MQTT-3.1.2-7.

    5: MQTT-3.3.1-5, MQTT-3.3.1-9.
    """
    writer = connect()
    writer.publish(name, b"old", retain=True)
    writer.publish(name, b"new", qos, retain=True)
    writer.leave()
    (got,) = connect.subscribed(name, 2).drain()
    assert (got.topic, got.payload, got.qos, got.retain) == (name, b"new", qos, True)


def test_a_retained_message_is_lowered_to_the_granted_qos(connect, name):
    """3.1.1: MQTT-3.8.4-6. 5: MQTT-3.8.4-8."""
    connect().publish(name, b"kept", 2, retain=True)
    assert connect.subscribed(name, 0).receive().qos == 0


@pytest.mark.parametrize("qos", [0, 1])
def test_an_existing_subscriber_sees_no_retain_flag(connect, name, qos):
    """3.1.1: MQTT-3.3.1-9. 5: MQTT-3.3.1-12."""
    reader = connect.subscribed(name)
    connect().publish(name, b"live", qos, retain=True)
    assert summary(reader.drain()) == [(b"live", False)]


@pytest.mark.parametrize("qos", [0, 1])
def test_retain_as_published_keeps_the_flag(connect5, name, qos):
    """5: MQTT-3.3.1-13."""
    reader, writer = connect5.subscribed(name, 1 | RETAIN_AS_PUBLISHED), connect5()
    writer.publish(name, b"kept", qos, retain=True)
    writer.publish(name, b"passing", qos)
    assert summary(reader.drain()) == [(b"kept", True), (b"passing", False)]


def test_an_empty_payload_is_delivered_and_clears_the_retained_message(connect, name):
    """3.1.1: MQTT-3.3.1-10, MQTT-3.3.1-11. 5: MQTT-3.3.1-6, MQTT-3.3.1-7."""
    reader, writer = connect.subscribed(name), connect()
    writer.publish(name, b"kept", retain=True)
    writer.publish(name, b"", retain=True)
    assert reader.payloads(2) == [b"kept", b""]
    assert connect.subscribed(name).drain() == []


def test_an_ordinary_message_leaves_the_retained_one_alone(connect, name):
    """3.1.1: MQTT-3.3.1-12. 5: MQTT-3.3.1-8."""
    writer = connect()
    writer.publish(name, b"kept", retain=True)
    writer.publish(name, b"passing")
    writer.publish(name, b"")
    assert summary(connect.subscribed(name).drain()) == [(b"kept", True)]


def test_subscribing_again_sends_the_retained_message_again(connect, name):
    """3.1.1: MQTT-3.8.4-3. 5: MQTT-3.8.4-4."""
    connect().publish(name, b"kept", retain=True)
    reader = connect.subscribed(name)
    assert reader.receive().retain
    reader.subscribe(name)
    assert summary(reader.drain()) == [(b"kept", True)]


@pytest.mark.parametrize(("handling", "count"), [(RETAINED_IF_NEW, 1), (RETAINED_NEVER, 0)])
def test_retain_handling_limits_when_they_are_sent(connect5, name, handling, count):
    """5: MQTT-3.3.1-10, MQTT-3.3.1-11."""
    connect5().publish(name, b"kept", retain=True)
    reader = connect5.subscribed(name, 1 | handling)
    reader.subscribe(name, 1 | handling)
    assert len(reader.drain()) == count


@pytest.mark.parametrize(
    ("ending", "matched"),
    [
        ("/#", ["", "/a.1/b", "/a/1/b", "/a/1/b/x", "/a/1/c", "/a/2/b/y/z", "/ab"]),
        ("/a/+/b/#", ["/a/1/b", "/a/1/b/x", "/a/2/b/y/z"]),
        ("/+/b", ["/a.1/b"]),
        ("/a", []),
    ],
)
def test_a_wildcard_finds_retained_messages_on_every_branch(connect4, name, ending, matched):
    """3.1.1: MQTT-3.3.1-6. 5: MQTT-3.3.1-9."""
    writer = connect4()
    for topic in ["", "/a.1/b", "/a/1/b", "/a/1/b/x", "/a/1/c", "/a/2/b/y/z", "/ab", "x/a"]:
        writer.publish(name + topic, b"at " + topic.encode(), retain=True)
    got = sorted((one.topic, one.payload) for one in connect4.subscribed(name + ending).drain())
    assert got == [(name + topic, b"at " + topic.encode()) for topic in matched]


def test_a_leading_wildcard_skips_retained_dollar_topics(connect, name):
    """3.1.1: MQTT-4.7.2-1. 5: MQTT-4.7.2-1."""
    connect().publish(f"$app/{name}", b"hidden", retain=True)
    assert connect.subscribed(f"+/{name}").drain() == []
    assert connect.subscribed(f"$app/{name}").receive().payload == b"hidden"


@pytest.mark.parametrize("qos", [1, 2])
def test_a_retained_message_is_in_flight_like_any_other(connect, name, qos):
    """3.1.1: MQTT-4.4.0-1. 5: MQTT-4.4.0-1."""
    connect().publish(name, b"kept", qos, retain=True)
    reader = connect.persistent(name)
    reader.subscribe(name, qos)
    first = reader.peek()
    reader.vanish()
    reader = connect.persistent(name)
    again = reader.receive()
    assert (again.id, again.dup, again.retain) == (first.id, True, True)
    reader.leave()
    assert connect.persistent(name).drain() == []


def test_a_retained_message_is_never_sent_after_a_newer_one(connect, name):
    """3.1.1: MQTT-4.6.0-6. 5: MQTT-4.6.0-5."""
    client = connect()
    client.publish(name, b"old", retain=True)
    client.send(client.subscribe_packet((name, 0)), client.publish_packet(name, b"new"))
    assert client.read().reasons == [0]
    assert client.payloads(2) == [b"old", b"new"]
