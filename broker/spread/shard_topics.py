"""The topics that have partitions on one partition shard, as the home shard has defined them."""

from broker.routing import Exchanges, Router
from broker.topics import Partition, StoredTopic, Topic, TopicConfig, Topics


class ShardTopics(Topics):
    """Each topic's `partitions` are only those on this shard, so find one by its log's id."""

    def __init__(self, router: Router, number: int) -> None:
        super().__init__(router, Exchanges(router))
        self._number = number

    def define(self, stored: StoredTopic) -> None:
        topic = self.by_uuid.get(stored.uuid)
        if topic is None:
            topic = self._add(stored)
        else:
            topic.configure(TopicConfig.stored(stored.config, self.shard.settings), stored.owner)
            topic.shards = stored.shards
            self._grow(topic, stored.partitions)
        self._save(topic)

    def _new_partitions(self, topic: Topic, count: int) -> list[Partition]:
        indexes = [index for index, number in enumerate(topic.shards) if number == self._number]
        return [Partition(topic, index) for index in indexes[len(topic.partitions) :]]
