"""The shared groups of one namespace. Each belongs to a topic; a name may recur across topics."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Final

from broker import keys
from broker.access.user import Right
from broker.errors import Conflict, Invalid, Unavailable, missing
from broker.names import check_name
from broker.shared_groups.group import BROADCASTING, GroupDefinition, SharedGroup, StoredGroup, edge
from broker.shared_groups.reader import GROUP

if TYPE_CHECKING:
    from broker.client import Client
    from broker.namespace import Namespace
    from broker.topics.topic import Topic

KIND: Final = "shared-group"


class SharedGroups:
    def __init__(self, space: Namespace) -> None:
        self.space = space
        self.by_name: dict[str, dict[Topic, SharedGroup]] = {}

    def __contains__(self, name: str) -> bool:
        return name in self.by_name

    def __iter__(self) -> Iterator[SharedGroup]:
        return (group for groups in self.by_name.values() for group in groups.values())

    def load(self) -> None:
        for key, value in self.space.journal.load(keys.under(KIND)):
            stored = keys.unpack(value, StoredGroup)
            if stored.topic in self.space.topics:
                self._add(stored).load()
            else:  # lost in a repair
                self.space.journal.delete(key)

    def close(self) -> None:
        for group in self:
            group.close(Unavailable("the namespace is closing"))

    def named(self, name: str) -> list[SharedGroup]:
        return list(self.by_name.get(name, {}).values())

    def of_topic(self, topic: Topic) -> list[SharedGroup]:
        return [groups[topic] for groups in self.by_name.values() if topic in groups]

    def get(self, client: Client, topic: Topic, name: str) -> SharedGroup | None:
        """Raises `Denied` unless the client may read the topic and use the group."""
        topic.require(client, Right.READ)
        group = self.by_name.get(name, {}).get(topic)
        if group is not None:
            client.check_use(group.author, GROUP, name)
        return group

    def find(self, client: Client, topic: Topic, name: str) -> SharedGroup:
        group = self.get(client, topic, name)
        if group is None:
            raise missing(GROUP, name)
        return group

    def create(
        self, client: Client, topic: Topic, name: str, definition: GroupDefinition
    ) -> SharedGroup:
        space = self.space
        if self.get(client, topic, check_name(GROUP, name)) is not None:
            raise Conflict(f"group {name!r} exists", GROUP, name)
        if space.groups.holds_offsets(name):
            raise Conflict(f"group {name!r} is a Kafka consumer group", GROUP, name)
        self._check(client, topic, definition)
        space.groups.check_quota(topic)
        space.check_room("shared groups", len(self.by_name) + (name not in self.by_name))
        stored = StoredGroup(space.new_id(True), topic.name, name, client.holder, definition)
        group = self._add(stored)
        group.reset(edge(topic, latest=definition.start == "latest"))
        self._save(group)
        return group

    def check_change(self, client: Client, group: SharedGroup) -> None:
        """Any reader may consume through a group that is nobody's, but not alter or move it."""
        if not group.author and not client.may(Right.MANAGE, group.name):
            group.topic.require(client, Right.MANAGE)

    def update(self, client: Client, group: SharedGroup, definition: GroupDefinition) -> None:
        self.check_change(client, group)
        if definition.mode != group.definition.mode:
            text = f"group {group.name!r} is {group.definition.mode}, and its mode cannot change"
            raise Conflict(text, GROUP, group.name)
        self._check(client, group.topic, definition)
        group.redefine(definition, group.author)
        self._save(group)

    def remove(self, group: SharedGroup) -> None:
        groups = self.by_name[group.name]
        del groups[group.topic]
        if not groups:
            del self.by_name[group.name]
        self.space.journal.delete(keys.key(KIND, group.id))
        group.erase()

    def forget_topic(self, topic: Topic) -> None:
        for group in self.of_topic(topic):
            self.remove(group)

    def _check(self, client: Client, topic: Topic, definition: GroupDefinition) -> None:
        definition.check()
        if definition.mode == BROADCASTING and topic.config.global_fifo:
            text = f"topic {topic.name!r} is global FIFO, which rules out a broadcasting group"
            raise Invalid(text, "setting", "mode")
        self.space.queues.check_policy(client, definition.policy, None)

    def _add(self, stored: StoredGroup) -> SharedGroup:
        group = SharedGroup(self.space.topics.find(stored.topic), stored)
        self.by_name.setdefault(group.name, {})[group.topic] = group
        return group

    def _save(self, group: SharedGroup) -> None:
        stored = StoredGroup(group.id, group.topic.name, group.name, group.author, group.definition)
        self.space.journal.put(keys.key(KIND, group.id), keys.pack(stored))
        if group.definition.policy.dead_message_queue is not None:
            self.space.queues.dead_message_queue(group.definition.policy.dead_message_queue)
