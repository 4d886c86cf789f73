"""The shape of a definitions file.

Unknown fields are let through, since each release of RabbitMQ adds some. RabbitMQ does the same,
so an export keeps what only Triwire has in fields and sections of its own. A `vhost` is missing
from the export of a single one.
"""

from typing import Any, Final, Literal

from msgspec import Struct, field

from broker.access import Acl, Rights, RoleDefinition
from protocols.http.client_quotas import ClientQuotaFields
from protocols.http.declarations import GroupFields, QuotaFields, TopicFields
from protocols.http.definitions.spellings import tidied

# The sections of what lives in a namespace.
CONTENT_SECTIONS: Final = (
    *("policies", "triwire_policies", "exchanges", "topics", "queues"),
    *("groups", "bindings", "subscriptions", "acls"),
)


class VhostRecord(Struct, omit_defaults=True):
    name: str
    quotas: QuotaFields | None = None
    limits: dict[str, Any] = {}
    metadata: dict[str, Any] = {}


class Named(Struct, kw_only=True):
    name: str
    vhost: str | None = None


class QueueRecord(Named, kw_only=True):
    """`triwire_arguments` are those that RabbitMQ would refuse.

    Unless `exact` is false, a client that declares the queue again must give the same arguments.
    """

    durable: bool = True
    auto_delete: bool = False
    type: str | None = None
    arguments: dict[str, Any] = {}
    triwire_arguments: dict[str, Any] = {}
    exact: bool | None = None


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

    @property
    def name(self) -> str:
        return f"{self.source} -> {self.destination}"


class TopicRecord(Named, kw_only=True):
    """`stream` says that the topic was made by declaring the stream of its name."""

    settings: TopicFields = field(default_factory=TopicFields)
    stream: bool = False


class GroupRecord(Named, kw_only=True):
    topic: str
    settings: GroupFields = field(default_factory=GroupFields)


class PolicyRecord(Named, kw_only=True, rename={"apply_to": "apply-to"}):
    """`operator` is Triwire's: RabbitMQ has operator policies among its `parameters`."""

    pattern: str
    apply_to: str = "all"
    priority: int = 0
    definition: dict[str, Any] = {}
    operator: bool = False


class ParameterRecord(Struct, kw_only=True):
    name: str = ""
    vhost: str | None = None
    component: str = ""
    value: Any = None


class UserRecord(Struct, kw_only=True, omit_defaults=True):
    """The fields from `mosquitto_hash` on are Triwire's. RabbitMQ's rights have other sections."""

    name: str
    tags: list[str]
    password: str | None = None
    password_hash: str | None = None
    hashing_algorithm: str | None = None
    limits: dict[str, Any] = {}
    mosquitto_hash: str | None = None
    namespace: str | None = None
    read: tuple[str, ...] = ()
    write: tuple[str, ...] = ()
    manage: tuple[str, ...] = ()
    describe: tuple[str, ...] = ()
    namespaces: dict[str, Rights] = {}
    roles: tuple[str, ...] = ()
    publish_bytes_per_second: int | None = None
    consume_bytes_per_second: int | None = None

    @property
    def is_whole(self) -> bool:
        """Whether it is in Triwire's terms, and so replaces the user's patterns and roles."""
        return self.namespace is not None or bool(self.read or self.write or self.manage)


class PermissionRecord(Struct):
    user: str
    vhost: str | None = None
    configure: str = ""
    write: str = ""
    read: str = ""


class TopicPermissionRecord(Struct):
    user: str
    vhost: str | None = None
    exchange: str = ""
    write: str = ""
    read: str = ""


class RoleRecord(Struct):
    name: str
    settings: RoleDefinition


class AclRecord(Struct):
    vhost: str | None
    acl: Acl

    @property
    def name(self) -> str:
        return f"{self.acl.principal} {self.acl.operation} {self.acl.name}"


class ClientQuotaRecord(ClientQuotaFields, kw_only=True, omit_defaults=True):
    @property
    def name(self) -> str:
        parts = self.entity()._asdict().items()
        return " ".join(f"{kind}={name}" for kind, name in parts if name is not None)


class Definitions(Struct, omit_defaults=True):
    """RabbitMQ's definitions. The sections from `topics` on are Triwire's.

    `subscriptions` are the bindings that RabbitMQ would refuse, such as those from `amq.mesh`.
    `triwire_policies` have keys that it would, and replace any of the same names elsewhere.
    """

    vhosts: list[VhostRecord] = []
    exchanges: list[ExchangeRecord] = []
    queues: list[QueueRecord] = []
    bindings: list[BindingRecord] = []
    users: list[UserRecord] = []
    permissions: list[PermissionRecord] = []
    topic_permissions: list[TopicPermissionRecord] = []
    policies: list[PolicyRecord] = []
    parameters: list[ParameterRecord] = []
    global_parameters: list[ParameterRecord] = []
    topics: list[TopicRecord] = []
    groups: list[GroupRecord] = []
    subscriptions: list[BindingRecord] = []
    triwire_policies: list[PolicyRecord] = []
    roles: list[RoleRecord] = []
    acls: list[AclRecord] = []
    client_quotas: list[ClientQuotaRecord] = []

    @staticmethod
    def tidied(document: Any) -> Any:
        """`read_body` passes a document through this before it checks the types."""
        return tidied(document, Definitions.__struct_fields__)
