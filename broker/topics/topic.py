"""A topic: its partitions, what it captures from the mesh, and what it is published as."""

from __future__ import annotations

from typing import TYPE_CHECKING, Final

from broker.access.user import Right
from broker.envelope import MESH, Address, Envelope
from broker.errors import Invalid, NotFound, TooLarge
from broker.message import PLAIN, Terms
from broker.patterns import Pattern, literal, mesh_pattern, swap
from broker.routing.binding import Binding
from broker.routing.destination import REFUSED, ROUTED, STORED, TOPIC, Destination
from broker.routing.mesh import KAFKA
from broker.topics.config import TopicConfig
from broker.topics.murmur import murmur2
from broker.topics.partition import Partition

if TYPE_CHECKING:
    from broker.client import Client
    from broker.namespace import Namespace
    from broker.shared_groups.reader import TopicReader

# Kafka's own topics and Kafka Streams' keep off the mesh unless configured otherwise.
INTERNAL_SUFFIXES: Final = ("-changelog", "-repartition")


class Topic(Destination):
    def __init__(self, space: Namespace, name: str, id: int, uuid: bytes) -> None:
        super().__init__(TOPIC, name, id, True)
        self.space = space
        self.uuid = uuid
        self.address = Address(MESH, swap(name))
        self.internal = name.startswith("_") or name.endswith(INTERNAL_SUFFIXES)
        self.config = TopicConfig({}, space.settings)
        self.author = ""  # who last set its subscriptions
        self.publishes = "topic"
        self.partitions: list[Partition] = []
        self.readers: list[TopicReader] = []
        self.heard = False  # whether its records had a subscriber at router version `heard_at`
        self.heard_at = -1
        self._subscriptions: list[Binding] = []
        self._turn = 0

    def patterns(self) -> list[Pattern]:
        """What it captures."""
        if self.config.subscriptions is not None:
            return [mesh_pattern(text) for text in self.config.subscriptions]
        return [] if self.internal else [literal(self.address.subject)]

    def configure(self, config: TopicConfig, author: str) -> None:
        router = self.space.router
        self.config, self.author = config, author
        self.publishes = config.mesh_subject or ("none" if self.internal else "topic")
        for binding in self._subscriptions:
            router.unsubscribe(binding)
        # Whoever may read the topic may read its own subject, so the default needs no author.
        author = "" if config.subscriptions is None else author
        self._subscriptions = [
            router.subscribe(self, each, author, KAFKA) for each in self.patterns()
        ]
        router.changed()

    def grow(self, count: int) -> None:
        self.partitions += [Partition(self, index) for index in range(len(self.partitions), count)]
        for reader in self.readers:
            reader.grow()

    def partition(self, index: int) -> Partition:
        if not 0 <= index < len(self.partitions):
            raise NotFound(f"topic {self.name!r} has no partition {index}", "partition", self.name)
        return self.partitions[index]

    def subject_of(self, key: bytes | None) -> str | None:
        """The subject of a record under `topic+key`; None if the key cannot be part of one."""
        if key is None:
            return self.address.subject
        try:
            subject = f"{self.address.subject}/{key.decode()}"
        except UnicodeDecodeError:
            return None
        return subject if subject.count("/") < self.space.settings.max_subject_levels else None

    def partition_for(self, envelope: Envelope, terms: Terms = PLAIN) -> Partition:
        """By the hash of its key, or of a captured message's subject; otherwise in turn."""
        partitions = self.partitions
        if len(partitions) == 1:
            return partitions[0]
        key = envelope.key()
        if key is not None:
            return partitions[murmur2(key) % len(partitions)]
        if not terms.captured:
            self._turn += 1
            return partitions[self._turn % len(partitions)]
        address = envelope.address
        if address.subject_hash < 0:
            address.subject_hash = murmur2(address.subject.encode())
        return partitions[address.subject_hash % len(partitions)]

    def check_writer(self, client: Client, key: bytes | None) -> None:
        """Refuse a record that would be published under a subject that the client may not write."""
        subject = self.subject_of(key) if self.publishes == "topic+key" else None
        if subject is not None:
            client.user.require(Right.WRITE, "subject", subject, subject)

    def check_message(self, envelope: Envelope, terms: Terms = PLAIN) -> None:
        """Refuse a single message that the topic's configs rule out."""
        config = self.config
        # The default is the limit on Kafka's messages. Other protocols have their own.
        if envelope.size > config.max_message_bytes and "max.message.bytes" in config.overrides:
            raise TooLarge(
                f"the message has {envelope.size} bytes, more than the max.message.bytes of topic "
                f"{self.name!r}, {config.max_message_bytes}"
            )
        if config.compact and not terms.captured and envelope.key() is None:
            raise Invalid(f"topic {self.name!r} is compacted, so a message needs a key")

    def offer(self, envelope: Envelope, terms: Terms, insist: bool) -> int:
        if not insist:
            if self.space.refusal:
                return self._refuse("storage_full")
            try:
                self.check_message(envelope, terms)
            except Invalid:
                return self._refuse("unfit_for_topic")
        self.partition_for(envelope, terms).add(envelope, terms)
        return ROUTED | STORED

    def _refuse(self, reason: str) -> int:
        self.space.discards[reason] += 1
        return ROUTED | REFUSED
