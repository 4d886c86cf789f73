"""The shape of a definitions file, and of the report on importing one.

Unknown fields are let through, since each release of RabbitMQ adds some. A `vhost` is missing from
the export of a single one.
"""

from typing import Any, Literal

from msgspec import Struct, field

from protocols.http.declarations import GroupFields, QuotaFields, TopicFields


class VhostRecord(Struct, omit_defaults=True):
    name: str
    quotas: QuotaFields | None = None
    limits: dict[str, int] | list[tuple[str, int]] = []
    metadata: dict[str, Any] | None = None


class Named(Struct, kw_only=True):
    name: str
    vhost: str | None = None


class QueueRecord(Named, kw_only=True):
    durable: bool = True
    auto_delete: bool = False
    type: str | None = None
    arguments: dict[str, Any] = {}


class ExchangeRecord(Named, kw_only=True):
    type: str = "direct"
    durable: bool = True
    auto_delete: bool = False
    internal: bool = False
    arguments: dict[str, Any] = {}


class BindingRecord(Struct, kw_only=True):
    """`protocol` is Triwire's: with the mesh off, a binding gets only that one's messages."""

    source: str
    vhost: str | None = None
    destination: str
    destination_type: str = "queue"
    routing_key: str = ""
    protocol: Literal["amqp", "http"] = "amqp"
    arguments: dict[str, Any] = {}


class TopicRecord(Named, kw_only=True):
    settings: TopicFields = field(default_factory=TopicFields)


class GroupRecord(Named, kw_only=True):
    topic: str
    settings: GroupFields = field(default_factory=GroupFields)


class PolicyRecord(Named, kw_only=True, rename={"apply_to": "apply-to"}):
    pattern: str
    apply_to: str = "all"
    priority: int = 0
    definition: dict[str, Any] = {}


class UserRecord(Struct, omit_defaults=True):
    """`namespace` and the patterns are Triwire's; RabbitMQ's rights are under `permissions`."""

    name: str
    tags: list[str] | str = ""
    password: str | None = None
    namespace: str | None = None
    read: tuple[str, ...] = ()
    write: tuple[str, ...] = ()
    manage: tuple[str, ...] = ()


class PermissionRecord(Struct):
    user: str
    vhost: str
    configure: str = ""
    write: str = ""
    read: str = ""


class Definitions(Struct, omit_defaults=True):
    """RabbitMQ's definitions, with Triwire's `topics` and shared `groups`."""

    vhosts: list[VhostRecord] = []
    exchanges: list[ExchangeRecord] = []
    topics: list[TopicRecord] = []
    queues: list[QueueRecord] = []
    groups: list[GroupRecord] = []
    bindings: list[BindingRecord] = []
    users: list[UserRecord] = []
    permissions: list[PermissionRecord] = []
    policies: list[PolicyRecord] = []
    topic_permissions: list[dict[str, Any]] = []
    parameters: list[dict[str, Any]] = []
    global_parameters: list[dict[str, Any]] = []


class Omission(Struct):
    """Something that was left out, whole or in part."""

    section: str
    vhost: str | None
    name: str
    reason: str


class Report(Struct):
    """`imported` counts by section what is now in place."""

    imported: dict[str, int]
    skipped: list[Omission]
