"""The resources that REST and the config file declare. Only the fields given are changed."""

from typing import Annotated, Any, Final, Literal, TypeVar

from msgspec import UNSET, Meta, Struct, UnsetType, field
from msgspec.structs import asdict, replace

from broker.access import Expressions, Right, Rights, TopicPermission, User
from broker.arguments import QUORUM
from broker.delivery import REJECT_PUBLISH, Policy
from broker.messages import check_name
from broker.node import Client, Node, StoredNamespace
from broker.policies import PolicyDefinition
from broker.queues import Queue, QueueDefinition
from broker.routing import QUEUE
from broker.settings import HOUR
from broker.shard import Limits
from broker.shared_groups import GroupDefinition, SharedGroup
from broker.topics import UNLIMITED, Topic, TopicConfig, split_list
from protocols.http.problems import about, invalid

S = TypeVar("S", bound=Struct)

Count = Annotated[int, Meta(ge=0, le=2**62)]
Positive = Annotated[int, Meta(ge=1, le=2**62)]
Text = Annotated[str, Meta(min_length=1, max_length=65_535)]

NEW_QUEUE: Final = QueueDefinition(Policy(overflow=REJECT_PUBLISH))


class Fields(Struct, kw_only=True, forbid_unknown_fields=True):
    """The base of request bodies, in which a misspelt field is an error."""


class RedeliveryFields(Fields, kw_only=True):
    max_redeliveries: Count | UnsetType | None = UNSET
    redelivery_delay_ms: Count | UnsetType = UNSET
    redelivery_backoff: Annotated[float, Meta(ge=1, le=1000)] | UnsetType = UNSET
    redeliver_to: Literal["any", "same"] | UnsetType = UNSET
    ack_timeout_ms: Positive | UnsetType | None = UNSET
    dead_message_queue: Text | UnsetType | None = UNSET
    respect_dmq_eligible: bool | UnsetType = UNSET


class QueueFields(RedeliveryFields, kw_only=True):
    """A queue's settings. A field left out stays as it is, and null removes a limit."""

    access: Literal["exclusive", "non-exclusive"] | UnsetType = UNSET
    max_consumers: Positive | UnsetType | None = UNSET
    max_bytes: Count | UnsetType | None = UNSET
    max_messages: Count | UnsetType | None = UNSET
    overflow: Literal["reject-publish", "drop-head", "reject-publish-dlx"] | UnsetType = UNSET
    ttl_ms: Count | UnsetType | None = UNSET
    dead_letter_exchange: str | UnsetType | None = UNSET
    dead_letter_key: str | UnsetType | None = UNSET
    max_priority: Annotated[int, Meta(ge=0, le=255)] | UnsetType = UNSET
    expires_ms: Positive | UnsetType | None = UNSET
    subscriptions: list[Text] | UnsetType = UNSET


class TopicFields(Fields, kw_only=True):
    """A topic's settings. Null restores a default. `retention_hours` of -1 keeps all for ever.

    `config` takes Kafka's topic configs, such as `cleanup.policy`, and `mesh.subject`.
    """

    partitions: Positive | UnsetType = UNSET
    fifo: Literal["partition", "global"] | UnsetType = UNSET
    retention_hours: Annotated[float, Meta(ge=-1, le=1e9)] | UnsetType | None = UNSET
    subscriptions: list[Text] | UnsetType | None = UNSET
    config: dict[str, str | int | float | bool | None] | UnsetType = UNSET


class ExchangeFields(Fields, kw_only=True):
    """An exchange's settings, which are fixed once it is made. By default it is direct, durable.

    `alternate` gets what no binding matches. A `delayed` exchange holds each message for its
    `x-delay`. A consistent hash is of the routing key, unless it is of a header or a property.
    """

    type: Literal["direct", "fanout", "topic", "headers", "x-consistent-hash"] | UnsetType = UNSET
    durable: bool | UnsetType = UNSET
    auto_delete: bool | UnsetType = UNSET
    internal: bool | UnsetType = UNSET
    delayed: bool | UnsetType = UNSET
    alternate: Text | UnsetType | None = UNSET
    hash_header: Text | UnsetType | None = UNSET
    hash_property: Literal["correlation_id", "message_id", "timestamp"] | UnsetType | None = UNSET


class GroupFields(RedeliveryFields, kw_only=True):
    """A shared group's settings. `tags` is `*` or tags joined by `||`."""

    mode: Literal["clustering", "broadcasting"] | UnsetType = UNSET
    start: Literal["earliest", "latest"] | UnsetType = UNSET
    tags: str | UnsetType = UNSET


class QuotaFields(Fields, kw_only=True):
    """Null is no limit. `max_publish_rate` is in messages a second.

    `partition_shards` is how many shards new topics are spread over. It can only rise.
    """

    max_queues: Count | UnsetType | None = UNSET
    max_topics: Count | UnsetType | None = UNSET
    max_groups_per_topic: Count | UnsetType | None = UNSET
    max_connections: Count | UnsetType | None = UNSET
    max_storage_bytes: Count | UnsetType | None = UNSET
    max_publish_rate: Positive | UnsetType | None = UNSET
    partition_shards: Count | UnsetType | None = UNSET


class NamespaceFields(QuotaFields, kw_only=True):
    """Quotas, where null is no limit, and the type of a queue that is declared without one."""

    default_queue_type: Literal["classic", "quorum", "stream"] | UnsetType = UNSET
    description: Annotated[str, Meta(max_length=4096)] | UnsetType = UNSET
    tags: Annotated[tuple[Text, ...], Meta(max_length=100)] | UnsetType = UNSET


class PolicyFields(Fields, kw_only=True):
    """`pattern` is a regular expression. `definition` has RabbitMQ's keys, and is replaced whole.

    A new policy needs both. `apply-to` is RabbitMQ's spelling of `apply_to`.
    """

    pattern: str | UnsetType = UNSET
    definition: dict[str, Any] | UnsetType = UNSET
    priority: int | UnsetType = UNSET
    apply_to: str | UnsetType = UNSET
    hyphenated: str | UnsetType = field(default=UNSET, name="apply-to")


class GrantFields(Fields, kw_only=True):
    """`read`, `write`, `manage` and `describe` are patterns over subjects and names.

    `permissions` and `topic_permissions` are RabbitMQ's. All six apply in the home namespace, and
    `namespaces` has them for others. A field that is given is replaced whole.
    """

    admin: bool | UnsetType = UNSET
    read: tuple[Text, ...] | UnsetType = UNSET
    write: tuple[Text, ...] | UnsetType = UNSET
    manage: tuple[Text, ...] | UnsetType = UNSET
    describe: tuple[Text, ...] | UnsetType = UNSET
    permissions: Expressions | UnsetType | None = UNSET
    topic_permissions: tuple[TopicPermission, ...] | UnsetType = UNSET
    namespaces: dict[str, Rights] | UnsetType = UNSET
    roles: tuple[Text, ...] | UnsetType = UNSET
    tags: tuple[Text, ...] | UnsetType = UNSET
    max_connections: Count | UnsetType | None = UNSET
    max_channels: Count | UnsetType | None = UNSET
    publish_bytes_per_second: Positive | UnsetType | None = UNSET
    consume_bytes_per_second: Positive | UnsetType | None = UNSET


class UserFields(GrantFields, kw_only=True):
    """A user's rules, roles and quotas. With an empty `namespace` the user has no home."""

    password: str | UnsetType = UNSET
    namespace: str | UnsetType = UNSET


class RoleFields(GrantFields, kw_only=True):
    """A user's fields, less the password. With no `namespace`, its rules apply in its holder's."""

    namespace: Text | UnsetType | None = UNSET


def shared_fields(source: Struct, kind: type[Struct]) -> dict[str, Any]:
    """Return the fields that are set in `source` and that `kind` also has."""
    wanted = kind.__struct_fields__
    return {
        name: value
        for name, value in asdict(source).items()
        if name in wanted and value is not UNSET
    }


def merged(settings: S, fields: Struct) -> S:
    return replace(settings, **shared_fields(fields, type(settings)))


def put_queue(client: Client, name: str, fields: QueueFields) -> Queue:
    namespace = client.namespace
    client.require(Right.MANAGE, QUEUE, check_name(QUEUE, name))
    queue = namespace.queues.by_name.get(name)
    definition = NEW_QUEUE if queue is None else queue.definition
    if queue is None and namespace.queues.default_type == QUORUM:
        definition = replace(definition, type=QUORUM)
    definition = replace(definition, policy=merged(definition.policy, fields))
    if fields.subscriptions is not UNSET:
        held = set() if queue is None else set(namespace.exchanges.subscriptions(queue))
        with about("subscriptions"):
            namespace.exchanges.check_subscriptions(client, list(set(fields.subscriptions) - held))
        namespace.router.check_room(len(set(fields.subscriptions)))
    if queue is None:
        queue = namespace.queues.create(client, name, definition)
    else:
        namespace.queues.update(client, queue, definition)
    if fields.subscriptions is not UNSET:
        namespace.exchanges.set_subscriptions(client, queue, fields.subscriptions)
    return queue


def put_topic(client: Client, name: str, fields: TopicFields) -> Topic:
    topics = client.namespace.topics
    topic = topics.get(name)
    count = None if fields.partitions is UNSET else fields.partitions
    config = topic_config(client, topic, fields)
    if topic is None:
        return topics.create(client, name, count, config)
    topics.change(client, topic, count or len(topic.partitions), config)
    return topic


def put_group(client: Client, topic_name: str, name: str, fields: GroupFields) -> SharedGroup:
    groups = client.namespace.shared_groups
    topic = client.namespace.topics.open(client, topic_name, Right.READ)
    group = groups.get(client, topic, name)
    before = GroupDefinition() if group is None else group.definition
    definition = replace(merged(before, fields), policy=merged(before.policy, fields))
    if group is None:
        return groups.create(client, topic, name, definition)
    groups.update(client, group, definition)
    return group


def put_namespace(node: Node, by: User, name: str, fields: QuotaFields) -> None:
    before = node.known.get(name)
    limits = merged(Limits() if before is None else before.limits, fields)
    node.put_namespace(by, name, limits, **shared_fields(fields, StoredNamespace))


def put_policy(client: Client, name: str, fields: PolicyFields, operator: bool) -> PolicyDefinition:
    policy = changed_policy(client, name, fields, operator)
    client.namespace.policies.put(client, policy)
    return policy


def changed_policy(
    client: Client, name: str, fields: PolicyFields, operator: bool
) -> PolicyDefinition:
    """The policy that `put_policy` would set."""
    before = client.namespace.policies.find(client, name, operator)
    if before is None and fields.pattern is UNSET:
        raise invalid("pattern", "a new policy needs a pattern")
    if fields.apply_to is UNSET:
        fields = replace(fields, apply_to=fields.hyphenated)
    return merged(before or PolicyDefinition(name, "", {}, operator=operator), fields)


def group_fields(definition: GroupDefinition) -> dict[str, Any]:
    return shared_fields(definition, GroupFields) | shared_fields(definition.policy, GroupFields)


def topic_config(client: Client, topic: Topic | None, fields: TopicFields) -> TopicConfig:
    before = TopicConfig({}, client.shard.settings) if topic is None else topic.config
    with about("config"):
        return before.changed(_configs(fields))


def _configs(fields: TopicFields) -> dict[str, str | None]:
    given = {} if fields.config is UNSET else fields.config
    configs = {name: None if value is None else str(value) for name, value in given.items()}
    if fields.fifo is not UNSET:
        configs["fifo"] = fields.fifo
    if fields.retention_hours is not UNSET:
        configs["retention.ms"] = _retention_ms(fields.retention_hours)
    if fields.subscriptions is not UNSET:
        configs["subscriptions"] = _pattern_list(fields.subscriptions)
    return configs


def _retention_ms(hours: float | None) -> str | None:
    if hours is None:
        return None
    if hours == UNLIMITED:
        return str(UNLIMITED)
    if hours <= 0:
        raise invalid("retention_hours", f"retention_hours is {hours}; it must be over 0, or -1")
    return str(max(1, round(hours * HOUR)))


def _pattern_list(patterns: list[str] | None) -> str | None:
    for pattern in patterns or ():
        if split_list(pattern) != [pattern]:
            text = f"a topic's subscriptions have no commas or outer spaces, as {pattern!r} has"
            raise invalid("subscriptions", text)
    return None if patterns is None else ",".join(patterns)
