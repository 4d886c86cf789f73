"""Version 5's message properties, expiry, topic aliases and size limits."""

import pytest

from compat.waiting import outrun
from tests.mqtt.wire import PUBCOMP, PUBREC, PUBREL, Will, frame

GIVEN = {
    "payload_format": 1,
    "content_type": "application/json",
    "response_topic": "replies/é",
    "correlation": b"\0\xff",
    "user": [("b", "2"), ("a", "1"), ("b", "2"), ("", "")],
}


@pytest.mark.parametrize("qos", [0, 1, 2])
def test_properties_are_forwarded_unaltered_live_and_retained(connect5, name, qos):
    """5: MQTT-3.3.2-4, MQTT-3.3.2-15, MQTT-3.3.2-16, MQTT-3.3.2-17, MQTT-3.3.2-18,
    MQTT-3.3.2-20.
    """
    reader = connect5.subscribed(name, 2)
    connect5().publish(name, b"{}", qos, retain=True, **GIVEN)
    assert reader.receive().properties == GIVEN
    assert connect5.subscribed(name, 2).receive().properties == GIVEN


@pytest.mark.own
def test_messages_expire_while_they_wait_unless_their_delivery_has_begun(connect5, name):
    """5: MQTT-3.3.2-5, MQTT-3.3.2-6, MQTT-4.3.3-7, MQTT-4.3.3-13."""
    reader, writer = connect5.persistent(name), connect5()
    reader.subscribe(name, 2)

    def begin_delivery(expiry_ms):
        writer.publish(name, b"begun", 2, message_expiry=expiry_ms // 1000)
        return reader.peek(), expiry_ms // 1000

    begun, expiry = outrun(2000, begin_delivery)
    reader.vanish()
    writer.publish(name, b"stale", message_expiry=1)
    writer.publish(name, b"fresh", message_expiry=600)
    writer.publish(f"{name}/kept", b"stale", retain=True, message_expiry=1)
    writer.send(writer.publish_packet(f"{name}/slow", b"stale", 2, id=8, message_expiry=1))
    writer.expect(PUBREC)

    alarm = Will(f"{name}/alarm", properties={"will_delay": expiry})
    writer.subscribe(alarm.topic)
    connect5(will=alarm, session_expiry=60).drop()
    writer.receive()

    writer.answer(PUBREL, 8)
    assert writer.expect(PUBCOMP).reason == 0
    assert connect5.subscribed(f"{name}/kept").drain() == []
    *again, fresh = connect5.persistent(name).drain()
    assert (fresh.payload, 0 < fresh.properties["message_expiry"] < 600) == (b"fresh", True)
    assert [(got.id, got.payload) for got in again] == [(begun.id, b"begun")]


def test_every_alias_up_to_the_maximum_is_accepted_and_can_be_remapped(connect5, name):
    """5: MQTT-3.3.2-12."""
    reader, writer = connect5.subscribed(f"{name}/#"), connect5()
    highest = writer.connack.properties["alias_maximum"]
    sent = [("/a", 1), ("/b", highest), ("", 1), ("", highest), ("/c", 1), ("", 1)]
    for ending, alias in sent:
        writer.publish(ending and name + ending, b"x", 0, alias=alias, content_type="t")
    got = reader.drain()
    assert [one.topic.removeprefix(name) for one in got] == ["/a", "/b", "/a", "/b", "/c", "/c"]
    assert [one.properties for one in got] == [{"content_type": "t"}] * 6


@pytest.mark.parametrize("maximum", [0, 2])
def test_aliases_sent_to_a_client_stay_within_its_maximum(connect5, name, maximum):
    """5: MQTT-3.1.2-26, MQTT-3.1.2-27, MQTT-3.3.2-8, MQTT-3.3.2-11."""
    reader, writer = connect5.subscribed(f"{name}/#", alias_maximum=maximum), connect5()
    topics, known = [f"{name}/{level}" for level in "abcabcdda"], {}
    for topic in topics:
        writer.publish(topic)
        got = reader.receive()
        alias = got.properties.get("alias")
        assert alias is None or 1 <= alias <= maximum
        assert (got.topic or known[alias]) == topic
        known[alias] = topic


@pytest.mark.parametrize("qos", [0, 1, 2])
def test_a_message_too_large_for_the_client_is_passed_over(connect5, name, qos):
    """5: MQTT-3.1.2-24, MQTT-3.1.2-25."""
    reader = connect5.subscribed(name, qos, maximum_packet=150)
    writer = connect5()
    writer.publish(name, b"x" * 150, qos)
    writer.publish(name, b"small", qos)
    assert reader.receive().payload == b"small"


@pytest.mark.own
def test_a_reason_string_is_left_out_where_it_would_not_fit(connect5):
    """5: MQTT-3.2.2-19, MQTT-3.4.2-2, MQTT-3.5.2-2, MQTT-3.9.2-1, MQTT-3.14.2-3.

    No reply ever has a user property, and PUBREL, PUBCOMP and UNSUBACK have no reason string.
    That meets MQTT-3.2.2-20, MQTT-3.4.2-3, MQTT-3.5.2-3, MQTT-3.6.2-2, MQTT-3.6.2-3, MQTT-3.7.2-2,
    MQTT-3.7.2-3, MQTT-3.9.2-2, MQTT-3.11.2-1, MQTT-3.11.2-2 and MQTT-3.14.2-4.
    """
    assert "$SYS" in connect5().publish("$SYS/mine").properties["reason_string"]
    client = connect5(maximum_packet=24)
    answers = [client.publish("$SYS/mine", qos=qos) for qos in (1, 2)]
    client.send(client.subscribe_packet(("$queue/there-is-no-such-queue", 1)))
    answers += [client.read(), client.unsubscribe("nothing")]
    client.answer(PUBREL, 9)
    client.send(frame(0xF0))
    answers += [
        *client.until_closed(),
        connect5.attempt(maximum_packet=24, auth_method="X").connack,
    ]
    assert [answer.properties for answer in answers] == [{}] * 7


@pytest.mark.own
def test_a_client_can_decline_reason_strings(connect5):
    """5: MQTT-3.1.2-29."""
    client = connect5(request_problems=0)
    client.send(client.subscribe_packet(("$queue/there-is-no-such-queue", 1)))
    assert client.read().properties == client.publish("$SYS/mine").properties == {}
