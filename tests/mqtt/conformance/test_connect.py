"""CONNECT, CONNACK, keep-alive and takeover."""

import pytest

from tests.mqtt.wire import CONNACK, DISCONNECT, PINGRESP, SUBACK, Will, frame, sized


def assert_refused(client):
    """The broker closes, having sent at most a CONNACK that refuses."""
    for packet in client.until_closed():
        assert (packet.kind, packet.session_present) == (CONNACK, 0)
        assert client.version == 5
        assert packet.reason >= 0x80


def test_a_valid_connect_gets_one_connack_before_anything_else(connect, name):
    """3.1.1: MQTT-3.1.4-4, MQTT-3.2.0-1, MQTT-7.0.0-2, MQTT-7.1.1-1.

    5: MQTT-3.1.4-5, MQTT-3.2.0-1, MQTT-3.2.0-2, MQTT-3.2.2-1, MQTT-2.2.2-1, MQTT-4.2-1.
    """
    client = connect.dial()
    client.send(client.connect_packet(), client.subscribe_packet((name, 0)), frame(0xC0))
    answers = [client.read() for _ in range(3)]
    assert [packet.kind for packet in answers] == [CONNACK, SUBACK, PINGRESP]
    assert (answers[0].reason, answers[0].session_present) == (0, 0)


def test_the_first_packet_must_be_connect(connect):
    """3.1.1: MQTT-3.1.0-1. 5: MQTT-3.1.0-1, MQTT-3.14.0-1."""
    client = connect.dial()
    client.send(frame(0xC0))
    assert client.until_closed() == []


def test_a_second_connect_closes_the_connection(connect):
    """3.1.1: MQTT-3.1.0-2. 5: MQTT-3.1.0-2, MQTT-3.2.0-2."""
    client = connect()
    client.send(client.connect_packet())
    assert CONNACK not in [packet.kind for packet in client.until_closed()]


def test_another_protocol_name_is_not_served(connect):
    """3.1.1: MQTT-3.1.2-1, MQTT-3.2.2-6. 5: MQTT-3.1.2-1."""
    client = connect.dial()
    client.send(client.connect_packet(protocol="MQTX"))
    assert_refused(client)


def test_an_unknown_protocol_level_gets_return_code_1(connect4):
    """3.1.1: MQTT-3.1.2-2, MQTT-3.2.2-4, MQTT-3.2.2-5. 5: MQTT-3.1.2-2."""
    client = connect4.attempt(level=9)
    assert (client.connack.reason, client.connack.session_present) == (1, 0)
    assert client.until_closed() == []


@pytest.mark.parametrize(
    "flags",
    [
        pytest.param(0x01, id="reserved"),
        pytest.param(0x04, id="will missing"),
        pytest.param(0x08, id="will QoS with no will"),
        pytest.param(0x20, id="will retain with no will"),
        pytest.param(0x80, id="user name missing"),
    ],
)
def test_connect_flags_must_agree_with_the_payload(connect, flags):
    """3.1.1: MQTT-3.1.2-3, MQTT-3.1.2-9, MQTT-3.1.2-11, MQTT-3.1.2-13, MQTT-3.1.2-15,
    MQTT-3.1.2-19, MQTT-3.1.4-1.

    5: MQTT-3.1.2-3, MQTT-3.1.2-9, MQTT-3.1.2-11, MQTT-3.1.2-13, MQTT-3.1.2-17, MQTT-3.1.4-1,
    MQTT-3.2.2-6, MQTT-3.2.2-7.
    """
    client = connect.dial()
    client.send(client.connect_packet(flags=flags))
    assert_refused(client)


@pytest.mark.parametrize(
    "options",
    [
        pytest.param({"will": Will("w", qos=3)}, id="will QoS 3"),
        pytest.param({"will": Will(b"\xff")}, id="will topic not UTF-8"),
        pytest.param({"will": Will("w/#")}, id="will topic with a wildcard"),
        pytest.param({"client_id": b"\xff"}, id="client id not UTF-8"),
        pytest.param({"login": (b"\xff",)}, id="user name not UTF-8"),
        pytest.param({"login": ("user",), "flags": 0x40}, id="password missing"),
    ],
)
def test_connect_fields_are_validated(connect, options):
    """3.1.1: MQTT-3.1.2-14, MQTT-3.1.2-21, MQTT-3.1.3-4, MQTT-3.1.3-10, MQTT-3.1.3-11.

    5: MQTT-3.1.2-12, MQTT-3.1.2-19, MQTT-3.1.3-4, MQTT-3.1.3-11, MQTT-3.1.3-12.
    """
    client = connect.dial()
    client.send(client.connect_packet(**options))
    assert_refused(client)


@pytest.mark.parametrize("login", [(), ("user",)], ids=["user name", "password"])
def test_a_field_that_no_flag_announces_is_refused(connect, login):
    """3.1.1: MQTT-3.1.2-18, MQTT-3.1.2-20. 5: MQTT-3.1.2-16, MQTT-3.1.2-18."""
    client = connect.dial()
    client.send(frame(0x10, client.connect_packet(login=login)[2:] + sized("surplus")))
    assert_refused(client)


def test_the_client_id_cannot_be_left_out(connect):
    """3.1.1: MQTT-3.1.3-3. 5: MQTT-3.1.3-3."""
    client = connect.dial()
    client.send(frame(0x10, client.connect_packet("")[2:-2]))
    assert_refused(client)


def test_a_password_needs_a_user_name_before_version_5(connect4):
    """3.1.1: MQTT-3.1.2-22."""
    client = connect4.dial()
    client.send(frame(0x10, client.connect_packet(flags=0x40)[2:] + sized("secret")))
    assert client.until_closed() == []


def test_every_field_is_read_in_its_order(connect, name):
    """3.1.1: MQTT-3.1.3-1. 5: MQTT-3.1.3-1."""
    watcher = connect.subscribed(name)
    connect(name, will=Will(name, b"in order"), login=("user", "secret")).drop()
    assert watcher.receive().payload == b"in order"


@pytest.mark.parametrize("client_id", ["Z", "0123456789abcdefXYZWVUT", "a/b é " * 20])
def test_short_long_and_unusual_client_ids_are_accepted(connect, client_id):
    """3.1.1: MQTT-3.1.3-5. 5: MQTT-3.1.3-5."""
    assert connect(client_id).ping().kind == PINGRESP


def test_clients_with_empty_ids_do_not_displace_each_other(connect):
    """3.1.1: MQTT-3.1.3-6. 5: MQTT-3.1.3-6."""
    first, second = connect(""), connect("")
    assert [first.ping().kind, second.ping().kind] == [PINGRESP, PINGRESP]


def test_an_empty_id_needs_a_clean_session_before_version_5(connect4, name):
    """3.1.1: MQTT-3.1.3-7, MQTT-3.1.3-8, MQTT-3.1.3-9, MQTT-3.1.4-5."""
    watcher, client = connect4.subscribed(name), connect4.dial()
    client.send(client.connect_packet("", clean=False), client.publish_packet(name, b"early"))
    assert [(packet.kind, packet.reason) for packet in client.until_closed()] == [(CONNACK, 2)]
    assert watcher.drain() == []


def test_an_assigned_id_names_the_session(connect5):
    """5: MQTT-3.1.3-7, MQTT-3.2.2-16."""
    first = connect5("", session_expiry=60)
    assigned = first.connack.properties["assigned_id"]
    first.leave()
    assert connect5("").connack.properties["assigned_id"] != assigned
    again = connect5(assigned, clean=False)
    assert again.connack.session_present
    assert "assigned_id" not in again.connack.properties


def test_an_unknown_authentication_method_is_refused(connect5, name):
    """5: MQTT-4.12.0-1, MQTT-3.1.4-2, MQTT-3.1.4-6, MQTT-3.2.2-8, MQTT-4.13.2-1."""
    watcher, client = connect5.subscribed(name), connect5.dial()
    client.send(client.connect_packet(auth_method="NO-SUCH"), client.publish_packet(name, b"x"))
    assert [(packet.kind, packet.reason) for packet in client.until_closed()] == [(CONNACK, 0x8C)]
    assert watcher.drain() == []


def test_connack_offers_nothing_unasked_and_withholds_no_feature(connect5):
    """5: MQTT-3.1.2-28, MQTT-4.12.0-6, MQTT-3.2.2-9, MQTT-3.2.2-10."""
    offered = connect5().connack.properties
    assert not offered.keys() & {"response_information", "auth_method", "maximum_qos"}
    assert offered.get("retain_available", 1) == 1


@pytest.mark.parametrize(
    "given",
    [
        {"receive_maximum": 0},
        {"maximum_packet": 0},
        {"request_problems": 2},
        {"request_response": 2},
        {"session_expiry": [1, 1]},
        {"alias": 1},
    ],
    ids=str,
)
def test_bad_connect_properties_are_refused(connect5, given):
    """5: MQTT-3.1.4-1, MQTT-4.13.1-1."""
    client = connect5.dial()
    client.send(client.connect_packet(**given))
    assert_refused(client)


def test_a_second_connection_takes_over_and_keeps_the_session(connect, name):
    """3.1.1: MQTT-3.1.4-2, MQTT-3.1.3-2. 5: MQTT-3.1.4-3, MQTT-3.1.3-2."""
    first = connect.persistent(name)
    first.subscribe(name)
    second = connect.persistent(name)
    assert {packet.kind for packet in first.until_closed()} <= {DISCONNECT}
    first.drop()
    connect().publish(name, b"still subscribed")
    assert second.receive().payload == b"still subscribed"


@pytest.mark.own
def test_a_version_5_client_is_told_that_it_was_taken_over(connect5, name):
    """5: MQTT-3.1.4-3, MQTT-3.14.2-1, MQTT-3.14.2-2, MQTT-3.14.4-1, MQTT-3.14.4-2."""
    first = connect5(name)
    connect5(name)
    (farewell,) = first.until_closed()
    assert (farewell.kind, farewell.reason) == (DISCONNECT, 0x8E)
    assert "session_expiry" not in farewell.properties


def test_a_silent_client_is_dropped_and_its_will_published(connect5, name):
    """3.1.1: MQTT-3.1.2-24. 5: MQTT-3.1.2-22, MQTT-3.2.2-22."""
    watcher = connect5.subscribed(name)
    silent = [connect5(version=version, keep_alive=1, will=Will(name)) for version in (4, 5)]
    assert watcher.payloads(2) == [b"gone", b"gone"]
    assert silent[0].until_closed() == []
    assert {packet.reason for packet in silent[1].until_closed()} <= {0x8D}


def test_a_ping_is_answered(connect):
    """3.1.1: MQTT-3.12.4-1. 5: MQTT-3.12.4-1."""
    assert connect().ping().size == 2


@pytest.mark.own
def test_version_3_1_may_flag_a_repeated_subscribe(connect4, name):
    old = connect4(version=3)
    old.send(b"\x8a" + old.subscribe_packet((name, 1))[1:])
    assert old.expect(SUBACK).reasons == [1]


def test_version_3_1_is_served(connect4, name):
    old = connect4.subscribed(name, 2, version=3)
    connect4(version=3).publish(name, b"from 2010", 2)
    assert old.receive().payload == b"from 2010"
