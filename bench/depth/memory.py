"""Trials in which a message costs its bytes times its destinations, run under a 1 GB cap."""

import socket
import struct
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from itertools import repeat

from bench.depth.fleet import Fleet, numbered
from bench.depth.queues import Queues
from bench.depth.topics import BulkTopic
from bench.depth.trial import Trial, require_count
from bench.load import PATIENCE, LoadError
from bench.raw.amqp import BODY_FRAME, FRAME, HEADER_FRAME, frame, method, shortstr
from bench.raw.mqtt import U16, MqttClient, mqtt_str, packet
from bench.rest import rest
from bench.tables import MB
from compat.waiting import eventually
from tests.kafka.batches import batch

AMQP_FRAME_BYTES = 128 * 1024 - 8


def _names(trial: Trial, count: int) -> list[str]:
    return [f"device-{number}" for number in range(trial.scaled(count))]


def _leave_sessions(trial: Trial, names: list[str], topic: str) -> None:
    with Fleet(trial.broker.mqtt_port, names, 0, stored=True) as fleet:
        fleet.subscribe(topic, 1)
    eventually(lambda: _overview(trial)["connections"] == 0, PATIENCE)


def _overview(trial: Trial) -> dict:
    return rest(trial.broker, "GET /v1/overview")["protocols"]["mqtt"]


def _publish(trial: Trial, topic: str, body: bytes, retain: bool = False) -> None:
    with closing(MqttClient(trial.broker.mqtt_port, 0, "", 0)) as client:
        client.call(packet(0x32 | retain, mqtt_str(topic) + b"\0\x01" + body), b"\x40\x02\0\x01")


def _await_copies(trial: Trial, count: int) -> int:
    """Ask seldom enough that asking is no load."""
    deadline = time.monotonic() + 10 * PATIENCE
    while (copies := _overview(trial)["backlog"]) < count and time.monotonic() < deadline:
        time.sleep(0.2)
    return copies


def offline_sessions(trial: Trial) -> None:
    """One batch of 1,000 records for 10,000 offline sessions, with a SIGKILL half way."""
    trial.cap(500 * MB)
    names, count = _names(trial, 10_000), 1000
    _leave_sessions(trial, names, "f")
    topic = BulkTopic(trial.broker.kafka, "f", 1, {})
    with trial.step("produce, and copy half", count * len(names) // 2):
        topic.write([{0: batch(*[numbered(number, 100) for number in range(count)])}])
        _await_copies(trial, count * len(names) // 2)
    trial.restart(kill=True)
    with trial.step("copy the rest", count * len(names) // 2):
        _await_copies(trial, count * len(names))
    require_count("copies", _overview(trial)["backlog"], count * len(names))
    with (
        trial.step("all resume at once", count * len(names)),
        Fleet(trial.broker.mqtt_port, names, 100, stored=True) as fleet,
    ):
        fleet.receive(count)


def wide_publish(trial: Trial) -> None:
    """200 MQTT messages, sent without waiting, for 10,000 offline sessions."""
    trial.cap(500 * MB)
    names, count = _names(trial, 10_000), 200
    _leave_sessions(trial, names, "f")
    head, port = mqtt_str("f"), trial.broker.mqtt_port
    packets = [packet(0x32, head + U16.pack(n + 1) + numbered(n, 100)) for n in range(count)]
    answers = [b"\x40\x02" + U16.pack(n + 1) for n in range(count)]
    with closing(MqttClient(port, 0, "", 0)) as client, trial.step("publish", count * len(names)):
        client.call(b"".join(packets), b"".join(answers))
    trial.restart(kill=True)
    with trial.step("resume", count * len(names)), Fleet(port, names, 100, stored=True) as fleet:
        fleet.receive(count)


def large_fan_out(trial: Trial) -> None:
    """4 MB for 1,000 MQTT clients: live, retained, and waiting in sessions that resume."""
    trial.cap(300 * MB)
    names, size, port = _names(trial, 1000), 4 * MB, trial.broker.mqtt_port
    for qos in (0, 1):
        with Fleet(port, names, size, stored=False) as fleet:
            fleet.subscribe("live", qos)
            with trial.step(f"live, at QoS {qos}", len(names)):
                _publish(trial, "live", numbered(0, size))
                fleet.receive(1)
    _publish(trial, "kept", numbered(0, size), retain=True)
    for stored in (False, True):
        kind = "stored" if stored else "clean"
        with (
            Fleet(port, [f"{kind}-{name}" for name in names], size, stored) as fleet,
            trial.step(f"retained, to {kind} sessions", len(names)),
        ):
            fleet.subscribe("kept", 1)
            fleet.receive(1)
    _leave_sessions(trial, names, "later")
    _publish(trial, "later", numbered(0, size))
    trial.restart(kill=True)
    with trial.step("resumed", len(names)), Fleet(port, names, size, stored=True) as fleet:
        fleet.receive(1)


def _publication(queue: str, size: int, durable: bool) -> bytes:
    header = struct.pack(">HHQHB", 60, 0, size, 0x1000, 2 if durable else 1)
    pieces = [min(AMQP_FRAME_BYTES, size - at) for at in range(0, size, AMQP_FRAME_BYTES)]
    return (
        method(1, 60, 40, b"\0\0\0" + shortstr(queue) + b"\0")
        + frame(HEADER_FRAME, 1, header)
        + b"".join(frame(BODY_FRAME, 1, b"x" * piece) for piece in pieces)
    )


def _read_without_acking(sock: socket.socket, total: int) -> None:
    """Read until bodies of so many bytes in all have come."""
    with sock.makefile("rb", 1 << 20) as frames:
        while total:
            kind, _, size = FRAME.unpack(frames.read(FRAME.size))
            if len(frames.read(size + 1)) <= size:
                raise LoadError("the broker dropped the consumer")
            total -= size * (kind == BODY_FRAME)


def unacknowledged(trial: Trial) -> None:
    """3 GB for a consumer that never acknowledges: durable, transient, and then small messages."""
    trial.cap(400 * MB)
    for name, size, count in [("durable", MB, 3072), ("transient", 100_000, 32_212)]:
        count, publication = trial.scaled(count), _publication(name, size, name == "durable")
        with (
            Queues(trial.broker) as writer,
            Queues(trial.broker) as reader,
            ThreadPoolExecutor() as threads,
            trial.step(f"{name}, of {size:,} bytes", count),
        ):
            writer.declare(name)
            reader.consume(name)
            reader.fill([])
            reading = threads.submit(_read_without_acking, reader.sock, count * size)
            writer.fill(repeat(publication, count))
            reading.result()
        with Queues(trial.broker) as client:
            eventually(lambda: client.declare(name) == count, PATIENCE)  # noqa: B023
        rest(trial.broker, f"DELETE /v1/queues/{name}")
    _hoard(trial, trial.scaled(2_000_000))


def _hoard(trial: Trial, count: int) -> None:
    """The consumer is given messages until their places have taken their share of the budget."""
    with Queues(trial.broker) as writer:
        writer.declare("small")
        writer.fill(repeat(writer.publication("small"), count))
    with Queues(trial.broker) as reader, trial.step("small", count) as step:
        reader.consume("small")
        reader.fill([])
        reader.sock.settimeout(2)
        with suppress(TimeoutError):
            _read_without_acking(reader.sock, 100 * count)
        step.messages = rest(trial.broker, "GET /v1/queues/small")["unacked"]
    trial.restart(kill=True)
    with Queues(trial.broker) as client, trial.step("drain the small", count):
        require_count("left over", client.drain(["small"], count), 0)


def large_publishers(trial: Trial) -> None:
    """50 publishers at once of five 10 MB messages each, over each protocol."""
    trial.cap(400 * MB)
    publishers, each, size = trial.scaled(50), 5, 10_000_000
    body, publication = b"x" * size, _publication("large", size, True)
    record = {0: batch(body)}

    def amqp(_: int) -> None:
        with Queues(trial.broker) as client:
            client.fill(repeat(publication, each))

    def mqtt(_: int) -> None:
        for _ in range(each):
            _publish(trial, "large/mqtt", body)

    def kafka(number: int) -> None:
        BulkTopic(trial.broker.kafka, f"large.{number}", 1, {}).write(repeat(record, each))

    rest(trial.broker, "PUT /v1/queues/large", subscriptions=["large/>"])
    for publish in (amqp, mqtt, kafka):
        with (
            ThreadPoolExecutor(publishers) as threads,
            trial.step(publish.__name__, publishers * each),
        ):
            list(threads.map(publish, range(publishers)))
            eventually(
                lambda: rest(trial.broker, "GET /v1/queues/large")["ready"] == publishers * each,
                PATIENCE,
            )
        rest(trial.broker, "POST /v1/queues/large/purge")


TRIALS = (offline_sessions, wide_publish, large_fan_out, unacknowledged, large_publishers)
