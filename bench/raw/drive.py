"""Drives one publisher and its consumers from a single thread."""

import itertools
import selectors
import time
from collections import deque
from collections.abc import Sequence
from contextlib import ExitStack, contextmanager
from functools import partial

from bench.load import PATIENCE, Load, LoadError, fresh_name
from bench.raw.amqp import AmqpClient
from bench.raw.client import Client
from bench.raw.mqtt import MqttClient

BATCH = 100  # most publishes in one write
WINDOW = 5000  # most messages published but not received
UNCONFIRMED = 1000


def amqp(broker, load: Load):
    publisher, consumer = _amqp_pair(broker, load)
    consumer.consume_all()
    return _session(load, publisher, [consumer])


@contextmanager
def amqp_backlog(broker, load: Load):
    """Two steps in place of one: fill a queue that has no consumer, and then drain it."""
    publisher, consumer = _amqp_pair(broker, load)

    def drain(_: int, rate: float) -> list[float]:
        consumer.consume_all()
        latencies = _stream(publisher, [consumer], 0, rate)
        consumer.cancel_all()
        return latencies

    with _session(load, publisher, [consumer]):
        yield partial(_stream, publisher, []), drain


def _amqp_pair(broker, load: Load) -> tuple[AmqpClient, AmqpClient]:
    queue = fresh_name()
    publisher, consumer = (
        AmqpClient(broker.amqp_port, load.size, queue, load.durable, load.queues, load.burst)
        for _ in range(2)
    )
    consumer.declare_all()
    if load.durable:
        publisher.select_confirms()
    return publisher, consumer


@contextmanager
def in_pairs(generator, broker, load: Load):
    """Many publishers, each with a consumer of its own, which take turns to send one write."""
    with ExitStack() as stack:
        pairs = [stack.enter_context(generator(broker, load)) for _ in range(load.connections // 2)]
        turns = itertools.cycle(pairs)

        def send(count: int, rate: float) -> list[float]:
            for sent in range(0, count, BATCH):
                next(turns)(min(BATCH, count - sent), rate)
            return []

        yield send


def mqtt(broker, load: Load, topic: str = ""):
    topic = topic or f"{fresh_name()}/t"
    publisher, *subscribers = (
        MqttClient(broker.mqtt_port, load.size, topic, int(load.durable))
        for _ in range(1 + load.subscribers)
    )
    for subscriber in subscribers:
        subscriber.subscribe()
    if load.durable:
        publisher.encode_numbered()
    return _session(load, publisher, subscribers)


@contextmanager
def _session(load: Load, publisher: Client, consumers: Sequence[Client]):
    yield partial(_ping_pong if load.one_at_a_time else _stream, publisher, consumers)
    for client in (publisher, *consumers):
        with client.sock:
            client.sock.settimeout(PATIENCE)
            client.close()
    if any(consumer.received != publisher.sent for consumer in consumers):
        raise LoadError(f"sent {publisher.sent}, received {[c.received for c in consumers]}")


def _stream(publisher: Client, consumers: Sequence[Client], count: int, rate: float) -> list[float]:
    base, total, began = publisher.sent, publisher.sent + count, time.monotonic()
    clients = [publisher, *consumers]
    writes: deque[tuple[int, float]] = deque()  # messages arrive in order, so a count marks a write
    latencies: list[float] = []
    with selectors.DefaultSelector() as selector:
        for client in clients:
            client.sock.setblocking(False)
            selector.register(client.sock, selectors.EVENT_READ, client)
        while True:
            confirmed = publisher.confirmed if publisher.confirms else total
            slowest = min((consumer.received for consumer in consumers), default=confirmed)
            now = time.monotonic()
            while writes and writes[0][0] <= slowest:
                latencies.append(now - writes.popleft()[1])
            if min(slowest, confirmed) >= total:
                return latencies
            if now > began + PATIENCE:
                raise LoadError(f"of {total}, {confirmed} were confirmed and {slowest} received")
            limit = min(total, slowest + WINDOW, confirmed + UNCONFIRMED)
            if rate:
                limit = min(limit, base + 1 + int((now - began) * rate))
            publisher.flush()
            while publisher.sent < limit and not publisher.out:
                publisher.publish(min(BATCH, limit - publisher.sent))
                if rate:
                    writes.append((publisher.sent, time.monotonic()))
                publisher.flush()
            busy = rate or any(client.out for client in clients)
            for key, _ in selector.select(0.001 if busy else 0.1):
                key.data.pump()
            for consumer in consumers:
                consumer.flush()


def _ping_pong(publisher: Client, consumers: Sequence[Client], count: int, _: float) -> list[float]:
    latencies = []
    for _ in range(count):
        publisher.publish(1)
        began = time.perf_counter()
        while publisher.out:
            publisher.flush()
        while consumers[0].received < publisher.sent:
            consumers[0].pump()
        latencies.append(time.perf_counter() - began)
    return latencies
