"""Packets that break the rules: each closes its own connection, with version 5's reason code."""

import pytest

from tests.mqtt.wire import CONNACK, DISCONNECT, NO_LOCAL, frame, padded, short, sized, with_flags

MALFORMED, FORBIDDEN, BAD_TOPIC, BAD_ALIAS = 0x81, 0x82, 0x90, 0x94


def no_properties(client):
    return b"\0" if client.version == 5 else b""


@pytest.fixture
def assert_closes(server, name, clients_of, request):
    """Checks that a packet closes its sender alone, and that nothing of it is forwarded."""

    def check(client, packet, reason):
        watcher = clients_of(server).subscribed(f"{name}/#")
        client.send(packet)
        last_words = client.until_closed()
        assert {answer.kind for answer in last_words} <= {DISCONNECT}
        if not request.config.getoption("--peer", None):  # Mosquitto's codes are looser
            expected = [reason] if client.version == 5 else []
            assert [answer.reason for answer in last_words] == expected
        assert watcher.drain() == []

    return check


@pytest.mark.parametrize("text", [b"\xc3\x28", b"\xed\xa0\x80", b"\xc0\x80", b"a\0b"], ids=repr)
@pytest.mark.parametrize("place", ["publish", "subscribe", "unsubscribe"])
def test_strings_are_utf_8_without_nul(connect, assert_closes, name, place, text):
    """3.1.1: MQTT-1.5.3-1, MQTT-1.5.3-2, MQTT-3.3.2-1, MQTT-3.8.3-1, MQTT-3.10.3-1, MQTT-4.7.3-2,
    MQTT-4.8.0-1.

    5: MQTT-1.5.4-1, MQTT-1.5.4-2, MQTT-3.3.2-1, MQTT-3.8.3-1, MQTT-3.10.3-1, MQTT-4.7.3-2,
    MQTT-4.13.1-1.
    """
    client, topic = connect(), name.encode() + b"/" + text
    packets = {
        "publish": client.publish_packet(topic),
        "subscribe": client.subscribe_packet((topic, 0)),
        "unsubscribe": client.unsubscribe_packet(topic),
    }
    assert_closes(client, packets[place], MALFORMED)


@pytest.mark.parametrize(
    "build",
    [
        pytest.param(lambda c: with_flags(c.subscribe_packet(("a", 0)), 0), id="SUBSCRIBE"),
        pytest.param(lambda c: with_flags(c.unsubscribe_packet("a"), 0), id="UNSUBSCRIBE"),
        pytest.param(lambda c: frame(0x60, short(1)), id="PUBREL"),
        pytest.param(lambda c: frame(0x41, short(1)), id="PUBACK"),
        pytest.param(lambda c: frame(0xC1), id="PINGREQ"),
        pytest.param(lambda c: frame(0xE1), id="DISCONNECT"),
        pytest.param(lambda c: frame(0xF1), id="AUTH"),
        pytest.param(lambda c: frame(0x00), id="type 0"),
    ],
)
def test_reserved_flags_have_their_fixed_values(connect, assert_closes, build):
    """3.1.1: MQTT-2.2.2-1, MQTT-2.2.2-2, MQTT-3.6.1-1, MQTT-3.8.1-1, MQTT-3.10.1-1, MQTT-3.14.1-1.

    5: MQTT-2.1.3-1, MQTT-3.6.1-1, MQTT-3.8.1-1, MQTT-3.10.1-1, MQTT-3.14.1-1, MQTT-3.15.1-1.
    """
    client = connect()
    assert_closes(client, build(client), MALFORMED)


@pytest.mark.parametrize("first", [0x32, 0x82, 0xA2], ids=["PUBLISH", "SUBSCRIBE", "UNSUBSCRIBE"])
def test_a_packet_identifier_is_never_zero(connect, assert_closes, name, first):
    """3.1.1: MQTT-2.3.1-1. 5: MQTT-2.2.1-3."""
    client, topic = connect(), sized(name)
    zero = short(0) + no_properties(client)
    body = {0x32: topic + zero, 0x82: zero + topic + b"\0", 0xA2: zero + topic}[first]
    assert_closes(client, frame(first, body), FORBIDDEN)


def test_there_is_no_qos_3(connect, assert_closes, name):
    """3.1.1: MQTT-3.3.1-4. 5: MQTT-3.3.1-4."""
    client = connect()
    assert_closes(client, client.publish_packet(name, qos=3), MALFORMED)


def test_a_qos_0_message_is_never_a_duplicate(connect, assert_closes, name):
    """3.1.1: MQTT-3.3.1-2. 5: MQTT-3.3.1-2."""
    client = connect()
    assert_closes(client, client.publish_packet(name, dup=True), MALFORMED)


@pytest.mark.parametrize("level", ["+", "#", "a+b"])
def test_a_topic_name_holds_no_wildcard(connect, assert_closes, name, level):
    """3.1.1: MQTT-3.3.2-2, MQTT-4.7.1-1. 5: MQTT-3.3.2-2, MQTT-4.7.0-1."""
    client = connect()
    assert_closes(client, client.publish_packet(f"{name}/{level}"), BAD_TOPIC)


def test_a_topic_name_is_not_empty(connect, assert_closes):
    """3.1.1: MQTT-4.7.3-1. 5: MQTT-4.7.3-1."""
    client = connect()
    assert_closes(client, client.publish_packet(""), FORBIDDEN)


@pytest.mark.parametrize("text", ["", "a/#/b", "a#", "a/b+", "+a/b", "#/"])
def test_a_malformed_filter_is_refused(connect, assert_closes, text):
    """3.1.1: MQTT-4.7.1-2, MQTT-4.7.1-3, MQTT-4.7.3-1. 5: MQTT-4.7.1-1, MQTT-4.7.1-2."""
    client = connect()
    assert_closes(client, client.subscribe_packet((text, 0)), MALFORMED)


@pytest.mark.parametrize("text", ["$share/", "$share/g", "$share/g/", "$share/g+/a", "$share/#/a"])
def test_a_shared_filter_has_a_plain_group_name_and_a_filter(connect5, assert_closes, text):
    """5: MQTT-4.8.2-1, MQTT-4.8.2-2."""
    client = connect5()
    assert_closes(client, client.subscribe_packet((text, 0)), MALFORMED)


def test_subscribe_and_unsubscribe_name_a_filter(connect, assert_closes):
    """3.1.1: MQTT-3.8.3-3, MQTT-3.10.3-2. 5: MQTT-3.8.3-2, MQTT-3.10.3-2."""
    first, second = connect(), connect()
    assert_closes(first, first.subscribe_packet(), FORBIDDEN)
    assert_closes(second, second.unsubscribe_packet(), FORBIDDEN)


@pytest.mark.parametrize(("options", "reason"), [(3, FORBIDDEN), (0x40, MALFORMED)])
def test_subscription_options_are_validated(connect, assert_closes, options, reason):
    """3.1.1: MQTT-3.8.3-4. 5: MQTT-3.8.3-5."""
    client = connect()
    assert_closes(client, client.subscribe_packet(("a", options)), reason)


def test_a_shared_subscription_cannot_be_no_local(connect5, assert_closes):
    """5: MQTT-3.8.3-4."""
    client = connect5()
    assert_closes(client, client.subscribe_packet(("$share/g/a", NO_LOCAL)), FORBIDDEN)


@pytest.mark.parametrize(
    ("given", "reason"),
    [
        ({"response_topic": "a/#"}, FORBIDDEN),
        ({"content_type": ["a", "a"]}, FORBIDDEN),
        ({"payload_format": 2}, FORBIDDEN),
        ({"session_expiry": 1}, MALFORMED),
        ({"content_type": b"\xff"}, MALFORMED),
        ({"response_topic": b"\xff"}, MALFORMED),
        ({"user": (b"\xff", "v")}, MALFORMED),
        ({"user": ("k", b"\xff")}, MALFORMED),
        ({"alias": 0}, BAD_ALIAS),
        ({"alias": 65535}, BAD_ALIAS),
    ],
    ids=str,
)
def test_publish_properties_are_validated(connect5, assert_closes, name, given, reason):
    """5: MQTT-3.3.2-8, MQTT-3.3.2-9, MQTT-3.3.2-13, MQTT-3.3.2-14, MQTT-3.3.2-19,
    MQTT-1.5.7-1, MQTT-3.2.2-17.
    """
    client = connect5()
    assert_closes(client, client.publish_packet(name, b"x", **given), reason)


def test_an_alias_does_not_outlive_its_connection(connect5, assert_closes, name):
    """5: MQTT-3.3.2-7."""
    first = connect5.persistent(name)
    first.publish(name, alias=1)
    first.leave()
    second = connect5.persistent(name)
    assert_closes(second, second.publish_packet("", alias=1), FORBIDDEN)


@pytest.mark.parametrize(
    "packet",
    [
        pytest.param(b"\x30\xff\xff\xff\xff\x01", id="five bytes"),
        pytest.param(frame(0x30, short(9) + b"short"), id="topic past the end"),
        pytest.param(frame(0x30, b"\0"), id="half a length"),
        pytest.param(frame(0xC0, b"\0"), id="PINGREQ with a body"),
    ],
)
def test_lengths_are_checked(connect, assert_closes, packet):
    """3.1.1: MQTT-4.8.0-1. 5: MQTT-4.13.1-1."""
    assert_closes(connect(), packet, MALFORMED)


@pytest.mark.own
def test_version_5_demands_the_shortest_length(connect5, assert_closes):
    """5: MQTT-1.5.5-1."""
    assert_closes(connect5(), padded(frame(0xC0), 2), MALFORMED)
    client = connect5.dial()
    client.send(padded(client.connect_packet(), 2))
    assert [(answer.kind, answer.reason) for answer in client.until_closed()] == [
        (CONNACK, MALFORMED)
    ]


@pytest.mark.parametrize(
    "packet",
    [
        pytest.param(frame(0x20, b"\0\0"), id="CONNACK"),
        pytest.param(frame(0xF0), id="AUTH with no method"),
    ],
)
def test_a_client_sends_only_what_clients_may(connect, assert_closes, packet):
    """3.1.1: MQTT-4.8.0-1. 5: MQTT-4.12.0-7, MQTT-4.13.1-1."""
    assert_closes(connect(), packet, FORBIDDEN)


def test_disconnect_cannot_make_a_passing_session_last(connect5, assert_closes):
    """5: MQTT-4.13.1-1, for the protocol error of section 3.14.2.2.2."""
    assert_closes(connect5(), frame(0xE0, b"\0\x05\x11\0\0\0\x09"), FORBIDDEN)
