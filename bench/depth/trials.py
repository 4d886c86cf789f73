"""The trials. Each counts every message that it wrote, and fails if one is missing or over."""

import random
import time
from itertools import repeat

from bench.depth import memory, postgres
from bench.depth.logins import login_storm, role_fleet
from bench.depth.mixed import mixed
from bench.depth.objects import object_store
from bench.depth.queues import Queues
from bench.depth.topics import BulkTopic
from bench.depth.trial import Trial, require_count
from bench.gauges import disk_bytes
from bench.load import PATIENCE, Load
from bench.raw import drive
from bench.rest import rest
from bench.tables import MB
from broker.store.settings import StoreSettings
from compat.waiting import eventually
from tests.kafka.batches import batch

MOST_RESIDENT_BYTES = 150 * MB
SPARE_SEGMENTS = 3
SPREAD_MS = 5000
KB = 1024
BATCH_RECORDS = 16  # of 1 KB, which is the Java producer's batch size


def _fill_and_drain(trial: Trial, count: int):
    trial.most_bytes = MOST_RESIDENT_BYTES
    with Queues(trial.broker) as client, trial.step("fill", count):
        client.declare("deep")
        client.fill(repeat(client.publication("deep"), count))
    trial.restart(kill=True)
    with Queues(trial.broker) as client, trial.step("drain from disk", count) as step:
        require_count("left over", client.drain(["deep"], count), 0)
    return step


def queue(trial: Trial) -> None:
    """A million 100-byte messages, and how their drain compares with live delivery."""
    count = trial.scaled(1_000_000)
    backlog = _fill_and_drain(trial, count)
    load = Load(drive.amqp, count, durable=True)
    with drive.amqp(trial.broker, load) as send, trial.step("deliver live", count) as live:
        send(count, 0)
    backlog.expect(backlog.rate >= live.rate, "slower than live")


def long_queue(trial: Trial) -> None:
    """Ten million 100-byte messages."""
    _fill_and_drain(trial, trial.scaled(10_000_000))


def delayed(trial: Trial) -> None:
    """A million delayed messages, which fall due in an order unlike that of their arrival."""
    trial.most_bytes = MOST_RESIDENT_BYTES
    count, chance = trial.scaled(1_000_000), random.Random(0)
    with Queues(trial.broker) as client:
        # None may fall due before all are in, so a sample shows how long that will take.
        client.declare("sample")
        began = time.monotonic()
        delays = (10**8 + chance.randrange(SPREAD_MS) for _ in range(count // 20))
        client.fill(client.publication("sample", delay) for delay in delays)
        due = time.monotonic() + 50 * (time.monotonic() - began) + 5
        rest(trial.broker, "DELETE /v1/queues/sample")

        def wait_ms() -> int:
            return max(1, int((due - time.monotonic()) * 1000) + chance.randrange(SPREAD_MS))

        client.declare("later")
        with trial.step("fill", count):
            client.fill(client.publication("later", wait_ms()) for _ in range(count))
    trial.restart(kill=True)
    trial.steps[-1].expect(time.monotonic() < due, "some were due early")
    time.sleep(max(0, due - time.monotonic()))
    with Queues(trial.broker) as client, trial.step("drain as they fall due", count):
        require_count("left over", client.drain(["later"], count), 0)
    require_count("still delayed", rest(trial.broker, "GET /v1/queues/later")["delayed"], 0)


def expiry(trial: Trial) -> None:
    """A million 100-byte messages, and then 2 GB of large ones, that all expire at once."""
    trial.most_bytes = MOST_RESIDENT_BYTES
    for name, size, count in [("small", 100, 1_000_000), ("large", 100 * KB, 20_000)]:
        _expire(trial, name, size, trial.scaled(count))


def _expire(trial: Trial, name: str, size: int, count: int) -> None:
    policy = {"dead_message_queue": f"{name}-dead", "respect_dmq_eligible": False}
    with Queues(trial.broker, size) as client:
        client.declare(name)
        client.fill(repeat(client.publication(name), count))
        with trial.step(f"{name} ones die", count):
            rest(trial.broker, f"PUT /v1/queues/{name}", ttl_ms=1, **policy)
            _await(trial, f"queues/{name}", lambda queue: not queue["ready"])
        require_count("dead", rest(trial.broker, f"GET /v1/queues/{name}-dead")["ready"], count)


def large_store(trial: Trial) -> None:
    """10 GB in 100 partitions."""
    topic = BulkTopic(trial.broker.kafka, "large", 100, {})
    request = dict.fromkeys(range(100), batch(*[b"x" * KB] * BATCH_RECORDS))
    requests = trial.scaled(10 * KB * KB // (100 * BATCH_RECORDS))
    count = requests * 100 * BATCH_RECORDS
    with trial.step("fill", count):
        topic.write(repeat(request, requests))
    trial.restart(kill=True)
    trial.restart(kill=False)
    topic.reconnect()
    with trial.step("read from disk", count):
        require_count("records", topic.count(100), count)


def many_queues(trial: Trial) -> None:
    """10,000 durable queues of 10 messages."""
    names = [f"queue-{number}" for number in range(trial.scaled(10_000))]
    count = 10 * len(names)
    with Queues(trial.broker) as client, trial.step("declare and fill", count):
        for name in names:
            client.declare(name)
        client.fill([client.publication(name) for name in names] * 10)
    trial.restart(kill=True)
    with Queues(trial.broker) as client, trial.step("drain from disk", count):
        require_count("left over", client.drain(names, count), 0)


def many_partitions(trial: Trial) -> None:
    """100 topics of 100 partitions, with 10 batches in each."""
    topics_count, request = trial.scaled(100), dict.fromkeys(range(100), batch(b"x" * 100))
    with trial.step("create and fill", topics_count * 1000):
        topics = [BulkTopic(trial.broker.kafka, f"t{n}", 100, {}) for n in range(topics_count)]
        for topic in topics * 10:
            topic.write([request])
    trial.restart(kill=True)
    with trial.step("read from disk", topics_count * 1000):
        for topic in topics:
            topic.reconnect()
            require_count(topic.name, topic.count(100), 1000)


def cleaning(trial: Trial) -> None:
    """3 GB through a queue, mixed with 300 MB for a topic that keeps it all."""
    topic, kept = BulkTopic(trial.broker.kafka, "slow", 1, {}), batch(*[b"x" * KB] * 100)
    rounds, passing = trial.scaled(3000), 100
    with (
        Queues(trial.broker, 10 * KB) as writer,
        Queues(trial.broker, 10 * KB) as reader,
        trial.step("mixed traffic", rounds * (passing + 100)),
    ):
        reader.declare("fast")
        reader.consume("fast")
        for _ in range(rounds):
            writer.fill(repeat(writer.publication("fast"), passing))
            topic.write([{0: kept}])
            reader.receive(writer.sent)
    live = rounds * len(kept)
    allowed = 2 * live + SPARE_SEGMENTS * StoreSettings().segment_size
    with trial.step(f"settle, with {live / MB:.0f} MB live") as step:
        _await_steady(lambda: disk_bytes(trial.broker.data_dir))
    step.expect(step.disk_bytes < allowed, "disk")
    with trial.step("read what was moved", rounds * 100):
        require_count("records", topic.count(1), rounds * 100)


def _await_steady(measure) -> None:
    readings = []
    while len(readings) < 4 or (len(set(readings[-4:])) > 1 and len(readings) < PATIENCE):
        readings.append(measure())
        time.sleep(1)


def compaction(trial: Trial) -> None:
    """A million records over 200,000 keys."""
    topic = BulkTopic(trial.broker.kafka, "state", 1, {})
    requests = [
        {0: batch(*[b"x" * 100] * 100, keys=[b"%d-%d" % (group, n) for n in range(100)])}
        for group in range(trial.scaled(2000))
    ]
    keys = 100 * len(requests)
    topic.write(requests * 5)
    before = rest(trial.broker, "GET /v1/topics/state")["bytes"]
    with trial.step("compact", 5 * keys):
        config = {"cleanup.policy": "compact", "max.compaction.lag.ms": 1}
        rest(trial.broker, "PUT /v1/topics/state", config=config)
        _await(trial, "topics/state", lambda topic: topic["bytes"] <= before / 5)
    require_count("keys", topic.count(1), keys)


def _await(trial: Trial, path: str, reached) -> None:
    """Ask about a queue or a topic seldom enough that asking is no load."""

    def ask() -> bool:
        time.sleep(0.2)
        return reached(rest(trial.broker, f"GET /v1/{path}"))

    eventually(ask, 5 * PATIENCE)


TRIALS = {
    trial.__name__.replace("_", "-"): trial
    for trial in (
        queue,
        long_queue,
        delayed,
        expiry,
        large_store,
        many_queues,
        many_partitions,
        cleaning,
        compaction,
        object_store,
        login_storm,
        role_fleet,
        *memory.TRIALS,
        mixed,
        *postgres.TRIALS,
    )
}
