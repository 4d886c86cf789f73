"""Streams: the topics that AMQP clients have declared as queues, and so can reach by name."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Final

from broker import keys
from broker.errors import Conflict
from broker.routing.destination import QUEUE
from broker.topics.config import TopicConfig
from broker.topics.topic import Topic

if TYPE_CHECKING:
    from broker.client import Client
    from broker.namespace import Namespace

KIND: Final = "stream"


class Streams:
    def __init__(self, space: Namespace) -> None:
        self.space = space
        self.arguments: dict[str, bytes] = {}  # the declaring adapter's own record, opaque here

    def __contains__(self, name: str) -> bool:
        return name in self.arguments

    def load(self) -> None:
        stored = self.space.journal.load(keys.under(KIND))
        self.arguments = dict(keys.unpack(value, tuple[str, bytes]) for _, value in stored)

    def topic(self, name: str) -> Topic | None:
        return self.space.topics.get(name) if name in self.arguments else None

    def declare(self, client: Client, name: str, config: Mapping[str, str], record: bytes) -> Topic:
        """Attach to the topic of this name, or make one of one partition with these configs."""
        space = self.space
        if name in space.queues.by_name:
            raise Conflict(f"queue {name!r} exists, and is not a stream", QUEUE, name)
        if name in space.topics:
            topic = space.topics.open(client, name, None)
        else:
            topic = space.topics.create(client, name, 1, TopicConfig(config, space.settings))
        if name not in self.arguments:
            self.arguments[name] = record
            space.journal.put(keys.key(KIND, name), keys.pack((name, record)))
            space.router.changed()
        return topic

    def forget_topic(self, topic: Topic) -> None:
        if self.arguments.pop(topic.name, None) is not None:
            self.space.journal.delete(keys.key(KIND, topic.name))
            self.space.router.changed()
