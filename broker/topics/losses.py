"""Counts the records that a change to a topic's retention would delete, without making it."""

from broker.shard import find, page
from broker.store import Seek
from broker.time import latest_aged
from broker.topics.config import UNLIMITED, TopicConfig
from broker.topics.partition import Partition
from broker.topics.topic import Topic


async def losses_under(topic: Topic, config: TopicConfig) -> int:
    """Count by offsets, so also what compaction has already removed."""
    old = topic.config
    limits = (config.retention_ms, config.retention_bytes)
    if not config.delete or (old.delete and limits == (old.retention_ms, old.retention_bytes)):
        return 0
    lost = 0
    for partition in list(topic.partitions):
        lost += max(0, await _first_kept(partition, config) - partition.log.start)
    return lost


async def _first_kept(partition: Partition, config: TopicConfig) -> int:
    log, stable = partition.log, partition.last_stable_offset
    kept = log.start
    if UNLIMITED < config.retention_bytes < log.size:
        kept = await find(log, Seek.SIZE, config.retention_bytes, log.start)
        if kept < 0:  # the newest entry stays, whatever its size
            newest = await page(log, log.high_watermark - 1, 1)
            kept = newest[0].base if newest else log.start
    if config.retention_ms != UNLIMITED and log.start < stable:
        aged = latest_aged(config.retention_ms, log.journal.clock.now())
        young = await find(log, Seek.ARRIVAL, aged + 1, log.start)
        kept = max(kept, stable if young < 0 else young)
    return min(kept, stable)
