"""A topic: its partitions, what it captures from the mesh, and what it is published as."""

from __future__ import annotations

from typing import TYPE_CHECKING, Final

from broker.envelope import MESH, Address, Envelope
from broker.message import PLAIN, Terms
from broker.patterns import Pattern, literal, mesh_pattern, swap
from broker.routing.binding import Binding
from broker.routing.destination import REFUSED, ROUTED, STORED, TOPIC, Destination
from broker.routing.mesh import KAFKA
from broker.topics.config import TopicConfig
from broker.topics.murmur import murmur2
from broker.topics.partition import Partition

if TYPE_CHECKING:
    from broker.namespace import Namespace
    from broker.shared_groups.reader import TopicReader

# Kafka's own topics and Kafka Streams' keep off the mesh unless configured otherwise.
INTERNAL_SUFFIXES: Final = ("-changelog", "-repartition")


class Topic(Destination):
    def __init__(self, space: Namespace, name: str, id: int, uuid: bytes) -> None:
        super().__init__(TOPIC, name, True)
        self.space = space
        self.id = id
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

    def offer(self, envelope: Envelope, terms: Terms, insist: bool) -> int:
        if self.space.refusal and not insist:
            self.space.discards["storage_full"] += 1
            return ROUTED | REFUSED
        self.partition_for(envelope, terms).add(envelope, terms)
        return ROUTED | STORED
