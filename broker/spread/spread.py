"""What one node has of a namespace with partition shards, and who leads each of its partitions."""

from functools import partial

from broker.shard import partition_shard_name
from broker.spread.network import Network
from broker.spread.partition_shard import PartitionShard
from broker.store import ShardAssignment
from broker.topics import NotLeaderOrFollower, Partition, Topic, Topics


class Spread:
    def __init__(self, name: str, network: Network) -> None:
        self.name = name  # of the home shard
        self.shards: dict[int, PartitionShard] = {}  # those that this node serves, by number
        self._network = network
        self._shown: Topics | None = None

    def add(self, shard: PartitionShard) -> None:
        self.shards[shard.number] = shard
        shard.topics.on_change.append(self._show)
        shard.topics.on_delete.append(partial(self._hide, shard))
        for topic in shard.topics:
            self._show(topic)

    def remove(self, shard: PartitionShard) -> None:
        del self.shards[shard.number]
        for topic in shard.topics:
            self._hide(shard, topic)

    def show_in(self, topics: Topics | None) -> None:
        """Keep the topics of the shards here listed in an outpost's registry, which makes none."""
        if self._shown is not None:
            for listing in self._shown.by_name, self._shown.by_uuid, self._shown.by_log:
                listing.clear()
        self._shown = topics
        if topics is not None:
            topics.closed_to_new = True
            for topic in [topic for shard in self.shards.values() for topic in shard.topics]:
                self._show(topic)

    def assignment(self, number: int | None) -> ShardAssignment:
        """The owner and epoch of a partition shard, or with None of the home shard."""
        name = self.name if number is None else partition_shard_name(self.name, number)
        return self._network.directory.assignment(name)

    def led(self, topic: Topic, index: int) -> tuple[PartitionShard, Partition]:
        """A partition of a spread topic, with its shard, if this node leads it."""
        shard = self.shards.get(topic.shards[index]) if 0 <= index < len(topic.shards) else None
        partition = None if shard is None else shard.topics.by_log.get(topic.log_id(index))
        if shard is None or partition is None:
            raise NotLeaderOrFollower.of(topic.name, index)
        return shard, partition

    def partitions_led(self, topic: Topic) -> list[Partition]:
        """The partitions of any topic that this node leads."""
        if not topic.shards:
            return topic.partitions
        copies = (shard.topics.by_uuid.get(topic.uuid) for shard in self.shards.values())
        led = [partition for copy in copies if copy for partition in copy.partitions]
        return sorted(led, key=lambda each: each.index)

    def _show(self, topic: Topic) -> None:
        """Each shard has its own copy of a topic, and one may be behind. The newest is shown."""
        shown = self._shown
        if shown is not None:
            other = shown.by_name.get(topic.name, topic)
            if (topic.id, len(topic.shards)) >= (other.id, len(other.shards)):
                shown.by_uuid.pop(other.uuid, None)
                shown.by_name[topic.name] = shown.by_uuid[topic.uuid] = topic
            shown.by_log.update((each.log.id, each) for each in topic.partitions)

    def _hide(self, shard: PartitionShard, topic: Topic) -> None:
        shown = self._shown
        if shown is None:
            return
        for partition in topic.partitions:
            del shown.by_log[partition.log.id]
        if shown.by_name.get(topic.name) is topic:
            del shown.by_name[topic.name], shown.by_uuid[topic.uuid]
            for other in self.shards.values():
                if other is not shard and topic.name in other.topics:
                    self._show(other.topics.by_name[topic.name])
