"""Streams: the topics that AMQP clients have declared as queues, and so can reach by name."""

from collections.abc import Container, Mapping
from typing import Final

from broker.access import Caller
from broker.errors import Conflict
from broker.routing import QUEUE, Router
from broker.shard import keys
from broker.topics import Topic, TopicConfig, Topics

KIND: Final = "stream"


class Streams:
    def __init__(self, router: Router, topics: Topics, queues: Container[str]) -> None:
        self.shard = router.shard
        self.arguments: dict[str, bytes] = {}  # the declaring adapter's own record, opaque here
        self._router = router
        self._topics = topics
        self._queues = queues
        router.find_stream = self.topic
        topics.on_delete.append(self.forget_topic)

    def __contains__(self, name: str) -> bool:
        return name in self.arguments

    def load(self) -> None:
        stored = self.shard.journal.load(keys.under(KIND))
        self.arguments = dict(keys.unpack(value, tuple[str, bytes]) for _, value in stored)

    def topic(self, name: str) -> Topic | None:
        return self._topics.get(name) if name in self.arguments else None

    def declare(self, client: Caller, name: str, config: Mapping[str, str], record: bytes) -> Topic:
        """Attach to the topic of this name, or make one of one partition with these configs."""
        shard = self.shard
        if name in self._queues:
            raise Conflict(f"queue {name!r} exists, and is not a stream", QUEUE, name)
        if name in self._topics:
            topic = self._topics.open(client, name, None)
        else:
            topic = self._topics.create(client, name, 1, TopicConfig(config, shard.settings))
        if name not in self.arguments:
            self.arguments[name] = record
            shard.journal.put(keys.key(KIND, name), keys.pack((name, record)))
            self._router.changed()
        return topic

    def forget_topic(self, topic: Topic) -> None:
        if self.arguments.pop(topic.name, None) is not None:
            self.shard.journal.delete(keys.key(KIND, topic.name))
            self._router.changed()
