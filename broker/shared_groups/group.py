"""A shared group: one reader for all its consumers, or when broadcasting one for each."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Final

import msgspec

from broker.delivery import Policy
from broker.errors import BrokerError, Invalid
from broker.messages import check_name
from broker.shard import keys
from broker.shared_groups.reader import TopicReader
from broker.topics import Topic

if TYPE_CHECKING:
    from broker.shared_groups.registry import SharedGroups

CLUSTERING: Final = "clustering"
BROADCASTING: Final = "broadcasting"
CONSUMER_KIND: Final = "listener"  # the stored key kind of a broadcast consumer
_CHOICES: Final = {"mode": (CLUSTERING, BROADCASTING), "start": ("earliest", "latest")}


class GroupDefinition(msgspec.Struct, frozen=True, omit_defaults=True):
    """Stored under these names."""

    policy: Policy = Policy()
    mode: str = CLUSTERING
    start: str = "earliest"  # or latest
    tags: str = "*"

    def check(self) -> None:
        for field, choices in _CHOICES.items():
            if getattr(self, field) not in choices:
                text = f"{field} is {getattr(self, field)!r}; it must be {' or '.join(choices)}"
                raise Invalid(text, "setting", field)
        if "" in self.wanted_tags():
            text = f"tags is {self.tags!r}; it must be * or tags joined by ||"
            raise Invalid(text, "setting", "tags")

    def wanted_tags(self) -> frozenset[str]:
        """Empty for all."""
        tags = frozenset(tag.strip() for tag in self.tags.split("||"))
        return frozenset() if "*" in tags or not self.tags.strip() else tags


class StoredGroup(msgspec.Struct, frozen=True):
    id: int
    topic: str
    name: str
    owner: str = msgspec.field(name="author")
    definition: GroupDefinition


class BroadcastConsumer(msgspec.Struct):
    """A named consumer of a broadcasting group."""

    id: int
    name: str
    seen: int  # when it last asked


class SharedGroup:
    def __init__(self, groups: SharedGroups, topic: Topic, stored: StoredGroup) -> None:
        self._groups = groups
        self.topic = topic
        self.id = stored.id
        self.name = stored.name
        self.owner = stored.owner
        self.definition = stored.definition
        self.readers: dict[str, TopicReader] = {}  # by consumer; when clustering, one under ""
        self._shard = topic.shard
        self._consumers: dict[str, BroadcastConsumer] = {}
        self._timer = topic.shard.timer(self._forget_idle)
        if not self.broadcasting:
            self._add_reader("", self.id)

    @property
    def broadcasting(self) -> bool:
        return self.definition.mode == BROADCASTING

    @property
    def backlog(self) -> int | None:
        return None if self.broadcasting else self.readers[""].backlog

    def load(self) -> None:
        for _, value in self._shard.journal.load(keys.under(CONSUMER_KIND, self.id)):
            member = keys.unpack(value, BroadcastConsumer)
            self._consumers[member.name] = member
            self._add_reader(member.name, member.id)
        for reader in self.readers.values():
            reader.load()
        self._watch_idle()

    def reader(self, consumer: str = "") -> TopicReader:
        """The reader that a consumer receives from. A new broadcast consumer starts at the end."""
        if not self.broadcasting:
            return self.readers[""]
        if not consumer:
            raise Invalid("a broadcasting group needs a consumer name", "setting", "consumer")
        now = self._shard.clock.now()
        member = self._consumers.get(consumer)
        if member is None:
            self._shard.check_room(f"consumers of group {self.name!r}", len(self._consumers) + 1)
            member = BroadcastConsumer(
                self._shard.new_id(True), check_name("consumer", consumer), now
            )
            self._consumers[consumer] = member
            self._add_reader(consumer, member.id).reset(edge(self.topic, latest=True))
            self._watch_idle()
        member.seen = now
        self._shard.journal.put(keys.key(CONSUMER_KIND, self.id, consumer), keys.pack(member))
        return self.readers[consumer]

    def redefine(self, definition: GroupDefinition, owner: str) -> None:
        refilter = definition.wanted_tags() != self.definition.wanted_tags()
        self.definition, self.owner = definition, owner
        for reader in self.readers.values():
            self._configure(reader)
            if refilter:
                reader.reread()

    def reset(self, offsets: Mapping[int, int]) -> None:
        for index in offsets:
            if not 0 <= index < len(self.topic.partitions):
                text = f"topic {self.topic.name!r} has no partition {index}"
                raise Invalid(text, "setting", "to")
        for reader in self.readers.values():
            reader.reset(offsets)
        self._shard.journal.hurry()

    def close(self, error: BrokerError) -> None:
        self._timer.cancel()
        for reader in self.readers.values():
            reader.close(error)

    def erase(self) -> None:
        self._timer.cancel()
        for reader in self.readers.values():
            reader.erase()
        if self.broadcasting:
            self._shard.journal.erase(keys.under(CONSUMER_KIND, self.id))

    def _add_reader(self, member: str, id: int) -> TopicReader:
        reader = self.readers[member] = TopicReader(self._groups, self.topic, self.name, id, True)
        self._configure(reader)
        return reader

    def _configure(self, reader: TopicReader) -> None:
        reader.owner, reader.grouped = self.owner, True
        reader.retries = not self.broadcasting
        reader.tags = self.definition.wanted_tags()
        reader.apply(self.definition.policy)

    def _watch_idle(self) -> None:
        retention = self.topic.config.retention_ms
        if self._consumers and retention >= 0:
            self._timer.by(min(each.seen for each in self._consumers.values()) + retention)

    def _forget_idle(self) -> None:
        now, retention = self._shard.clock.now(), self.topic.config.retention_ms
        for member in list(self._consumers.values()):
            if 0 <= retention <= now - member.seen:
                del self._consumers[member.name]
                self.readers.pop(member.name).erase()
                self._shard.journal.delete(keys.key(CONSUMER_KIND, self.id, member.name))
        self._watch_idle()


def edge(topic: Topic, latest: bool) -> dict[int, int]:
    """The earliest or the latest offset of each partition."""
    return {
        each.index: each.last_stable_offset if latest else each.log.start
        for each in topic.partitions
    }
