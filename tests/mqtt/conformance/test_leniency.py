"""Odd but harmless packets, which Mosquitto serves and so clients in the field may send."""

import pytest

from tests.mqtt.wire import (
    CONNACK,
    PINGRESP,
    PUBACK,
    PUBCOMP,
    PUBREC,
    PUBREL,
    SUBACK,
    UNSUBACK,
    Will,
    frame,
    padded,
    short,
    with_flags,
)


@pytest.mark.parametrize("version", [3, 4])
@pytest.mark.parametrize("digits", [2, 3, 4])
def test_a_remaining_length_may_be_padded_before_version_5(connect4, name, version, digits):
    client = connect4.dial(version)

    def send(packet):
        for byte in padded(packet, digits):  # so that a read can end inside the length
            client.send(bytes([byte]))

    send(client.connect_packet())
    assert client.expect(CONNACK).reason == 0
    send(client.subscribe_packet((name, 1)))
    assert client.expect(SUBACK).reasons == [1]
    send(client.publish_packet(name, b"x", 1))
    client.expect(PUBACK)
    message = client.peek()
    send(frame(0x40, short(message.id)))
    send(frame(0xC0))
    assert (message.payload, client.read().kind) == (b"x", PINGRESP)


@pytest.mark.parametrize(
    "build",
    [
        pytest.param(lambda c: with_flags(c.connect_packet(), 2), id="header flags"),
        pytest.param(lambda c: c.connect_packet(flags=0x01), id="unused flag"),
        pytest.param(lambda c: c.connect_packet(flags=0x28), id="will flags with no will"),
        pytest.param(lambda c: c.connect_packet(flags=0xC0), id="flagged login left out"),
        pytest.param(lambda c: c.connect_packet(login=["u"], flags=0x40), id="password left out"),
        pytest.param(lambda c: c.connect_packet(login=[b"\xff\n", "p"]), id="user name not UTF-8"),
        pytest.param(lambda c: c.connect_packet("longer-than-23-characters"), id="long id"),
    ],
)
def test_version_3_1_is_not_held_to_later_rules_for_connect(connect3, build):
    client = connect3.dial()
    client.send(build(client))
    assert (client.expect(CONNACK).reason, client.ping().kind) == (0, PINGRESP)


@pytest.mark.parametrize("flags", [0x0, 0x3, 0x8, 0xA])
def test_version_3_1_may_set_any_flags_on_pubrel(connect3, name, flags):
    reader, writer = connect3.subscribed(name), connect3()
    writer.send(writer.publish_packet(name, b"once", 2, id=7))
    writer.expect(PUBREC)
    writer.send(frame(PUBREL << 4 | flags, short(7)))
    assert (writer.expect(PUBCOMP).id, reader.receive().payload) == (7, b"once")


def test_version_3_1_may_name_no_filter(connect3):
    client = connect3()
    client.send(client.subscribe_packet(id=1), client.unsubscribe_packet(id=2))
    assert (client.expect(SUBACK).reasons, client.expect(UNSUBACK).id) == ([], 2)


def test_authentication_data_with_no_method_is_ignored(connect5):
    assert connect5(auth_data=b"x").ping().kind == PINGRESP


@pytest.mark.parametrize("identifiers", [0, 9, pytest.param([1, 200], marks=pytest.mark.own)])
def test_a_publishers_subscription_identifiers_are_left_out(connect5, name, identifiers):
    reader = connect5()
    reader.subscribe(name, subscription_id=3)
    connect5().publish(name, content_type="t", subscription_id=identifiers)
    assert reader.receive().properties == {"content_type": "t", "subscription_id": [3]}


@pytest.mark.parametrize("group", ["", "+", "a b.é$"])
def test_a_shared_subscription_may_have_an_odd_group_name(connect_any, name, group):
    members = [connect_any.subscribed(f"$share/{group}/{name}") for _ in range(2)]
    for payload in (b"1", b"2"):
        connect_any().publish(name, payload)
    assert [member.receive().payload for member in members] == [b"1", b"2"]


@pytest.mark.parametrize("topic", ["$", "$aws/things/a", "$mesh", "$mesh/", "$queue", "$queue/"])
def test_other_topics_that_start_with_a_dollar_are_plain_topics(connect_any, topic):
    client = connect_any.subscribed(topic)
    connect_any().publish(topic, b"x")
    assert client.receive().topic == topic


def test_a_bridge_may_report_its_state_under_sys(connect_any, name):
    state = f"$SYS/broker/connection/{name}/state"
    bridge = connect_any(name, will=Will(state, b"0", 1, retain=True))
    bridge.publish(state, b"1", retain=True)
    watcher = connect_any.subscribed(state)
    assert watcher.receive().payload == b"1"
    bridge.vanish()
    assert watcher.receive().payload == b"0"
    watcher.publish(state, b"", retain=True)


@pytest.mark.parametrize(
    "below", ["version", "connection/a", "connection/a/b/state", "connection/a/state/b"]
)
def test_nothing_else_under_sys_can_be_forged_by_a_publish_or_a_will(connect_any, below):
    topic = f"$SYS/broker/{below}"
    watcher = connect_any.subscribed(topic)
    forger = connect_any(will=Will(topic, b"forged", 1, retain=True))
    answer = forger.publish(topic, b"forged", retain=True)
    forger.vanish()
    watcher.subscribe(topic)
    assert answer.reason == (0x87 if forger.version == 5 else 0)
    assert b"forged" not in [message.payload for message in watcher.drain()]
