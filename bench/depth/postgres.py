"""Trials of a cluster on a PostgreSQL of their own. "Disk MB" is the database's directory."""

import random
import tempfile
import time
import urllib.request
from contextlib import closing, suppress
from itertools import chain
from pathlib import Path

import pika

from bench.depth.queues import Queues
from bench.depth.topics import BulkTopic
from bench.depth.trial import LONGEST_PAUSE_SECONDS, Step, Trial, require_count
from bench.gauges import cpu_seconds
from bench.load import PATIENCE, LoadError
from bench.raw.amqp import longstr, shortstr
from bench.raw.client import Client
from bench.raw.mqtt import MqttClient, mqtt_str, packet
from bench.tables import MB
from compat.cluster.postgres import Postgres, query
from compat.cluster.wire import Wire
from compat.launched import Launched
from compat.toolchains import CACHE
from tests.kafka.batches import batch

MOST_WAL_BYTES = 10 * MB
MOST_RESIDENT_BYTES = 250 * MB
FIRST_CONFIRM_SECONDS = 2
ROUND_TRIP_SECONDS = 0.01
WAL_POSITION = "SELECT pg_current_wal_insert_lsn() - '0/0'"


class Device(MqttClient):
    """An MQTT client whose session outlives its connection."""

    def __init__(self, port: int, name: str, body: bytes) -> None:
        Client.__init__(self, port, 0)
        self.topic, self.qos, self.body, self.ponged = "fleet/all", 1, body, False
        self.plain = packet(0x30, b"")
        self.sock.sendall(packet(0x10, mqtt_str("MQTT") + b"\x04\0\0\0" + mqtt_str(name)))
        if (answer := self.read_exactly(4))[-1]:
            raise LoadError(f"the broker answered {answer!r}")


def _node(trial: Trial, postgres: Postgres, name: str, url: str | None = None) -> Launched:
    scratch = Path(trial.enter_context(tempfile.TemporaryDirectory(dir=CACHE)))
    flags = ["--log-level=error", f"--store={url or postgres.url}", f"--node-name={name}"]
    node = trial.enter_context(Launched(scratch, flags, python=trial.python))
    node.data_dir = postgres.directory
    return node


def use_database(trial: Trial) -> Postgres:
    """Put a node on a new database in the place of the trial's broker."""
    postgres = trial.enter_context(Postgres())
    trial.broker.stop()
    trial.broker = _node(trial, postgres, "first")
    trial.most_bytes = MOST_RESIDENT_BYTES
    return postgres


def _wal_bytes(postgres: Postgres) -> int:
    return int(query(postgres.url, WAL_POSITION)[0][0])


def postgres_sessions(trial: Trial) -> None:
    """One 600 KB message for 2,000 offline sessions on PostgreSQL, and the WAL that it takes."""
    postgres, body = use_database(trial), random.Random(0).randbytes(600_000)
    port, names = trial.broker.mqtt_port, [f"device-{n}" for n in range(trial.scaled(2000))]
    for name in names:
        with closing(Device(port, name, body)) as device:
            device.subscribe()
    before = _wal_bytes(postgres)
    with closing(MqttClient(port, 0, "", 0)) as sender, trial.step("publish", len(names)) as step:
        sender.call(packet(0x32, mqtt_str("fleet/all") + b"\0\x01" + body), b"\x40\x02\0\x01")
    wal = _wal_bytes(postgres) - before
    step.name += f", with {wal / MB:.1f} MB of WAL"
    step.expect(wal < MOST_WAL_BYTES, "WAL")
    trial.broker.stop()
    trial.broker = _node(trial, postgres, "second")
    with trial.step("resume on another node", len(names)):
        for name in names:
            with closing(Device(trial.broker.mqtt_port, name, body)) as device:
                while not device.received:
                    device.pump()
            require_count(name, device.received, 1)


def postgres_record(trial: Trial) -> None:
    """One 9 MB Kafka record for 120 queues on PostgreSQL."""
    postgres, size = use_database(trial), 9_000_000
    names = [f"queue-{number}" for number in range(trial.scaled(120))]
    topic = BulkTopic(trial.broker.kafka, "big", 1, {})
    with Queues(trial.broker) as client:
        for name in names:
            client.declare(name)
            binding = shortstr(name) + shortstr("amq.topic") + shortstr("big")
            client.call(1, 50, 20, b"\0\0" + binding + b"\0" + longstr(b""))
        before = _wal_bytes(postgres)
        with trial.step("produce and route", len(names)) as step:
            topic.write([{0: batch(b"x" * size)}])
            deadline = time.monotonic() + PATIENCE
            while not all(map(client.declare, names)) and time.monotonic() < deadline:
                time.sleep(0.05)
    wal = _wal_bytes(postgres) - before
    step.name += f", with {wal / MB:.1f} MB of WAL"
    step.expect(wal < 2 * size + MOST_WAL_BYTES, "WAL")  # once in the topic, once for the queues
    parameters = pika.URLParameters(trial.broker.amqp_url)
    with pika.BlockingConnection(parameters) as connection, trial.step("drain", len(names)):
        channel = connection.channel()
        for name in names:
            delivery, _, body = channel.basic_get(name, auto_ack=True)
            require_count(f"bytes from {name}", len(body or b""), size)
            require_count("left over", delivery.message_count, 0)


def postgres_takeover(trial: Trial) -> None:
    """Taking over 10,000 queues of 100 messages, then again with a 10 ms round trip."""
    postgres = use_database(trial)
    names = [f"queue-{number}" for number in range(trial.scaled(10_000))]
    with Queues(trial.broker) as client:
        for name in names:
            client.declare(name)
        client.fill(chain.from_iterable([client.publication(name)] * 100 for name in names))
    _take_over(trial, _node(trial, postgres, "second"), names[0], "take over")
    wire = Wire(postgres.port, round_trip_seconds=ROUND_TRIP_SECONDS)
    trial.callback(wire.close)
    distant = _node(trial, postgres, "third", postgres.url_of("postgres", wire.port))
    _take_over(trial, distant, names[0], "take over at 10 ms")
    with Queues(trial.broker) as client:
        require_count("messages", sum(map(client.declare, names)), 100 * len(names) + 2)


def _take_over(trial: Trial, heir: Launched, queue: str, name: str) -> None:
    """Kill the owner. Until the heir admits a client, its pings are requests for `/healthz`."""
    trial.broker.kill()
    trial.broker = heir
    step, began, cpu_before = Step(name, slowest_seconds=0), time.monotonic(), cpu_seconds(heir.pid)
    client = None
    while client is None:
        asked = time.monotonic()
        if asked > began + PATIENCE:
            raise LoadError("no node took the namespace over")
        urllib.request.urlopen(f"{heir.http_url}/healthz", timeout=PATIENCE).close()
        step.slowest_seconds = max(step.slowest_seconds, time.monotonic() - asked)
        time.sleep(0.01)
        asked = time.monotonic()
        with suppress(LoadError, OSError):
            client = Queues(heir)
    with client:
        client.fill([client.publication(queue)])
    waited = time.monotonic() - asked
    step.name += f", first confirm {waited:.2f} s after connecting"
    step.expect(waited < FIRST_CONFIRM_SECONDS, "first confirm")
    step.expect(step.slowest_seconds <= 2 * LONGEST_PAUSE_SECONDS, "pause")
    time.sleep(FIRST_CONFIRM_SECONDS)  # the peak of memory may come after the confirm
    trial.finish(step, began, cpu_before)


TRIALS = (postgres_sessions, postgres_record, postgres_takeover)
