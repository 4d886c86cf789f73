"""The core's settings and stated limits."""

from __future__ import annotations

from dataclasses import dataclass

from broker.settings.declaration import HOUR, KB, MB, MINUTE, SECOND, Unit, setting

BYTES = Unit.BYTES
TIME = Unit.MILLISECONDS
MOST_PARTITION_SHARDS = 256


@dataclass(frozen=True)
class CoreSettings:
    default_partitions: int = setting(3, "Partitions of a topic that names no number.", least=1)
    partition_shards: int = setting(
        0,
        "Partition shards of a namespace that names no number. New topics are spread over them, "
        "and they over the nodes. A namespace's number can only rise.",
        most=MOST_PARTITION_SHARDS,
    )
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
    object_store: str = setting(
        "",
        "Where topics' older records move to: s3://bucket/prefix, gs://…, az://… or file:///…. "
        "The endpoint, region and keys come from the provider's usual variables.",
    )
    diskless_topics: bool = setting(
        False, "With an object_store, make spread topics diskless unless they say otherwise."
    )
    cache_bytes: int = setting(
        32 * MB,
        "Memory for waiting queue messages, and as much again for the newest topic entries.",
        unit=BYTES,
    )
    max_memory_bytes: int = setting(
        0,
        "The node's memory budget, at which publishers wait while readers go on. "
        "0 is half of what the machine or container allows.",
        unit=BYTES,
    )
    max_connections: int = setting(100_000, "Connections to this node.", least=1)
    max_partitions: int = setting(10_000, "Partitions of one topic.", least=1, most=2**20)
    max_entities: int = setting(
        250_000,
        "Of each kind in a namespace: queues, exchanges, partitions, groups, transactional ids "
        "and sessions. Also the named consumers of a broadcasting group.",
        least=1,
    )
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
        20, "Wrong passwords a minute, per user name and address, before logins slow down.", least=1
    )
    max_waiting_logins: int = setting(
        10_000, "Passwords that wait to be hashed, before more logins are refused.", least=1
    )
    remote_guest: bool = setting(
        False, "Let a `guest` imported from RabbitMQ log in from other machines too."
    )
    password_policy: str = setting(
        "standard",
        "What a new password must be. `strict` takes 8 to 32 characters of three kinds, "
        "`standard` also any 24 to 1,024 characters, and `off` any.",
        choices=("strict", "standard", "off"),
    )
    oidc_issuer: str = setting(
        "", "Accept the JWTs of the OpenID provider with this `iss`. It ends open access."
    )
    oidc_audience: tuple[str, ...] = setting(
        ("triwire",), "A token's `aud` must name one of these."
    )
    oidc_jwks: str = setting(
        "", "The URL or file of the provider's keys. By default, discovered from the issuer."
    )
    oidc_user_claim: str = setting("sub", "The claim that holds the user's name.")
    oidc_roles_claim: str = setting(
        "roles", "The claim that holds the user's roles. Dots lead into a nested one."
    )
    accept_any_login: bool = setting(
        False, "With `testing`, accept any name and password, so that an application keeps its own."
    )
    secret_key: str = setting(
        "",
        "Mixed into tokens and signing secrets, so that a copy of the data cannot make them.",
        secret=True,
    )
    group_min_session_timeout_ms: int = setting(
        6 * SECOND, "The shortest session timeout that a group member may ask for.", unit=TIME
    )
    group_max_session_timeout_ms: int = setting(
        30 * MINUTE, "The longest session timeout that a group member may ask for.", unit=TIME
    )
    group_session_timeout_ms: int = setting(
        45 * SECOND, "The session timeout of members whom the broker assigns.", unit=TIME, least=1
    )
    group_heartbeat_interval_ms: int = setting(
        SECOND, "The heartbeat interval of members whom the broker assigns.", unit=TIME, least=1
    )
    group_max_size: int = setting(10_000, "Members of one group.", least=1)
    max_transaction_ms: int = setting(
        15 * MINUTE, "The longest timeout that a Kafka transaction may ask for.", unit=TIME, least=1
    )
    offset_retention_ms: int = setting(
        168 * HOUR, "How long an empty group keeps its offsets.", unit=TIME, least=1
    )
    max_offset_metadata: int = setting(4 * KB, "Characters of metadata in a committed offset.")
