"""The shared groups of one namespace. Each belongs to a topic; a name may recur across topics."""

from collections.abc import Callable, Iterator, Mapping
from typing import Final

from broker.access import Caller, Right
from broker.errors import Conflict, Invalid, Unavailable, missing
from broker.messages import PLAIN, Death, Envelope, Item, check_name
from broker.queues import Queues
from broker.shard import keys
from broker.shared_groups.group import BROADCASTING, GroupDefinition, SharedGroup, StoredGroup, edge
from broker.shared_groups.reader import GROUP, TopicReader
from broker.topics import Topic, TopicConfig, Topics

KIND: Final = "shared-group"


class SharedGroups:
    def __init__(self, topics: Topics, queues: Queues) -> None:
        self.shard = topics.shard
        self.topics = topics
        self.queues = queues
        self.by_name: dict[str, dict[Topic, SharedGroup]] = {}
        # Kafka's groups have the same names and quota. Their coordinator sets these.
        self.holds_offsets: Callable[[str], bool] = lambda _: False
        self.check_quota: Callable[[Topic], None] = lambda _: None
        topics.before_change.append(self._check_topic)
        topics.on_delete.append(self.forget_topic)

    def __contains__(self, name: str) -> bool:
        return name in self.by_name

    def __iter__(self) -> Iterator[SharedGroup]:
        return (group for groups in self.by_name.values() for group in groups.values())

    def load(self) -> None:
        for key, value in self.shard.journal.load(keys.under(KIND)):
            stored = keys.unpack(value, StoredGroup)
            if stored.topic in self.topics:
                self._add(stored).load()
            else:  # lost in a repair
                self.shard.journal.delete(key)

    def close(self) -> None:
        for group in self:
            group.close(Unavailable("the namespace is closing"))

    def named(self, name: str) -> list[SharedGroup]:
        return list(self.by_name.get(name, {}).values())

    def visible(self, client: Caller, name: str | None = None) -> list[SharedGroup]:
        """The groups that the client may describe: all of them, or those of one name."""
        return [
            group
            for group in (self if name is None else self.named(name))
            if client.sees_offsets(group.topic.name)
            and client.may_use(Right.DESCRIBE, GROUP, group.name, group.owner)
        ]

    def of_topic(self, topic: Topic) -> list[SharedGroup]:
        return [groups[topic] for groups in self.by_name.values() if topic in groups]

    def get(
        self, client: Caller, topic: Topic, name: str, right: Right = Right.READ
    ) -> SharedGroup | None:
        """Raises `Denied` unless the client has that right to the group, and may read the topic."""
        topic.require(client, Right.SEE_OFFSETS if right is Right.DESCRIBE else Right.READ)
        group = self.by_name.get(name, {}).get(topic)
        if group is not None:
            client.check_use(right, GROUP, name, group.owner)
        elif not self.holds_offsets(name):
            client.check_use(right, GROUP, name, "")
        return group

    def find(
        self, client: Caller, topic: Topic, name: str, right: Right = Right.READ
    ) -> SharedGroup:
        group = self.get(client, topic, name, right)
        if group is None:
            raise missing(GROUP, name)
        return group

    def create(
        self, client: Caller, topic: Topic, name: str, definition: GroupDefinition
    ) -> SharedGroup:
        shard = self.shard
        if self.get(client, topic, check_name(GROUP, name)) is not None:
            raise Conflict(f"group {name!r} exists", GROUP, name)
        if self.holds_offsets(name):
            raise Conflict(f"group {name!r} is a Kafka consumer group", GROUP, name)
        self._check(client, topic, definition)
        self.check_quota(topic)
        shard.check_room("shared groups", len(self.by_name) + (name not in self.by_name))
        stored = StoredGroup(shard.new_id(True), topic.name, name, client.owner_name, definition)
        group = self._add(stored)
        group.reset(edge(topic, latest=definition.start == "latest"))
        self._save(group)
        return group

    def check_change(self, client: Caller, group: SharedGroup, right: Right) -> None:
        """Any reader may consume through a group with no owner, but not alter or move it."""
        client.check_use(right, GROUP, group.name, group.owner)
        if not group.owner and not client.may(right, GROUP, group.name):
            group.topic.require(client, Right.MANAGE)

    def update(self, client: Caller, group: SharedGroup, definition: GroupDefinition) -> None:
        self.check_change(client, group, Right.ALTER_CONFIGS)
        if definition.mode != group.definition.mode:
            text = f"group {group.name!r} is {group.definition.mode}, and its mode cannot change"
            raise Conflict(text, GROUP, group.name)
        self._check(client, group.topic, definition)
        group.redefine(definition, group.owner)
        self._save(group)

    def remove(self, group: SharedGroup) -> None:
        groups = self.by_name[group.name]
        del groups[group.topic]
        if not groups:
            del self.by_name[group.name]
        self.shard.journal.delete(keys.key(KIND, group.id))
        group.erase()

    def forget_topic(self, topic: Topic) -> None:
        for group in self.of_topic(topic):
            self.remove(group)

    def open_stream(self, client: Caller, topic: Topic, offsets: Mapping[int, int]) -> TopicReader:
        """A reader for one consumer, which stores nothing and never redelivers. Erase it after."""
        topic.require(client, Right.READ)
        reader = TopicReader(self, topic, topic.name, topic.shard.new_id(False), False)
        reader.retries = False
        reader.reset(offsets)
        return reader

    def redrive(self, client: Caller, envelope: Envelope, death: Death) -> bool:
        """Give a dead message back to the group that it died in, if its place is still there."""
        topic_name, index, offset = death.place or ("", 0, 0)
        topic = self.topics.find(topic_name)
        group = self.find(client, topic, death.queue)
        if group.broadcasting or index >= len(topic.partitions):
            return False
        log = topic.partitions[index].log
        if not log.start <= offset < log.end:
            return False
        group.reader().release(Item(offset, envelope, PLAIN), index)
        return True

    def _check_topic(self, topic: Topic, config: TopicConfig) -> None:
        groups = self.of_topic(topic)
        if config.global_fifo and any(group.broadcasting for group in groups):
            text = f"topic {topic.name!r} has a broadcasting group, which rules out global FIFO"
            raise Invalid(text, "setting", "fifo")

    def _check(self, client: Caller, topic: Topic, definition: GroupDefinition) -> None:
        definition.check()
        if definition.mode == BROADCASTING and topic.config.global_fifo:
            text = f"topic {topic.name!r} is global FIFO, which rules out a broadcasting group"
            raise Invalid(text, "setting", "mode")
        self.queues.check_policy(client, definition.policy, None)

    def _add(self, stored: StoredGroup) -> SharedGroup:
        group = SharedGroup(self, self.topics.find(stored.topic), stored)
        self.by_name.setdefault(group.name, {})[group.topic] = group
        return group

    def _save(self, group: SharedGroup) -> None:
        stored = StoredGroup(group.id, group.topic.name, group.name, group.owner, group.definition)
        self.shard.journal.put(keys.key(KIND, group.id), keys.pack(stored))
        if group.definition.policy.dead_message_queue is not None:
            self.queues.dead_message_queue(group.definition.policy.dead_message_queue)
