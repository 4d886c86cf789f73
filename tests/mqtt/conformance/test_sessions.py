"""What a session keeps and for how long, and wills."""

import pytest

from tests.mqtt.wire import Will, frame


def test_a_persistent_session_keeps_its_subscriptions_and_collects_messages(connect, name):
    """3.1.1: MQTT-3.1.2-4, MQTT-3.1.2-5, MQTT-3.2.2-2, MQTT-3.2.2-3, MQTT-3.2.0-1, MQTT-4.1.0-1.

    5: MQTT-3.1.2-5, MQTT-3.1.2-6, MQTT-3.1.2-23, MQTT-3.2.2-3, MQTT-3.2.0-1, MQTT-4.5.0-1.
    """
    reader, writer = connect.persistent(name), connect()
    assert not reader.connack.session_present
    reader.subscribe(name, 2)
    reader.leave()
    writer.publish(name, b"one", 1)
    writer.publish(name, b"two", 2)
    reader = connect.persistent(name)
    writer.publish(name, b"three")
    assert reader.connack.session_present
    assert [(got.payload, got.dup) for got in reader.drain()] == [
        (body, False) for body in (b"one", b"two", b"three")
    ]


def test_a_clean_start_discards_the_session(connect, name):
    """3.1.1: MQTT-3.1.2-6, MQTT-3.1.4-3, MQTT-3.2.2-1.

    5: MQTT-3.1.2-4, MQTT-3.1.4-4, MQTT-3.2.2-2.
    """
    reader, writer = connect.persistent(name), connect()
    reader.subscribe(name)
    reader.leave()
    writer.publish(name, b"before")
    reader = connect(name)
    writer.publish(name, b"after")
    assert not reader.connack.session_present
    assert reader.drain() == []


def test_a_clean_session_ends_with_its_connection(connect, name):
    """3.1.1: MQTT-3.1.2-6, MQTT-4.1.0-2. 5: MQTT-4.1.0-2."""
    connect.subscribed(name, client_id=name).leave()
    connect().publish(name, b"to nobody")
    reader = connect.persistent(name)
    assert not reader.connack.session_present
    assert reader.drain() == []


def test_a_clean_session_is_not_resumed_by_a_takeover(connect4, name):
    """3.1.1: MQTT-3.1.2-6."""
    connect4.subscribed(name, client_id=name)
    reader = connect4.persistent(name)
    connect4().publish(name, b"to nobody")
    assert reader.drain() == []


def test_a_session_expires_only_while_it_is_away(connect5, name):
    """5: MQTT-4.1.0-1, MQTT-4.1.0-2, MQTT-3.1.2-8."""
    staying = connect5.subscribed(name, session_expiry=1)
    connect5(name, session_expiry=1, will=Will(name, properties={"will_delay": 3600})).drop()
    assert staying.receive().payload == b"gone"
    assert not connect5.persistent(name).connack.session_present


def test_disconnect_can_end_a_persistent_session(connect5, name):
    """5: MQTT-4.1.0-2."""
    connect5.persistent(name).leave(session_expiry=0)
    assert not connect5.persistent(name).connack.session_present


def test_a_session_resumed_with_no_expiry_delivers_and_then_ends(connect5, name):
    """5: MQTT-3.1.2-5, MQTT-4.1.0-2."""
    reader = connect5.persistent(name)
    reader.subscribe(name)
    reader.leave()
    connect5().publish(name, b"waiting")
    reader = connect5(name, clean=False)
    assert reader.receive().payload == b"waiting"
    reader.leave()
    assert not connect5.persistent(name).connack.session_present


@pytest.mark.parametrize("ending", ["drop", "violation", "takeover"])
def test_a_will_is_published_once_when_the_connection_is_lost(connect, name, ending):
    """3.1.1: MQTT-3.1.2-8, MQTT-3.1.2-10, MQTT-3.1.2-12, MQTT-3.1.2-16.

    5: MQTT-3.1.2-7, MQTT-3.1.2-8, MQTT-3.1.2-10, MQTT-3.1.2-14.
    """
    watcher = connect.subscribed(name, 2)
    client = connect(name, will=Will(name, qos=2))
    if ending == "drop":
        client.drop()
    elif ending == "violation":
        client.send(frame(0x00))
    else:
        connect(name)
    got = watcher.receive()
    assert (got.payload, got.qos, got.retain) == (b"gone", 2, False)
    connect(name).vanish()
    assert watcher.drain() == connect.subscribed(name).drain() == []


def test_a_normal_disconnect_discards_the_will(connect, name):
    """3.1.1: MQTT-3.14.4-3, MQTT-3.1.2-10. 5: MQTT-3.14.4-3, MQTT-3.1.2-10."""
    watcher = connect.subscribed(name)
    connect.persistent(name, will=Will(name)).leave()
    connect(name).leave()
    assert watcher.drain() == []


def test_a_client_can_disconnect_and_ask_for_its_will(connect5, name):
    """5: MQTT-3.1.2-8."""
    watcher = connect5.subscribed(name)
    connect5(will=Will(name)).leave(0x04)
    assert watcher.receive().payload == b"gone"


def test_a_will_can_be_retained(connect, name):
    """3.1.1: MQTT-3.1.2-17. 5: MQTT-3.1.2-15."""
    watcher = connect.subscribed(name)
    connect(will=Will(name, qos=1, retain=True)).drop()
    watcher.receive()
    got = connect.subscribed(name).receive()
    assert (got.payload, got.retain) == (b"gone", True)


def test_a_will_can_be_empty(connect, name):
    watcher = connect.subscribed(name)
    connect(will=Will(name, b"")).drop()
    assert watcher.receive().payload == b""


def test_a_will_keeps_its_properties(connect5, name):
    """5: MQTT-3.1.3-10."""
    given = {"content_type": "text/plain", "correlation": b"\0", "user": [("b", "1"), ("a", "2")]}
    watcher = connect5.subscribed(name)
    connect5(will=Will(name, properties={"will_delay": 0, **given})).drop()
    assert watcher.receive().properties == given


def test_a_delayed_will_is_published_unless_its_client_returns(connect5, name):
    """5: MQTT-3.1.3-9, MQTT-3.1.2-8."""
    watcher = connect5.subscribed(name)
    returning = Will(name, b"returned", properties={"will_delay": 3600})
    connect5.persistent(name, will=returning).vanish()
    connect5.persistent(name).leave(session_expiry=0)
    connect5.persistent(f"{name}-2", will=Will(name, b"late", properties={"will_delay": 1})).drop()
    assert watcher.receive().payload == b"late"


@pytest.mark.own
def test_a_clean_start_ends_the_old_session_and_so_publishes_its_delayed_will(connect5, name):
    """5: MQTT-3.1.2-8."""
    watcher = connect5.subscribed(name)
    connect5.persistent(name, will=Will(name, properties={"will_delay": 3600})).vanish()
    connect5(name)
    assert watcher.receive().payload == b"gone"
