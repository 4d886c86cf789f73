"""Retention: deletes a partition's oldest entries, by age and by size."""

import logging
from typing import Final

from broker.shard import Future, find, page
from broker.store import Entry, Seek, StoreError
from broker.time import age_of, latest_aged
from broker.topics.config import UNLIMITED, TopicConfig
from broker.topics.partition import Partition

logger: Final = logging.getLogger("triwire.topics")


def grace_ms(config: TopicConfig) -> int | None:
    """Return how long after a write retention should next run, or None for never."""
    if not config.delete:
        return None
    if config.retention_bytes != UNLIMITED:
        return 0
    return None if config.retention_ms == UNLIMITED else config.retention_ms


async def retain(partition: Partition) -> int | None:
    """Apply the topic's limits, and return the time at which the oldest entry left will expire."""
    log, config = partition.log, partition.config
    if not config.delete:
        return None
    if UNLIMITED < config.retention_bytes < log.size:
        await _shrink(partition, config.retention_bytes)
    if config.retention_ms == UNLIMITED:
        return None
    await _expire(partition, latest_aged(config.retention_ms, log.journal.clock.now()))
    oldest = await oldest_arrival(partition)
    now = log.journal.clock.now()
    return None if oldest is None else now + config.retention_ms - age_of(oldest, now)


async def oldest_arrival(partition: Partition) -> int | None:
    """Return when the oldest entry arrived. A damaged one does not fail the namespace."""
    log, journal = partition.log, partition.log.journal
    if log.start >= log.high_watermark or journal.closed:
        return None
    found = await Future[list[Entry] | StoreError](
        lambda done: journal.store.read(log.id, log.start, 1, done)
    )
    if isinstance(found, StoreError):
        logger.error("topic %r, partition %d: %s", partition.topic.name, partition.index, found)
        return journal.clock.now()
    return found[0].arrival if found else None


async def _expire(partition: Partition, time: int) -> None:
    """Delete what arrived at or before a time, short of any open transaction."""
    log, config, stable = partition.log, partition.config, partition.last_stable_offset
    if log.start < stable:
        kept = await find(log, Seek.ARRIVAL, time + 1, log.start)
        await _cut(partition, config, stable if kept < 0 else min(kept, stable))


async def _shrink(partition: Partition, size: int) -> None:
    log, config, stable = partition.log, partition.config, partition.last_stable_offset
    kept = await find(log, Seek.SIZE, size, log.start)
    if kept < 0:
        # The newest entry alone is over the limit. It stays, or no reader could ever see it.
        newest = await page(log, log.high_watermark - 1, 1)
        kept = newest[0].base if newest else log.start
    await _cut(partition, config, min(kept, stable))


async def _cut(partition: Partition, config: TopicConfig, kept: int) -> None:
    """Trim the entries below an offset, unless the configs that chose it have changed since."""
    log = partition.log
    if config.compact or log.start < partition.compacted.clean:
        # A consumer whose offset is in a gap before `kept` has missed nothing, and stays in range.
        end = log.start
        while entries := [entry for entry in await page(log, end) if entry.base < kept]:
            end = entries[-1].end
        kept = end
    if partition.config is config:
        partition.trim(kept)
