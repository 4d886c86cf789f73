"""Whether a topic is on its namespace's home shard, or spread over the partition shards."""

from collections.abc import Callable, Sequence
from typing import Protocol

from broker.access import Caller
from broker.errors import Invalid
from broker.topics.config import DISKLESS, TopicConfig
from broker.topics.partition import Partition
from broker.topics.topic import Topic


class Placer(Protocol):
    """What a namespace with partition shards gives its topics."""

    def place(self, placed: Sequence[int], count: int) -> list[int]:
        """The shard of each of `count` partitions, of which the first are placed already."""

    def mirror(self, topic: Topic, index: int) -> Partition: ...

    def refresh(self, topic: Topic | None, done: Callable[[bool], None]) -> None:
        """Bring a topic's mirrors up to date, unless that takes too long."""


def is_spread(config: TopicConfig, placer: Placer | None) -> bool:
    """Whether a new topic is to be spread. Raises `Invalid` if it asks for that in vain."""
    if placer is None and config.placement == "spread":
        text = "placement cannot be spread: the namespace has no partition shards"
        raise Invalid(f"{text} (partition_shards)", "config")
    spread = placer is not None and config.placement != "home"
    _check_diskless(config, spread)
    return spread


def check_stays(client: Caller, topic: Topic, config: TopicConfig) -> None:
    """Refuse the changes that a topic's placement rules out."""
    if config.placement not in (None, topic.placement):
        text = f"the placement of topic {topic.name!r} is {topic.placement}, and cannot change"
        raise Invalid(text, "config")
    _check_diskless(config, bool(topic.shards))
    # Records that nobody has checked for their keys' subjects may be on their way at any time.
    keyed = config.mesh_subject == "topic+key" != topic.publishes
    if keyed and topic.shards and not client.user.admin:
        text = f"only an admin can change the mesh.subject of spread topic {topic.name!r}"
        raise Invalid(f"{text} to topic+key", "config")


def _check_diskless(config: TopicConfig, spread: bool) -> None:
    """An upload would hold up every commit of the home shard, and so its queues."""
    if not spread and config.overrides.get(DISKLESS) == "true":
        text = f"{DISKLESS} can be true only for a spread topic (partition_shards, placement)"
        raise Invalid(text, "config")
