"""Streams: the topics that AMQP clients have declared as queues, and so can reach by name."""

from collections.abc import Callable, Container, Mapping
from typing import Any, Final

import msgspec

from broker.access import Caller, Right
from broker.arguments import QUEUE_TYPE, STREAM, recorded
from broker.errors import Conflict
from broker.routing import QUEUE, Router
from broker.shard import keys
from broker.topics import Topic, TopicConfig, Topics

KIND: Final = "stream"


class StoredStream(msgspec.Struct, frozen=True, array_like=True):
    name: str
    arguments: bytes  # the record of those that it was declared with, if it was
    other_arguments: bytes = b""  # the record of those that have no effect
    attached: bool = False  # its topic came first, so no argument or policy limits what that keeps


class Streams:
    def __init__(self, router: Router, topics: Topics, queues: Container[str]) -> None:
        self.shard = router.shard
        self.by_name: dict[str, StoredStream] = {}
        # The policies set this. It is told of each stream that is made or deleted.
        self.govern: Callable[[Topic], None] = lambda _: None
        self._router = router
        self._topics = topics
        self._queues = queues
        router.find_stream = self.topic
        topics.on_delete.append(self.forget_topic)

    def __contains__(self, name: str) -> bool:
        return name in self.by_name

    def load(self) -> None:
        records = self.shard.journal.load(keys.under(KIND))
        stored = [keys.unpack(value, StoredStream) for _, value in records]
        self.by_name = {each.name: each for each in stored}

    def topic(self, name: str) -> Topic | None:
        return self._topics.get(name) if name in self.by_name else None

    def topics(self) -> list[Topic]:
        return [topic for name in self.by_name if (topic := self._topics.get(name))]

    def declared_arguments(self, name: str) -> dict[str, Any]:
        stream = self.by_name[name]
        return recorded(stream.arguments, stream.other_arguments) | {QUEUE_TYPE: STREAM}

    def declare(
        self,
        client: Caller,
        name: str,
        config: Mapping[str, str],
        record: bytes,
        others: bytes = b"",
    ) -> Topic:
        """Attach to the topic of this name, or make one of one partition with these configs."""
        shard = self.shard
        if name in self._queues:
            raise Conflict(f"queue {name!r} exists, and is not a stream", QUEUE, name)
        if attached := name in self._topics:
            topic = self._topics.open(client, name, Right.DECLARE)
        else:
            topic = self._topics.create(client, name, 1, TopicConfig(config, shard.settings))
        if name not in self.by_name:
            self.by_name[name] = StoredStream(name, record, others, attached)
            shard.journal.put(keys.key(KIND, name), keys.pack(self.by_name[name]))
            self._router.changed()
            self.govern(topic)
        return topic

    def forget_topic(self, topic: Topic) -> None:
        if self.by_name.pop(topic.name, None) is not None:
            self.shard.journal.delete(keys.key(KIND, topic.name))
            self._router.changed()
            self.govern(topic)
