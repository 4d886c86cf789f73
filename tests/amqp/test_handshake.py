"""Opening a connection, and keeping it."""

import pytest

import triwire
from compat.waiting import outrun
from protocols.amqp.codec import methods as m
from protocols.amqp.codec.frames import HEARTBEAT, OLDER_HEADER, PROTOCOL_HEADER, method_frame
from protocols.amqp.codec.tables import encode_table


def test_the_capabilities_that_clients_look_for_are_announced(dial, server):
    start = dial(server).greet()

    wanted = """publisher_confirms basic.nack exchange_exchange_bindings consumer_cancel_notify
        connection.blocked consumer_priorities authentication_failure_close per_consumer_qos
        direct_reply_to"""
    assert start.server_properties["capabilities"] == dict.fromkeys(wanted.split(), True)
    assert sorted(start.mechanisms.split()) == [b"AMQPLAIN", b"ANONYMOUS", b"PLAIN"]


def test_the_version_is_that_of_the_rabbitmq_release_that_is_matched(dial, server):
    assert dial(server).greet().server_properties["version"].startswith("4.2.")


@pytest.mark.own
def test_the_server_gives_its_own_name_and_version_too(dial, server):
    properties = dial(server).greet().server_properties

    assert properties["product"] == "Triwire"
    assert properties["triwire_version"] == triwire.__version__


@pytest.mark.own
@pytest.mark.parametrize("opening", [b"AMQP\0\1\0\0", b"GET / HTTP/1.1\r\n\r\n"])
def test_another_protocol_is_told_which_one_is_spoken(dial, server, opening):
    wire = dial(server)

    wire.write(opening)

    assert wire.stream.read() == PROTOCOL_HEADER


def test_a_client_that_announces_0_9_is_served(dial, server):
    wire = dial(server)

    wire.write(OLDER_HEADER)

    assert wire.expect(m.ConnectionStart).version_minor == 9


@pytest.mark.parametrize(
    ("mechanism", "response"),
    [
        ("PLAIN", b"\0guest\0guest"),
        ("AMQPLAIN", encode_table({"LOGIN": "guest", "PASSWORD": "guest"})),
        ("ANONYMOUS", b""),
    ],
)
def test_an_open_broker_takes_a_guest(dial, server, mechanism, response):
    assert dial(server).log_in(mechanism, response) == m.ConnectionTune(2047, 131072, 60)


@pytest.mark.parametrize(
    ("mechanism", "response"),
    [
        ("PLAIN", b"\0guest\0wrong"),
        ("AMQPLAIN", encode_table({"LOGIN": "nobody", "PASSWORD": "guest"})),
        pytest.param("PLAIN", b"guest", marks=pytest.mark.own),
        pytest.param("EXTERNAL", b"", marks=pytest.mark.own),
        pytest.param("GSSAPI", b"", marks=pytest.mark.own),
    ],
)
def test_a_failed_login_is_403(dial, server, mechanism, response):
    close = dial(server).log_in(mechanism, response)

    words = f"ACCESS_REFUSED - Login was refused using authentication mechanism {mechanism}"
    assert (close.reply_code, close.reply_text[: len(words)]) == (403, words)


def test_an_unknown_vhost_is_530(dial, server):
    wire = dial(server)
    wire.log_in()
    wire.send(m.ConnectionTuneOk(2047, 131072, 0), 0)

    close = wire.call(m.ConnectionOpen("nowhere"), 0)

    assert (close.reply_code, close.reply_text) == (530, "NOT_ALLOWED - vhost nowhere not found")


@pytest.mark.own
@pytest.mark.parametrize("frame_max", [4095, 131073])
def test_a_frame_max_out_of_range_is_530(dial, server, frame_max):
    wire = dial(server)
    wire.log_in()

    assert wire.call(m.ConnectionTuneOk(2047, frame_max, 0), 0).reply_code == 530


@pytest.mark.own
@pytest.mark.parametrize(
    ("method", "channel", "code"), [(m.ConnectionOpen("/"), 0, 503), (m.ChannelOpen(), 1, 504)]
)
def test_the_login_cannot_be_skipped(dial, server, method, channel, code):
    wire = dial(server)
    wire.greet()

    assert wire.call(method, channel).reply_code == code


def test_a_whole_opening_may_be_sent_ahead_of_a_slow_password_check(dial, launch):
    wire = dial(launch("--admin-password", "Secret-123"))
    login = m.ConnectionStartOk({}, "PLAIN", b"\0admin\0Secret-123")
    rest = (m.ConnectionTuneOk(), m.ConnectionOpen("/"), m.ConnectionUpdateSecret(b"Secret-123"))

    wire.write(PROTOCOL_HEADER + b"".join(method_frame(0, each) for each in (login, *rest)))

    answers = [m.ConnectionStart, m.ConnectionTune, m.ConnectionOpenOk, m.ConnectionUpdateSecretOk]
    assert [type(wire.method()) for _ in answers] == answers


def test_a_silent_client_is_sent_heartbeats_and_then_dropped(dial, server):
    wire = outrun(1000, lambda timeout_ms: dial(server).open(heartbeat=timeout_ms // 1000))

    assert set(iter(wire.frame, None)) == {(HEARTBEAT, b"")}


def test_a_stopping_broker_says_so(dial, launch):
    broker = launch()
    wire = dial(broker).open()

    broker.stop()

    close = wire.expect(m.ConnectionClose)
    assert (close.reply_code, close.reply_text[:17]) == (320, "CONNECTION_FORCED")
