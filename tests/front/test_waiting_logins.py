"""Logins that wait for the slow hash, on each protocol, with a hash that ends when told to."""

import asyncio
import struct

import pytest

from broker.access.attempts import LoginOrigin
from broker.access.password_checks import HASHES_AT_ONCE
from broker.errors import Busy
from protocols.amqp.adapter import AmqpAdapter
from protocols.amqp.codec import frames
from protocols.amqp.codec import methods as m
from protocols.amqp.settings import AmqpSettings
from protocols.http.adapter import HttpAdapter
from protocols.http.settings import HttpSettings
from protocols.kafka import handler as kafka
from protocols.kafka.adapter import KafkaAdapter
from protocols.kafka.codec import encode
from protocols.kafka.schemas.login import SaslAuthenticateRequest, SaslHandshakeRequest
from protocols.kafka.settings import KafkaSettings
from protocols.listener import Listener
from tests.mqtt import wire as mqtt
from tests.mqtt.rig import PASSWORD, Rig

PROTOCOLS = ("mqtt", "amqp", "kafka")


class Storm(Rig):
    """Every hashing thread is taken, by a login that ends with the first `finish`."""

    def __init__(self, **settings):
        super().__init__(**settings)
        self.user("root", admin=True)
        self.user("device", read=[">"], write=[">"])
        self.hashes, self.hashed = [], 0
        self.clock.run_in_executor = lambda work, done: self.hashes.append((work, done))
        self.adapters = {
            "mqtt": self.adapter,
            "amqp": AmqpAdapter(self.node, AmqpSettings()),
            "kafka": KafkaAdapter(self.node, KafkaSettings()),
        }
        self.crowd(HASHES_AT_ONCE)

    def crowd(self, count, protocol="mqtt"):
        for number in range(count):
            self.ask(f"stranger-{number}", protocol)

    def ask(self, name, protocol="mqtt", password=PASSWORD):
        outcomes, origin = [], LoginOrigin(protocol, "127.0.0.1")
        self.attempt = self.node.logins.password(origin, name, password.encode(), outcomes.append)
        return outcomes

    def finish(self, count=1000):
        while self.hashes and count:
            work, done = self.hashes.pop(0)
            self.hashed, count = self.hashed + 1, count - 1
            done(work())
            self.clock.run()

    def log_in(self, protocol):
        """A socket that has sent the device's password, and has been answered up to there."""
        self.adapter, self.listener = self.adapters[protocol], Listener(protocol)
        pipe, plain = self.open_socket(), f"\0device\0{PASSWORD}".encode()
        if protocol == "mqtt":
            login = mqtt.Client(pipe, 5).connect_packet(login=("device", PASSWORD))
        elif protocol == "amqp":
            pipe.sendall(frames.PROTOCOL_HEADER)
            login = frames.method_frame(0, m.ConnectionStartOk({}, "PLAIN", plain))
        else:
            pipe.sendall(kafka_request(17, SaslHandshakeRequest(mechanism="PLAIN")))
            login = kafka_request(36, SaslAuthenticateRequest(auth_bytes=plain))
        pipe.unread.clear()
        pipe.sendall(login)
        return pipe


def kafka_request(key, request):
    body = struct.pack(">hhih", key, 1, 0, -1) + encode(request, 1, False)
    return struct.pack(">i", len(body)) + body


def code_in(protocol, pipe):
    """MQTT's reason, Kafka's error code, or the code of an AMQP close; 0 for a welcome."""
    data = bytes(pipe.unread)
    if protocol == "mqtt":
        return mqtt.Client(pipe, 5).expect(mqtt.CONNACK).reason
    if protocol == "amqp":
        return 0 if data[7:11] == b"\0\x0a\0\x1e" else int.from_bytes(data[11:13])
    return int.from_bytes(data[8:10])


def hang_up(pipe):
    """A socket's end is seen only while it is being read."""
    if pipe.reading:
        pipe.shutdown(None)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_the_wait_for_the_hash_does_not_count_as_time_to_log_in(protocol):
    storm = Storm()
    pipe = storm.log_in(protocol)

    storm.clock.advance(3 * storm.settings.login_timeout_ms - 1)
    assert not pipe.unread
    storm.finish()
    storm.clock.advance(storm.settings.login_timeout_ms - 1)

    assert (code_in(protocol, pipe), pipe.closed) == (0, False)


def test_nor_does_the_time_that_the_first_kafka_client_waits_for_the_handlers(monkeypatch):
    storm = Storm()

    def slowly():
        storm.clock.time += 2 * storm.settings.login_timeout_ms
        storm.clock.advance(0)
        yield

    monkeypatch.setattr(kafka, "loaded", lambda: False)
    monkeypatch.setattr(kafka, "loading", slowly)
    storm.adapter = storm.adapters["kafka"]
    pipe = storm.open_socket()
    pipe.sendall(kafka_request(17, SaslHandshakeRequest(mechanism="PLAIN")))

    assert (code_in("kafka", pipe), bool(pipe.unread), pipe.closed) == (0, True, False)
    storm.clock.advance(3 * storm.settings.login_timeout_ms)
    assert pipe.closed


async def test_nor_does_the_time_that_the_first_request_waits_for_the_http_server():
    rig = Rig()
    rig.adapter, loading = HttpAdapter(rig.node, HttpSettings()), asyncio.Future()
    rig.adapter.site = lambda: loading
    pipe = rig.open_socket()

    pipe.sendall(b"GET /v1/whoami HTTP/1.1\r\n")
    rig.clock.advance(2 * rig.settings.login_timeout_ms)

    assert not pipe.closed


def test_a_client_that_waited_must_still_finish_logging_in():
    storm = Storm()
    pipe = storm.log_in("amqp")

    storm.finish()
    storm.clock.advance(2 * storm.settings.login_timeout_ms)

    assert pipe.closed


@pytest.mark.parametrize(("protocol", "code"), [("mqtt", 0x88), ("amqp", 320), ("kafka", 8)])
def test_a_full_queue_says_busy_and_logs_it_once(caplog, protocol, code):
    storm = Storm(max_waiting_logins=1)
    storm.crowd(1, protocol)

    for pipe in [storm.log_in(protocol) for _ in range(30)]:
        assert b"busy" in pipe.unread
        assert (code_in(protocol, pipe), pipe.closed) == (code, True)

    [warning] = [each.message for each in caplog.records if each.levelname == "WARNING"]
    assert "max_waiting_logins" in warning
    storm.finish()
    pipe = storm.log_in(protocol)
    storm.finish()
    assert code_in(protocol, pipe) == 0, "being turned away is no failed login"


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_nothing_is_hashed_or_kept_waiting_for_a_client_that_has_left(protocol):
    storm = Storm(max_waiting_logins=1)

    for _ in range(3):
        pipe = storm.log_in(protocol)
        assert not pipe.unread
        hang_up(pipe)
    storm.finish()

    assert (storm.hashed, storm.node.sockets) == (HASHES_AT_ONCE, 0)


def test_a_device_that_pings_subscribes_and_gives_up_has_left_too():
    storm = Storm()
    pipe = storm.log_in("mqtt")

    pipe.sendall(mqtt.frame(0xC0) + mqtt.Client(pipe, 5).subscribe_packet(("a", 0)))
    pipe.sendall(mqtt.frame(0xE0))
    hang_up(pipe)
    storm.finish()

    assert storm.hashed == HASHES_AT_ONCE


def test_a_device_that_publishes_without_waiting_and_hangs_up_is_still_served():
    storm = Storm()
    storm.queue("readings", ["heat"])
    pipe = storm.log_in("mqtt")

    pipe.sendall(mqtt.Client(pipe, 5).publish_packet("heat", b"21") + mqtt.frame(0xE0))
    hang_up(pipe)
    storm.finish()

    assert storm.drain("readings") == ["21"]


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_little_is_read_behind_a_login_that_waits(protocol):
    pipe = Storm().log_in(protocol)

    for _ in range(5):
        pipe.sendall(b"\xc0\x00" * 512)

    assert not pipe.reading


def test_an_admin_passes_a_full_queue():
    storm = Storm(max_waiting_logins=50)
    storm.crowd(50, "http")
    assert isinstance(storm.ask("device", "http")[0], Busy)

    outcomes = storm.ask("root", "http")
    storm.finish(HASHES_AT_ONCE + 2)

    assert [each.user.name for each in outcomes] == ["root"]


def test_a_crowd_on_one_protocol_does_not_hold_up_another():
    storm = Storm()
    storm.crowd(50, "mqtt")

    outcomes = storm.ask("device", "kafka")
    storm.finish(HASHES_AT_ONCE + 2)

    assert [each.user.name for each in outcomes] == ["device"]


def test_a_fleet_with_one_password_is_hashed_for_once_a_thread():
    storm = Storm()

    fleet = [storm.ask("device") for _ in range(3000)]
    storm.finish()

    assert {each.user.name for [each] in fleet} == {"device"}
    assert storm.hashed <= 2 * HASHES_AT_ONCE


@pytest.mark.parametrize("room", [0, 1])
def test_a_guess_counts_as_a_failure_though_the_guesser_does_not_wait_for_it(room):
    storm = Storm(max_waiting_logins=1, max_failed_logins=3)
    storm.ask("device")
    storm.finish()
    storm.crowd(HASHES_AT_ONCE + 1 - room)

    for number in range(3):
        storm.ask("device", password=f"Wrong-{number}")
        storm.attempt.cancel()

    assert storm.ask("device") == [], "the right one, which is known, now waits its turn"
