"""A seeded mixture of sizes, fan-outs, stalls and kills on every protocol, under a 1 GB cap.

A seed fixes who does what and when the broker is killed. How the clients interleave is up to the
machine, so a seed that fails may not do so every time.
"""

import random
import struct
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from http.client import HTTPException

import psutil

from bench.depth.crowd import Crowd, deliveries
from bench.depth.fleet import Fleet
from bench.depth.queues import Queues
from bench.depth.topics import BulkTopic
from bench.depth.trial import CAP_BYTES, Trial
from bench.gauges import cpu_seconds
from bench.load import PATIENCE, LoadError
from bench.raw.amqp import U64, method
from bench.rest import rest
from bench.tables import MB

KILLS = 3
# The broker is killed once it has worked this long, or has had several times as long to do so.
LOAD_SECONDS = (1, 4)
SLACK = 6
SIZES = (100, 3000, 20_000, 300_000, 2 * MB, 8 * MB)
# What the publishers of one protocol send at most between two kills.
MOST_BYTES = 160 * MB
MOST_MESSAGES = 2000
PUBLISHERS = (
    Crowd.publish_amqp,
    Crowd.publish_mqtt,
    Crowd.publish_websocket,
    Crowd.publish_kafka,
    Crowd.publish_rest,
)
READERS = (
    Crowd.hoard,
    Crowd.reject,
    Crowd.stall_amqp,
    Crowd.stall_devices,
    Crowd.stall_kafka,
    Crowd.stall_rest,
    Crowd.retry_in_groups,
    Crowd.share_fetch,
    Crowd.look_up_times,
    Crowd.redrive,
)
# Every confirmed message must end up in some queue of each of these.
AUDITS = (("kept",), ("hoarded",), ("expired",), ("rejected", "dead-1"))


def mixed(trial: Trial) -> None:
    """Seeded sizes, fan-outs, stalls and SIGKILLs on every protocol. Nothing confirmed is lost."""
    trial.cap(CAP_BYTES)
    trial.longest_pause = PATIENCE  # hundreds of clients share the cores with the broker
    for seed in trial.seeds:
        chance = random.Random(seed)
        crowd = _declare(trial, chance, f"seed{seed}")
        for _ in range(KILLS):
            _load_and_kill(trial, chance, crowd)
        with trial.step(f"{crowd.prefix}: audit", len(crowd.confirmed)):
            for queues in AUDITS:
                _audit(crowd, [f"{crowd.prefix}-{name}" for name in queues])
        _delete(trial, crowd.prefix)


def _declare(trial: Trial, chance: random.Random, prefix: str) -> Crowd:
    def queue(name: str, subjects: str = "", **fields) -> None:
        subscriptions = [f"{prefix}/{subjects}"] if subjects else []
        rest(trial.broker, f"PUT /v1/queues/{prefix}-{name}", subscriptions=subscriptions, **fields)

    dies = {"dead_letter_exchange": "amq.topic", "dead_letter_key": f"{prefix}.dead"}
    for name in ("kept", "hoarded"):
        queue(name, "m/>")
    queue("expired")
    expiry = {"dead_letter_exchange": "", "dead_letter_key": f"{prefix}-expired"}
    queue("expiring", "m/>", ttl_ms=chance.choice([0, 500, 3000]), **expiry)
    queue("rejected", "m/>", redelivery_delay_ms=chance.choice([0, 200]), **dies)
    queue("short", "m/>", max_messages=5, overflow="drop-head")
    for number in range(chance.choice([2, 20])):
        queue(f"dead-{number}", "dead")
        queue(f"full-{number}", "m/kafka", max_messages=number + 1)
    for number in range(chance.choice([10, 30])):
        queue(f"copy-{number}", "m/>")
    partitions = chance.choice([1, 4, 30])
    topic = BulkTopic(trial.broker.kafka, f"{prefix}.m.kafka", partitions, {})
    topic.wire.close()
    for number in range(10):
        rest(
            trial.broker,
            f"PUT /v1/topics/{topic.name}/groups/{prefix}-{number}",
            redeliver_to=chance.choice(["any", "same"]),
            dead_message_queue=f"{prefix}-dead-0",
            respect_dmq_eligible=False,
        )
    names = [f"{prefix}-{number}" for number in range(trial.scaled(chance.choice([10, 100])))]
    with Fleet(trial.broker.mqtt_port, names, 0, stored=True) as fleet:
        fleet.subscribe(f"{prefix}/#", 1)
    return Crowd(trial.broker, prefix, topic.id, partitions)


def _load_and_kill(trial: Trial, chance: random.Random, crowd: Crowd) -> None:
    seconds = chance.uniform(*LOAD_SECONDS)
    loads: list[tuple[float, partial[None]]] = []  # each with its time to start

    def add(load: Callable[..., None], start: float, *sizes: int) -> None:
        loads.append((start, partial(load, crowd, random.Random(chance.random()), *sizes)))

    for publisher in chance.sample(PUBLISHERS, chance.randint(2, len(PUBLISHERS))):
        size, clients = chance.choice(SIZES), chance.choice([1, 4, 20])
        total = trial.scaled(min(MOST_MESSAGES, MOST_BYTES // size))
        for _ in range(clients):
            add(publisher, 0, size, max(1, total // clients))
    for reader in chance.sample(READERS, chance.randint(3, len(READERS))):
        add(reader, chance.uniform(0, seconds), trial.scaled(chance.choice([5, 50, 300])))
    crowd.over.clear()
    with ThreadPoolExecutor(len(loads)) as threads:
        try:
            with trial.step(f"{crowd.prefix}: load") as step:
                before = len(crowd.confirmed)
                running = [threads.submit(_run, crowd, *each) for each in loads]
                if not _survives(trial.broker.pid, seconds):
                    names = sorted({load.func.__name__ for _, load in loads})
                    raise LoadError(f"the broker died in {crowd.prefix}, under {', '.join(names)}")
                step.messages = len(crowd.confirmed) - before
        finally:
            trial.broker.kill()
            crowd.over.set()
    for each in running:
        each.result()
    trial.restart(kill=True)


def _survives(pid: int, seconds: float) -> bool:
    enough, deadline = cpu_seconds(pid) + seconds, time.monotonic() + SLACK * seconds
    while psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
        if cpu_seconds(pid) >= enough or time.monotonic() >= deadline:
            return True
        time.sleep(0.02)
    return False


def _run(crowd: Crowd, start: float, load: Callable[[], None]) -> None:
    """A client may be refused, dropped for stalling, or cut off in the middle of an answer."""
    with suppress(OSError, LoadError, HTTPException, struct.error):
        if not crowd.over.wait(start):
            load()


def _audit(crowd: Crowd, queues: list[str]) -> None:
    missing = set(crowd.confirmed)
    with Queues(crowd.broker) as client, suppress(TimeoutError):
        client.limit_prefetch()
        for queue in queues:
            client.consume(queue)
        client.fill([])
        arriving = deliveries(client.sock)
        while missing and (delivery := next(arriving, None)):
            missing.discard(delivery[1])
            client.sock.sendall(method(1, 60, 80, U64.pack(delivery[0]) + b"\0"))
    if missing:
        raise LoadError(f"{len(missing)} confirmed messages are not in {' or '.join(queues)}")


def _delete(trial: Trial, prefix: str) -> None:
    rest(trial.broker, f"DELETE /v1/topics/{prefix}.m.kafka")
    for kind in ("queues", "sessions"):
        for each in rest(trial.broker, f"GET /v1/{kind}?limit=1000")["items"]:
            if each["name"].startswith(f"{prefix}-"):
                rest(trial.broker, f"DELETE /v1/{kind}/{each['name']}")
