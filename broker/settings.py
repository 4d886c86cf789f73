"""The core's settings and stated limits."""

from __future__ import annotations

from dataclasses import dataclass

from broker.setting import HOUR, KB, MB, SECOND, Unit, setting

BYTES = Unit.BYTES
TIME = Unit.MILLISECONDS


@dataclass(frozen=True)
class CoreSettings:
    default_partitions: int = setting(3, "Partitions of a topic that names no number.", least=1)
    mesh: bool = setting(True, "Whether a message reaches subscribers on other protocols.")
    retention_ms: int = setting(
        168 * HOUR, "How long a topic keeps messages unless it says otherwise.", unit=TIME, least=1
    )
    disk_full: str = setting(
        "refuse",
        "When the disk runs low, refuse publishers or evict the oldest topic data.",
        choices=("refuse", "evict"),
    )
    max_record_bytes: int = setting(10 * MB, "The largest Kafka message.", unit=BYTES, least=1)
    max_message_bytes: int = setting(
        16 * MB, "The largest AMQP or MQTT message.", unit=BYTES, least=1
    )
    cache_bytes: int = setting(
        32 * MB,
        "Memory for waiting queue messages, and as much again for the newest topic entries.",
        unit=BYTES,
    )
    max_connections: int = setting(100_000, "Connections to this node.", least=1)
    max_subscriptions: int = setting(
        100_000, "Subscriptions and bindings of one queue, topic, exchange or session.", least=1
    )
    max_subject_levels: int = setting(256, "Levels in a subject or a pattern.", least=1)
    max_login_bytes: int = setting(
        512 * KB, "The largest frame before login.", unit=BYTES, least=4 * KB
    )
    login_timeout_ms: int = setting(
        10 * SECOND, "Time that a new connection has to log in.", unit=TIME, least=1
    )
    max_failed_logins: int = setting(
        20, "Failed logins a minute, per user name and address, before more are refused.", least=1
    )
