"""What every load generator is given, and what it gives back."""

import uuid
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

PATIENCE = 120  # seconds for one run

# Sends so many messages at so many a second (0 is flat out), and returns once every one has been
# acknowledged and received. Where paced, it gives publish-to-receive times in seconds.
Send = Callable[[int, float], list[float]]


class LoadError(Exception):
    """The run is not a valid measurement."""


@dataclass(frozen=True)
class Load:
    generator: Callable[[Any, "Load"], AbstractContextManager[Send]]
    count: int
    size: int = 100
    rate: float = 0
    durable: bool = False  # AMQP: persistent, confirmed and acked. MQTT: QoS 1. Kafka: synced.
    one_at_a_time: bool = False
    subscribers: int = 1
    partitions: int = 3
    queues: int = 1
    burst: int = 1  # how many messages go to one queue before the next has its turn
    connections: int = 2
    tls: bool = False
    compression: str = "none"
    batched: bool = True  # if not, each Kafka request has one record
    devices: int = 1  # MQTT publishers, which take turns


def fresh_name() -> str:
    return f"load{uuid.uuid4().hex[:8]}"
