"""Each stated limit is passed, on a capped broker that serves a bystander meanwhile."""

import re
import socket
import struct
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

import pytest
from confluent_kafka import TopicPartition

from compat.kafka.logs.topic import Topic
from compat.kafka.wire import Wire as KafkaWire
from compat.security.clients import DONE, Http, Kafka, Mqtt, amqp, outcome
from compat.security.siege import PROTOCOLS, bystander, capped
from compat.waiting import eventually
from protocols.amqp.codec import frames
from protocols.amqp.codec import methods as m
from protocols.kafka.codes import Code
from protocols.kafka.schemas.fetch import FETCH
from protocols.kafka.schemas.transactions import INIT_PRODUCER_ID, InitProducerIdRequest
from tests.amqp.wire import Wire, content_header
from tests.http.rest import basic
from tests.kafka.batches import CODECS, batch, records
from tests.mqtt import wire as mqtt

KB, MB = 2**10, 2**20
# Limits that would take long to reach are lowered. The rest are at their defaults.
LOWERED = {
    "max_subscriptions": 50,
    "group_max_size": 1,
    "kafka_max_fetch_bytes": MB,
    "amqp_max_consumers": 100,
    "amqp_max_pending_bytes": 20 * MB,
    "mqtt_max_inflight": 10,
    "mqtt_max_queued_messages": 20,
    "mqtt_max_queued_bytes": MB,
    "mqtt_receive_maximum": 10,
    "mqtt_max_keepalive": 600,
    "mqtt_max_session_expiry_ms": 600_000,
    "http_request_timeout_ms": 10_000,
}


@pytest.fixture(scope="module")
def shared(tmp_path_factory, request):
    flags = [f"--{key.replace('_', '-')}={value}" for key, value in LOWERED.items()]
    python = request.config.getoption("server_python")
    with capped(tmp_path_factory.mktemp("limits"), flags, python) as server:
        yield server


@pytest.fixture
def besieged(shared):
    with bystander(shared):
        yield shared


@pytest.fixture
def besiege(tmp_path, request):
    """For a limit that would get in the way of other tests: a broker with flags of its own."""
    with ExitStack() as stack:

        def start(*flags):
            python = request.config.getoption("server_python")
            server = stack.enter_context(capped(tmp_path, flags, python))
            stack.enter_context(bystander(server))
            return server

        yield start


@pytest.fixture
def http(besieged):
    return Http(besieged, "admin")


@pytest.fixture
def wire(besieged):
    with closing(Wire(besieged.amqp_port).open()) as opened:
        yield opened


@pytest.fixture
def devices(besieged):
    with mqtt.Clients(besieged, 5) as clients:
        yield clients


@pytest.fixture
def topic(besieged, name):
    made = Topic(besieged.kafka, name, 1, {})
    yield made
    made.wire.close()


def last_words(address, data):
    """All that the broker sends before it hangs up."""
    with socket.create_connection(address, 30) as connection:
        connection.sendall(data)
        return connection.makefile("rb").read()


def refusal(wire):
    while not isinstance(close := wire.method(), m.ChannelClose | m.ConnectionClose):
        assert close is not None
    return close.reply_text


def amqp_frame_head(size):
    return struct.pack(">BHI", frames.METHOD, 0, size)


def test_a_frame_before_login(besieged):
    locked, size = besieged.listeners, 512 * KB + 1
    with closing(Wire(locked["locked_amqp"][1])) as wire:
        wire.greet()
        wire.write(amqp_frame_head(size))
        assert "max_login_bytes" in refusal(wire)

    assert last_words(locked["locked_kafka"], struct.pack(">i", size)) == b""
    assert last_words(locked["locked_mqtt"], b"\x10" + mqtt.varint(size)) == b""
    assert b" 400 " in last_words(locked["locked_http"], b"GET / HTTP/1.1\r\nX: " + b"x" * 20_000)
    assert re.search("kafka client.*max_login_bytes", besieged.log())


def test_a_frame_after_login(besieged, wire, devices):
    wire.write(amqp_frame_head(129 * KB))
    device = devices()
    device.send(b"\x82" + mqtt.varint(512 * KB + 1))

    assert "amqp_max_frame_bytes" in refusal(wire)
    assert device.expect(mqtt.DISCONNECT).reason == 0x95
    assert last_words(besieged.listeners["kafka"], struct.pack(">i", 100 * MB + 1)) == b""
    assert "kafka_max_request_bytes" in besieged.log()


def test_a_message(wire, devices, topic, http, name):
    wire.send(m.BasicPublish(routing_key=name))
    wire.write(content_header(16 * MB + 1))
    device = devices()
    device.send(device.publish_packet(name, bytes(16 * MB + 1)))
    too_long = {"messages": [{"subject": name, "body": "x" * (512 * KB + 1)}]}

    assert "max_message_bytes" in refusal(wire)
    assert device.expect(mqtt.DISCONNECT).reason == 0x95
    assert topic.produce(batch(bytes(10 * MB + KB))).error_code == Code.MESSAGE_TOO_LARGE
    assert "size limit 524288" in http.refused(413, "POST", "/v1/publish", too_long)["detail"]


@pytest.mark.extended
def test_an_http_body_and_its_time(http):
    def promise(size):
        promising = http.using({"Content-Length": str(size)})
        return promising.ask("POST", "/v1/publish", b"{").value["detail"]

    assert "http_max_request_bytes" in promise(16 * MB + 1)
    assert "http_request_timeout_ms" in promise(2)


@pytest.mark.extended
@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "zstd"])
def test_decompressed_size(topic, codec):
    result = topic.produce(batch(bytes(65 * MB), codec=CODECS[codec]))

    assert "kafka_max_decompressed_bytes" in result.error_message


def test_records_and_headers_in_a_batch(topic):
    result = topic.produce(batch(b"", headers=[("", None)] * 250_000))

    assert "250000 records and headers" in result.error_message


def test_a_fetch_response(topic):
    for _ in range(3):
        topic.append(bytes(400 * KB))

    answer = topic.wire.call(FETCH, topic.fetch_request(limit=100 * MB))

    assert 0 < len(records(b"".join(answer.responses[0].partitions[0].records))) < 3


def test_channels(wire):
    for channel in range(2, 2049):
        wire.send(m.ChannelOpen(), channel)

    assert "amqp_max_channels" in refusal(wire)


def test_consumers(wire, name):
    wire.call(m.QueueDeclare(queue=name))
    for _ in range(101):
        wire.send(m.BasicConsume(queue=name))

    assert "amqp_max_consumers" in refusal(wire)


def test_table_nesting(wire, name):
    table = b""
    for _ in range(10_000):
        table = b"\x01kF" + struct.pack(">I", len(table)) + table
    declare = struct.pack(">HHHB", 50, 10, 0, len(name)) + name.encode() + b"\0"

    wire.write(frames.frame(frames.METHOD, 1, declare + struct.pack(">I", len(table)) + table))

    assert "amqp_max_table_depth" in refusal(wire)


def test_an_open_amqp_transaction(wire, name):
    wire.call(m.TxSelect())
    for _ in range(21):
        wire.publish(name, bytes(MB))

    assert "amqp_max_pending_bytes" in refusal(wire)


def test_subscriptions(besieged, devices, http, name):
    device, patterns = devices(), [f"{name}/{number}" for number in range(51)]
    with amqp(besieged, None) as channel:
        channel.queue_declare(name)
        bound = [outcome(lambda p=p: channel.queue_bind(name, "amq.mesh", p)) for p in patterns]
    answer = http.ask("PUT", f"/v1/topics/{name}", {"subscriptions": patterns})

    assert bound == [DONE] * 50 + [406]
    assert [device.subscribe(each) for each in patterns] == [1] * 50 + [0x97]
    assert "max_subscriptions" in answer.value["detail"]
    http.refused(409, "PUT", f"/v1/queues/{name}.new", {"subscriptions": patterns})
    http.refused(404, "GET", f"/v1/queues/{name}.new")


def test_subject_levels(devices, http):
    deep = "/".join("a" * 257)
    message = {"messages": [{"subject": deep, "body": ""}]}

    assert devices().subscribe(deep) == 0x8F
    assert "max_subject_levels" in http.refused(400, "POST", "/v1/publish", message)["detail"]
    assert http.publish(deep[2:], "")["published"] == 1


def test_partitions_patterns_keys_and_tokens(http, name):
    def detail(method, path, **body):
        return http.ask(method, path, body).value["detail"]

    http.put(f"/v1/users/{name}")
    for _ in range(100):
        http.post(f"/v1/users/{name}/keys")

    assert "100 access keys" in detail("POST", f"/v1/users/{name}/keys")
    assert "the limit is 1000" in detail("PUT", f"/v1/users/{name}", read=["a"] * 1001)
    assert "max_partitions" in detail("PUT", f"/v1/topics/{name}", partitions=10_001)
    assert "http_max_token_ms" in detail("POST", "/v1/tokens", lifetime_ms=25 * 3_600_000)


def test_a_kafka_groups_members_and_timeouts(besieged, topic, name):
    topic.append(b"sent")
    with Kafka(besieged, "load") as kafka:
        patient = kafka.producer(**{"transactional.id": name, "transaction.timeout.ms": 901_000})
        wordy = [TopicPartition(name, 0, 0, "x" * 4097)]

        def join(**config):
            return outcome(lambda: kafka.consume(name, name, **config))

        assert outcome(patient.init_transactions) == "INVALID_TRANSACTION_TIMEOUT"
        committed = outcome(lambda: kafka.consumer(name).commit(offsets=wordy, asynchronous=False))
        assert committed == "OFFSET_METADATA_TOO_LARGE"
        for timeout in (5999, 1_800_001):
            config = {"session.timeout.ms": timeout, "max.poll.interval.ms": 2_000_000}
            assert join(**config) == "INVALID_SESSION_TIMEOUT"
        assert [join(), join()] == [DONE, "GROUP_MAX_SIZE_REACHED"]


def test_an_mqtt_sessions_backlog_and_window(devices, name):
    sleeper, publisher = devices.persistent(name), devices()
    sleeper.subscribe(name)

    def after_absence(*payloads):
        nonlocal sleeper
        sleeper.leave()
        for payload in payloads:
            publisher.publish(name, payload)
        sleeper = devices.persistent(name)
        return sleeper

    assert len(after_absence(*[bytes(400 * KB)] * 5).drain()) == 2
    after_absence(*[b"%d" % number for number in range(30)])
    window = [sleeper.expect(mqtt.PUBLISH).payload for _ in range(10)]
    sleeper.send(mqtt.frame(0xC0))

    assert window == [b"%d" % number for number in range(10, 20)]
    assert sleeper.read().kind == mqtt.PINGRESP


def test_what_an_mqtt_client_may_ask_for(devices, name):
    greedy, aliasing = devices.dial(), devices()
    greedy.send(greedy.connect_packet(name, keep_alive=60_000, session_expiry=mqtt.FOREVER))
    granted = greedy.expect(mqtt.CONNACK).properties

    greedy.send(*(greedy.publish_packet(name, qos=2, id=id) for id in range(1, 12)))
    aliasing.send(aliasing.publish_packet(name, alias=65))

    assert (granted["server_keep_alive"], granted["session_expiry"]) == (600, 600)
    assert greedy.until_closed()[-1].reason == 0x93
    assert aliasing.expect(mqtt.DISCONNECT).reason == 0x94


@pytest.mark.extended
def test_time_to_log_in(besiege):
    server = besiege("--login-timeout-ms=10s")
    addresses = [server.listeners[f"locked_{each}"] for each in PROTOCOLS]

    with ExitStack() as stack:
        silent = [stack.enter_context(socket.create_connection(a, 30)) for a in addresses * 50]

        for connection in silent:
            connection.makefile("rb").read()  # ends only when the broker hangs up

        assert eventually(lambda: "triwire_sockets 2\n" in Http(server, "admin").get("/metrics"))


def test_connections(besiege):
    server = besiege("--max-connections=20")

    with mqtt.Clients(server, 5) as devices:
        for _ in range(19):
            devices()

        assert [last_words(server.listeners[each], b"") for each in PROTOCOLS] == [b""] * 4
    assert server.log().count("max_connections") == 4


def test_failed_logins(besiege):
    http = Http(besiege(), None)

    def guess(user, password="Wrong-123"):
        return http.using(basic(user, password)).refused(401, "GET", "/v1/whoami")["detail"]

    assert ["max_failed_logins" in guess("load") for _ in range(21)] == [False] * 20 + [True]
    assert http.using(basic("load")).get("/v1/whoami")["user"] == "load"


@pytest.mark.extended
def test_waiting_logins(besiege):
    server = besiege("--max-waiting-logins=2")

    with mqtt.Clients(server, 5) as devices:
        crowd = [devices.dial() for _ in range(60)]
        for number, each in enumerate(crowd):
            each.send(each.connect_packet("", login=(f"user{number}", "Wrong-123")))
        reasons = [each.expect(mqtt.CONNACK).properties["reason_string"] for each in crowd]

    assert any("busy" in reason and "max_waiting_logins" in reason for reason in reasons)
    assert Http(server, "admin").get("/v1/whoami")["admin"]


@pytest.mark.extended
def test_entities_of_every_kind(besiege):
    server = besiege("--max-entities=3")
    http = Http(server, "load")
    fan = http.put(http.put("/v1/topics/t", partitions=1) + "/groups/fan", mode="broadcasting")

    with Kafka(server, "load") as kafka, amqp(server, None) as channel, ExitStack() as stack:
        makers = {
            "queues": (lambda name: http.put(f"/v1/queues/{name}"), 3, 409),
            "partitions": (lambda name: http.put(f"/v1/topics/{name}", partitions=1), 2, 409),
            "shared": (lambda name: http.put(f"/v1/topics/t/groups/{name}"), 2, 409),
            "consumers": (lambda name: http.receive(fan, consumer=name), 3, 409),
            "exchanges": (channel.exchange_declare, 3, 406),
            "sessions": (lambda name: stack.enter_context(Mqtt(server, None, name)), 3, 0x97),
            "groups": (lambda name: kafka.reset(name, "t", 0), 3, "POLICY_VIOLATION"),
        }
        for kind, (make, room, code) in makers.items():
            told = [outcome(partial(make, f"{kind}{number}")) for number in range(room + 1)]
            assert told == [DONE] * room + [code], kind

    with KafkaWire(server.kafka) as wire:
        claims = [
            InitProducerIdRequest(transactional_id=name, transaction_timeout_ms=1000)
            for name in "abcda"
        ]
        codes = [wire.call(INIT_PRODUCER_ID, claim).error_code for claim in claims]
    assert codes == [0, 0, 0, Code.POLICY_VIOLATION, 0]


def test_the_security_page_states_every_limit():
    docs = Path(__file__).parents[2] / "docs"
    limits = set(
        re.findall(r"^\| `(\w*(?:max_|_maximum)\w*)`", (docs / "settings.md").read_text(), re.M)
    )

    assert {
        each for each in limits if f"`{each}`" not in (docs / "security.md").read_text()
    } == set()
