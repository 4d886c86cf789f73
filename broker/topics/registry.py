"""The topics of one namespace: making, finding, changing and deleting them."""

import re
import uuid
from collections.abc import Callable, Iterator
from typing import Final

from broker.access import Caller, Right, audit
from broker.errors import Conflict, Invalid, Unavailable, missing
from broker.messages import slashes_to_dots
from broker.routing import TOPIC, Exchanges, Router
from broker.shard import keys
from broker.topics import compaction, isolation, producers
from broker.topics.config import TopicConfig
from broker.topics.log_cleaner import LogCleaner
from broker.topics.partition import Partition
from broker.topics.placement import Placer, check_stays, is_spread
from broker.topics.records import StoredTopic
from broker.topics.topic import Topic

KIND: Final = "topic"
LONGEST_NAME: Final = 249
LEGAL_NAME: Final = re.compile(rf"(?!\.\.?\Z)[A-Za-z0-9._-]{{1,{LONGEST_NAME}}}")


class Topics:
    def __init__(self, router: Router, exchanges: Exchanges) -> None:
        self.shard = router.shard
        self.by_name: dict[str, Topic] = {}
        self.by_uuid: dict[bytes, Topic] = {}
        self.by_log: dict[int, Partition] = {}
        self.log_cleaner = LogCleaner(router.shard.journal)
        self.has_transactions: Callable[[], bool] = lambda: False  # the coordinator sets it
        self.placer: Placer | None = None  # if the namespace has partition shards
        self.closed_to_new = False  # it only lists the topics of the partition shards on this node
        # The features that are built on topics add themselves to these.
        self.on_partition: list[Callable[[Partition], object]] = []
        self.before_change: list[Callable[[Topic, TopicConfig], None]] = []  # each may refuse
        self.on_change: list[Callable[[Topic], None]] = []
        self.on_impose: list[Callable[[Topic], None]] = []
        self.on_delete: list[Callable[[Topic], None]] = [exchanges.unbind_all]
        self._router = router
        self._exchanges = exchanges
        router.carries_records = self._publishes_on

    def __contains__(self, name: str) -> bool:
        return name in self.by_name

    def __iter__(self) -> Iterator[Topic]:
        return iter(self.by_name.values())

    def load(self) -> Iterator[None]:
        journal = self.shard.journal
        for _, value in journal.load(keys.under(KIND)):
            self._add(keys.unpack(value, StoredTopic))
            yield
        for partition, _, value in self.records(compaction.KEY):
            partition.compacted = keys.unpack(value, compaction.Progress)
        for partition, marker, value in self.records(isolation.KEY):
            partition.isolation.restore(marker, value)
        self._load_producers()

    def close(self) -> None:
        """Stop every timer."""
        for partition in self.by_log.values():
            self.log_cleaner.forget(partition)

    def get(self, name: str) -> Topic | None:
        return self.by_name.get(name)

    def find(self, name: str) -> Topic:
        if name not in self.by_name:
            raise missing(TOPIC, name)
        return self.by_name[name]

    def open(self, client: Caller, name: str, right: Right | None) -> Topic:
        """The topic, for a client with that right to it, or with None any right."""
        client.require(right or Right.DESCRIBE, TOPIC, name)
        return self.find(name)

    def visible(self, client: Caller) -> list[Topic]:
        return [topic for name, topic in sorted(self.by_name.items()) if client.sees(TOPIC, name)]

    def check_new(self, client: Caller, name: str, count: int | None, config: TopicConfig) -> int:
        """Raise what `create` would; otherwise return the number of partitions."""
        if not LEGAL_NAME.fullmatch(name):
            text = f"the topic name {name[:60]!r} must be 1 to 249 of A-Z a-z 0-9 . _ -"
            raise Invalid(text, TOPIC, name)
        if not client.permissions.may_in_cluster(Right.CREATE, name):
            raise client.lacks(Right.CREATE, TOPIC, name)
        if name in self.by_name:
            raise Conflict(f"topic {name!r} exists", TOPIC, name)
        if self.closed_to_new:
            raise Unavailable("only the node with the home shard makes topics", TOPIC, name)
        is_spread(config, self.placer)
        if count is None:
            count = 1 if config.global_fifo else self.shard.settings.default_partitions
        self._check(client, count, config, None)
        self.shard.check_room("partitions", len(self.by_log) + count)
        self.shard.quotas.check("max_topics", len(self.by_name))
        return count

    def create(self, client: Caller, name: str, count: int | None, config: TopicConfig) -> Topic:
        count = self.check_new(client, name, count, config)
        id, owner = self.shard.new_id(True), client.key
        placer = self.placer if is_spread(config, self.placer) else None
        shards = [] if placer is None else placer.place([], count)
        stored = StoredTopic(id, uuid.uuid4().bytes, name, owner, count, config.overrides, shards)
        topic = self._add(stored)
        self._save(topic)
        return topic

    def check_change(self, client: Caller, topic: Topic, count: int, config: TopicConfig) -> None:
        """Raise what `change` would."""
        if count != len(topic.partitions):
            topic.require(client, Right.ALTER)
        unchanged = config.overrides == topic.config.overrides
        if not (unchanged and client.may(Right.ALTER, TOPIC, topic.name)):
            topic.require(client, Right.ALTER_CONFIGS)
        if count < len(topic.partitions):
            text = (
                f"topic {topic.name!r} has {len(topic.partitions)} partitions and cannot lose any"
            )
            raise Invalid(text, "setting", "partitions")
        self._check(client, count, config, topic.config)
        if config.compact and any(each.log.placement.remote for each in topic.partitions):
            text = (
                f"topic {topic.name!r} has records in the object store, so it cannot be compacted"
            )
            raise Invalid(f"{text}; delete those records first", "config")
        check_stays(client, topic, config)
        for check in self.before_change:
            check(topic, config)
        if added := count - len(topic.partitions):
            self.shard.check_room("partitions", len(self.by_log) + added)
        keyed = config.mesh_subject == "topic+key" != topic.publishes
        if keyed and not client.user.admin and not all(p.feed.idle for p in topic.partitions):
            # Their producers' rights to the subjects that their keys would give were never checked.
            text = f"topic {topic.name!r} has records on their way to the mesh; try again later"
            raise Invalid(f"mesh.subject cannot become topic+key while {text}", "config")

    def change(self, client: Caller, topic: Topic, count: int, config: TopicConfig) -> None:
        self.check_change(client, topic, count, config)
        kept = config.subscriptions == topic.config.subscriptions
        if topic.config.imposed:
            config = TopicConfig(config.overrides, self.shard.settings, topic.config.imposed)
        topic.configure(config, topic.owner if kept else client.key)
        if topic.shards and self.placer is not None:
            topic.shards = self.placer.place(topic.shards, count)
        self._grow(topic, count)
        self._save(topic)
        audit("topic changed", name=topic.name, by=client.user.name, at=self.shard.name)

    def impose(self, topic: Topic, configs: dict[str, str]) -> None:
        """Give a topic retention limits that win over its own, in place of any earlier ones."""
        if configs != topic.config.imposed:
            topic.config = TopicConfig(topic.config.overrides, self.shard.settings, configs)
            for partition in topic.partitions:
                self.log_cleaner.review(partition)
            for imposed in self.on_impose:
                imposed(topic)

    def delete(self, client: Caller, name: str) -> None:
        if not client.permissions.may_in_cluster(Right.DELETE, name):
            raise client.lacks(Right.DELETE, TOPIC, name)
        shard, topic = self.shard, self.find(name)
        audit("topic deleted", name=name, by=client.user.name, at=shard.name)
        self.remove(topic)

    def remove(self, topic: Topic) -> None:
        del self.by_name[topic.name], self.by_uuid[topic.uuid]
        self.shard.journal.delete(keys.key(KIND, topic.id))
        for forget in self.on_delete:
            forget(topic)
        for reader in list(topic.readers):
            reader.erase()
        for partition in topic.partitions:
            del self.by_log[partition.log.id]
            self.log_cleaner.forget(partition)
            partition.erase()

    def _publishes_on(self, subject: str) -> bool:
        name = slashes_to_dots(subject)
        if name in self.by_name and self.by_name[name].publishes != "none":
            return True
        while name := name.rpartition(".")[0]:
            if name in self.by_name and self.by_name[name].keyed:
                return True
        return False

    def _check(self, client: Caller, count: int, new: TopicConfig, old: TopicConfig | None) -> None:
        most = 1 if new.global_fifo else self.shard.settings.max_partitions
        if not 1 <= count <= most:
            span = f"from 1 to {most} (max_partitions)"
            rule = "1, as fifo is global" if new.global_fifo else span
            raise Invalid(f"partitions is {count}; it must be {rule}", "setting", "partitions")
        if new.subscriptions and (old is None or new.subscriptions != old.subscriptions):
            self._exchanges.check_subscriptions(client, new.subscriptions)

    def _add(self, stored: StoredTopic) -> Topic:
        topic = Topic(self._router, stored.name, stored.id, stored.uuid, self.log_cleaner.grown)
        topic.configure(TopicConfig.stored(stored.config, self.shard.settings), stored.owner)
        topic.shards = stored.shards
        self._grow(topic, stored.partitions)
        self.by_name[topic.name] = self.by_uuid[topic.uuid] = topic
        return topic

    def _new_partitions(self, topic: Topic, count: int) -> list[Partition]:
        make = self.placer.mirror if topic.shards and self.placer is not None else Partition
        return [make(topic, index) for index in range(len(topic.partitions), count)]

    def _grow(self, topic: Topic, count: int) -> None:
        topic.grow(self._new_partitions(topic, count))
        for partition in topic.partitions:
            if partition.log.id not in self.by_log:
                self.by_log[partition.log.id] = partition
                for added in self.on_partition:
                    added(partition)
            partition.configure()
            self.log_cleaner.review(partition)

    def records(self, kind: str) -> Iterator[tuple[Partition, int, bytes]]:
        """Yield the partition, last key part and value of each stored record of a kind."""
        for key, value in self.shard.journal.load(keys.under(kind)):
            # A repair may have lost the topic.
            if partition := self.by_log.get(keys.number_at(key[: len(keys.key(kind, 0))])):
                yield partition, keys.number_at(key), value

    def _load_producers(self) -> None:
        states = [
            (partition, producer, keys.unpack(value, producers.Producer))
            for partition, producer, value in self.records(producers.KEY)
        ]
        for partition, producer, state in sorted(states, key=lambda each: each[2].seen):
            partition.producers.by_id[producer] = state
            if state.transaction_start != producers.NO_OFFSET:
                partition.isolation.begin(producer, state.transaction_start)

    def _save(self, topic: Topic) -> None:
        self.shard.journal.put(keys.key(KIND, topic.id), keys.pack(topic.record()))
        for changed in self.on_change:
            changed(topic)
