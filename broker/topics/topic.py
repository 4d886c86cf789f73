"""A topic: its partitions, what it captures from the mesh, and what it is published as."""

from collections.abc import Callable
from typing import Any, Final, Protocol

from broker.errors import Invalid, NotFound, TooLarge
from broker.messages import (
    KAFKA,
    MESH,
    PLAIN,
    Address,
    Envelope,
    Pattern,
    SubscriptionOptions,
    dots_to_slashes,
    literal,
    mesh_pattern,
)
from broker.routing import REFUSED, ROUTED, STORED, TOPIC, Binding, Destination, Router
from broker.shard import INDEX_BITS
from broker.topics.config import TopicConfig
from broker.topics.murmur import murmur2
from broker.topics.partition import Partition
from broker.topics.records import StoredTopic

# Kafka's own topics and Kafka Streams' keep off the mesh unless configured otherwise.
INTERNAL_SUFFIXES: Final = ("-changelog", "-repartition")


class Reader(Protocol):
    """Follows every partition of a topic, as a shared group or a stream's consumer does."""

    consumers: list[Any]

    def grow(self) -> None: ...

    def advanced(self, index: int) -> None: ...

    def went_away(self, index: int) -> None:
        """As `Follower.went_away`, for one partition."""

    def erase(self) -> None: ...


class Topic(Destination):
    def __init__(
        self, router: Router, name: str, id: int, uuid: bytes, on_grown: Callable[[Partition], None]
    ) -> None:
        super().__init__(TOPIC, name, id, True)
        self.shard = router.shard
        self.on_grown = on_grown
        self.router = router
        self.uuid = uuid
        self.address = Address(MESH, dots_to_slashes(name))
        self.internal = name.startswith("_") or name.endswith(INTERNAL_SUFFIXES)
        self.config = TopicConfig({}, router.shard.settings)
        self.owner = ""  # who last set its subscriptions
        self.publishes = "topic"
        self.partitions: list[Partition] = []
        self.shards: list[int] = []  # if it is spread, the partition shard of each partition
        self.readers: list[Reader] = []
        self.heard = False  # whether its records had a subscriber at router version `heard_at`
        self.heard_at = -1
        self._subscriptions: list[Binding] = []
        self._turn = 0

    @property
    def partition_count(self) -> int:
        """On a partition shard, `partitions` has only those that are there."""
        return len(self.shards) or len(self.partitions)

    @property
    def placement(self) -> str:
        return "spread" if self.shards else "home"

    def log_id(self, index: int) -> int:
        return self.id << INDEX_BITS | index

    def record(self) -> StoredTopic:
        count, config = self.partition_count, self.config.overrides
        return StoredTopic(self.id, self.uuid, self.name, self.owner, count, config, self.shards)

    def patterns(self) -> list[Pattern]:
        """The subject patterns that the topic captures from the mesh."""
        if self.config.subscriptions is not None:
            return [mesh_pattern(text) for text in self.config.subscriptions]
        return [] if self.internal else [literal(self.address.subject)]

    def configure(self, config: TopicConfig, owner: str) -> None:
        router = self.router
        self.config, self.owner = config, owner
        self.publishes = config.mesh_subject or ("none" if self.internal else "topic")
        self.keyed = self.publishes == "topic+key"
        for binding in self._subscriptions:
            router.unsubscribe(binding)
        # Whoever may read the topic may read its own subject, so the default needs no owner. That
        # is not so of RabbitMQ's permissions, in which a stream's name says nothing of `amq.topic`.
        if config.subscriptions is None and not router.owner(owner).only_expressions:
            owner = ""
        self._subscriptions = [
            router.subscribe(self, each, owner, KAFKA) for each in self.patterns()
        ]
        router.changed()

    def grow(self, added: list[Partition]) -> None:
        self.partitions += added
        for reader in self.readers:
            reader.grow()

    def check_index(self, index: int) -> None:
        if not 0 <= index < self.partition_count:
            raise NotFound(f"topic {self.name!r} has no partition {index}", "partition", self.name)

    def partition(self, index: int) -> Partition:
        self.check_index(index)
        return self.partitions[index]

    def subject_of(self, key: bytes | None) -> str | None:
        """The subject of a record under `topic+key`; None if the key cannot be part of one."""
        if key is None:
            return self.address.subject
        try:
            subject = f"{self.address.subject}/{key.decode()}"
        except UnicodeDecodeError:
            return None
        return subject if subject.count("/") < self.shard.settings.max_subject_levels else None

    def partition_for(self, envelope: Envelope, options: SubscriptionOptions = PLAIN) -> Partition:
        """Choose by the hash of the key, or of a captured message's subject; else round-robin."""
        partitions = self.partitions
        if len(partitions) == 1:
            return partitions[0]
        key = envelope.key()
        if key is not None:
            return partitions[murmur2(key) % len(partitions)]
        if not options.captured:
            self._turn += 1
            return partitions[self._turn % len(partitions)]
        address = envelope.address
        if address.subject_hash < 0:
            address.subject_hash = murmur2(address.subject.encode())
        return partitions[address.subject_hash % len(partitions)]

    def check_message(self, envelope: Envelope, options: SubscriptionOptions = PLAIN) -> None:
        """Refuse a single message that the topic's configs rule out."""
        config = self.config
        # The default is the limit on Kafka's messages. Other protocols have their own.
        if envelope.size > config.max_message_bytes and "max.message.bytes" in config.overrides:
            raise TooLarge(
                f"the message has {envelope.size} bytes, more than the max.message.bytes of topic "
                f"{self.name!r}, {config.max_message_bytes}"
            )
        if config.compact and not options.captured and envelope.key() is None:
            raise Invalid(f"topic {self.name!r} is compacted, so a message needs a key")

    def offer(self, envelope: Envelope, options: SubscriptionOptions, force: bool) -> int:
        if not force:
            if self.shard.refusal:
                return self._refuse(envelope, "storage_full")
            try:
                self.check_message(envelope, options)
            except Invalid:
                return self._refuse(envelope, "unfit_for_topic")
        partition = self.partition_for(envelope, options)
        if partition.remote is not None and not force and partition.remote.full:
            return self._refuse(envelope, "outbox_full")
        partition.add(envelope, options)
        return ROUTED | STORED

    def _refuse(self, envelope: Envelope, reason: str) -> int:
        if self.router.tracer is not None:
            self.router.tracer.refused(self, envelope, reason)
        self.shard.discards[reason] += 1
        return ROUTED | REFUSED
