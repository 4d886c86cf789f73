"""The topics of one namespace: making, finding, changing and deleting them."""

from __future__ import annotations

import re
import uuid
from collections.abc import Iterator
from typing import TYPE_CHECKING, Final

import msgspec

from broker import keys
from broker.access.audit import audit
from broker.access.user import Right
from broker.errors import Conflict, Invalid, missing
from broker.journal import Semaphore
from broker.routing import feed
from broker.routing.destination import TOPIC
from broker.topics import compaction, isolation, producers
from broker.topics.config import TopicConfig
from broker.topics.lookup import SEARCHES
from broker.topics.partition import Partition
from broker.topics.portions import Turnstile
from broker.topics.topic import Topic
from broker.topics.upkeep import Upkeep
from broker.transactions.coordinator import Transactions

if TYPE_CHECKING:
    from broker.client import Client
    from broker.namespace import Namespace

KIND: Final = "topic"
LONGEST_NAME: Final = 249
LEGAL_NAME: Final = re.compile(rf"(?!\.\.?\Z)[A-Za-z0-9._-]{{1,{LONGEST_NAME}}}")


class StoredTopic(msgspec.Struct, frozen=True):
    id: int
    uuid: bytes
    name: str
    author: str
    partitions: int
    config: dict[str, str]


class Topics:
    def __init__(self, space: Namespace) -> None:
        self.space = space
        self.by_name: dict[str, Topic] = {}
        self.by_uuid: dict[bytes, Topic] = {}
        self.by_log: dict[int, Partition] = {}
        self.upkeep = Upkeep(space.journal)
        self.turnstile: Turnstile = Turnstile(space.journal)
        self.feed_pages: Semaphore = Semaphore(feed.FEED_PAGES)
        self.searches: Semaphore = Semaphore(SEARCHES)
        self.transactions = Transactions(space)

    def __contains__(self, name: str) -> bool:
        return name in self.by_name

    def __iter__(self) -> Iterator[Topic]:
        return iter(self.by_name.values())

    def load(self) -> Iterator[None]:
        """After the queues and sessions, for which feeds may keep positions."""
        journal = self.space.journal
        for _, value in journal.load(keys.under(KIND)):
            self._add(keys.unpack(value, StoredTopic))
            yield
        for partition, _, value in self._records(feed.KIND):
            partition.feed.restore(value)
        for partition, _, value in self._records(compaction.KEY):
            partition.compacted = keys.unpack(value, compaction.Progress)
        for partition, marker, value in self._records(isolation.KEY):
            partition.isolation.restore(marker, value)
        self._load_producers()
        self.transactions.load()

    def close(self) -> None:
        """Stop every timer."""
        self.transactions.close()
        for partition in self.by_log.values():
            self.upkeep.forget(partition)

    def get(self, name: str) -> Topic | None:
        return self.by_name.get(name)

    def find(self, name: str) -> Topic:
        if name not in self.by_name:
            raise missing(TOPIC, name)
        return self.by_name[name]

    def open(self, client: Client, name: str, right: Right | None) -> Topic:
        """The topic, for a client with that right to it, or with None any right."""
        client.require(right or client.some_right(name), TOPIC, name)
        return self.find(name)

    def visible(self, client: Client) -> list[Topic]:
        return [topic for name, topic in sorted(self.by_name.items()) if client.sees(name)]

    def check_new(self, client: Client, name: str, count: int | None, config: TopicConfig) -> int:
        """Raise what `create` would; otherwise return the number of partitions."""
        if not LEGAL_NAME.fullmatch(name):
            text = f"the topic name {name[:60]!r} must be 1 to 249 of A-Z a-z 0-9 . _ -"
            raise Invalid(text, TOPIC, name)
        client.require(Right.MANAGE, TOPIC, name)
        if name in self.by_name:
            raise Conflict(f"topic {name!r} exists", TOPIC, name)
        if count is None:
            count = 1 if config.global_fifo else self.space.settings.default_partitions
        self._check(client, count, config, None)
        self.space.check_room("partitions", len(self.by_log) + count)
        self.space.quotas.check("max_topics", len(self.by_name))
        return count

    def create(self, client: Client, name: str, count: int | None, config: TopicConfig) -> Topic:
        count = self.check_new(client, name, count, config)
        id, author = self.space.new_id(True), client.user.name
        topic = self._add(
            StoredTopic(id, uuid.uuid4().bytes, name, author, count, config.overrides)
        )
        self._save(topic)
        return topic

    def check_change(self, client: Client, topic: Topic, count: int, config: TopicConfig) -> None:
        """Raise what `change` would."""
        topic.require(client, Right.MANAGE)
        if count < len(topic.partitions):
            text = (
                f"topic {topic.name!r} has {len(topic.partitions)} partitions and cannot lose any"
            )
            raise Invalid(text, "setting", "partitions")
        self._check(client, count, config, topic.config)
        groups = self.space.shared_groups.of_topic(topic)
        if config.global_fifo and any(group.broadcasting for group in groups):
            text = f"topic {topic.name!r} has a broadcasting group, which rules out global FIFO"
            raise Invalid(text, "setting", "fifo")
        if added := count - len(topic.partitions):
            self.space.check_room("partitions", len(self.by_log) + added)
        keyed = config.mesh_subject == "topic+key" != topic.publishes
        if keyed and not client.user.admin and not all(p.feed.idle for p in topic.partitions):
            # Nobody's right to the subjects of their keys was checked when they were produced.
            text = f"topic {topic.name!r} has records on their way to the mesh; try again later"
            raise Invalid(f"mesh.subject cannot become topic+key while {text}", "config")

    def change(self, client: Client, topic: Topic, count: int, config: TopicConfig) -> None:
        self.check_change(client, topic, count, config)
        kept = config.subscriptions == topic.config.subscriptions
        topic.configure(config, topic.author if kept else client.user.name)
        self._grow(topic, count)
        self._save(topic)
        audit("topic changed", name=topic.name, by=client.user.name, at=self.space.name)

    def delete(self, client: Client, name: str) -> None:
        space, topic = self.space, self.open(client, name, Right.MANAGE)
        audit("topic deleted", name=name, by=client.user.name, at=space.name)
        del self.by_name[name], self.by_uuid[topic.uuid]
        space.journal.delete(keys.key(KIND, topic.id))
        space.exchanges.unbind_all(topic)
        space.streams.forget_topic(topic)
        space.shared_groups.forget_topic(topic)
        space.groups.forget_topic(name)
        for reader in list(topic.readers):
            reader.erase()
        for partition in topic.partitions:
            del self.by_log[partition.log.id]
            self.upkeep.forget(partition)
            partition.erase()

    def _check(self, client: Client, count: int, new: TopicConfig, old: TopicConfig | None) -> None:
        most = 1 if new.global_fifo else self.space.settings.max_partitions
        if not 1 <= count <= most:
            why = "as fifo is global" if new.global_fifo else "(max_partitions)"
            text = f"partitions is {count}; it must be from 1 to {most} {why}"
            raise Invalid(text, "setting", "partitions")
        if new.subscriptions and (old is None or new.subscriptions != old.subscriptions):
            self.space.exchanges.check_subscriptions(client, new.subscriptions)

    def _add(self, stored: StoredTopic) -> Topic:
        topic = Topic(self.space, stored.name, stored.id, stored.uuid)
        topic.configure(TopicConfig(stored.config, self.space.settings), stored.author)
        self._grow(topic, stored.partitions)
        self.by_name[topic.name] = self.by_uuid[topic.uuid] = topic
        return topic

    def _grow(self, topic: Topic, count: int) -> None:
        topic.grow(count)
        for partition in topic.partitions:
            self.by_log[partition.log.id] = partition
            self.upkeep.review(partition)

    def _records(self, kind: str) -> Iterator[tuple[Partition, int, bytes]]:
        """Each record's partition, the last number of its key, and its value."""
        for key, value in self.space.journal.load(keys.under(kind)):
            # A repair may have lost the topic.
            if partition := self.by_log.get(keys.number_at(key[: len(keys.key(kind, 0))])):
                yield partition, keys.number_at(key), value

    def _load_producers(self) -> None:
        states = [
            (partition, producer, keys.unpack(value, producers.Producer))
            for partition, producer, value in self._records(producers.KEY)
        ]
        for partition, producer, state in sorted(states, key=lambda each: each[2].seen):
            partition.producers.by_id[producer] = state
            if state.transaction_start != producers.NO_OFFSET:
                partition.isolation.begin(producer, state.transaction_start)

    def _save(self, topic: Topic) -> None:
        count, config = len(topic.partitions), topic.config.overrides
        stored = StoredTopic(topic.id, topic.uuid, topic.name, topic.author, count, config)
        self.space.journal.put(keys.key(KIND, topic.id), keys.pack(stored))
        self.space.groups.topic_changed(topic.name)
