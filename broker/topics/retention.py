"""Retention: deletes a partition's oldest entries, by age and by size."""

import logging
from typing import Final

from broker.errors import Unavailable
from broker.settings import HOUR, SECOND
from broker.shard import ColdReadFailed, Future, find, page
from broker.store import Entry, RemoteError, Seek, StoreError
from broker.time import age_of, latest_aged
from broker.topics.config import UNLIMITED, TopicConfig
from broker.topics.partition import Partition

logger: Final = logging.getLogger("triwire.topics")

# How soon retention looks again at a partition whose objects could not be read.
COLD_RETRY_MS: Final = 5 * SECOND
# Each look at a record in an object costs a GET, so those may outstay retention.ms by this part
# of it, and an hour at most.
COLD_SLACK_PARTS: Final = 100


def grace_ms(config: TopicConfig) -> int | None:
    """Return how long after a write retention should next run, or None for never."""
    if not config.delete:
        return None
    if config.retention_bytes != UNLIMITED:
        return 0
    return None if config.retention_ms == UNLIMITED else config.retention_ms


async def retain(partition: Partition) -> int | None:
    """Apply the topic's limits, and return the time at which the oldest entry left will expire."""
    try:
        return await _retain(partition)
    except Unavailable:
        return partition.log.journal.clock.now() + COLD_RETRY_MS


async def _retain(partition: Partition) -> int | None:
    log, config = partition.log, partition.config
    if config.deletes_remote:
        partition.trim(partition.local_start)
    if not config.delete:
        return None
    if UNLIMITED < config.retention_bytes < log.size:
        await _shrink(partition, config.retention_bytes)
    if config.retention_ms == UNLIMITED:
        return None
    await _expire(partition, latest_aged(config.retention_ms, log.journal.clock.now()))
    oldest = await oldest_arrival(partition)
    if oldest is None:
        return None
    now = log.journal.clock.now()
    slack_ms = min(config.retention_ms // COLD_SLACK_PARTS, HOUR) if log.is_cold(log.start) else 0
    return now + max(slack_ms, config.retention_ms - age_of(oldest, now))


async def oldest_arrival(partition: Partition) -> int | None:
    """Return when the oldest entry arrived. A damaged one does not fail the namespace."""
    log, journal = partition.log, partition.log.journal
    if log.start >= log.high_watermark or journal.closed:
        return None
    if (tier := journal.tier) is not None and log.is_cold(log.start):
        arrival = await Future[int | StoreError](lambda done: tier.arrival(log.id, log.start, done))
        if isinstance(arrival, RemoteError):
            raise ColdReadFailed(arrival)
        return journal.clock.now() if isinstance(arrival, StoreError) or arrival < 0 else arrival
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
        kept = await _first_kept(partition, Seek.ARRIVAL, time + 1)
        await _cut(partition, config, stable if kept < 0 else min(kept, stable))


async def _shrink(partition: Partition, size: int) -> None:
    log, config, stable = partition.log, partition.config, partition.last_stable_offset
    kept = await _first_kept(partition, Seek.SIZE, size)
    if kept < 0:
        # The newest entry alone is over the limit. It stays, or no reader could ever see it.
        newest = await page(log, log.high_watermark - 1, 1)
        kept = newest[0].base if newest else log.start
    await _cut(partition, config, min(kept, stable))


async def _first_kept(partition: Partition, seek: Seek, value: int) -> int:
    """As `find`. An object that cannot be read does not keep the ones before it from going."""
    config = partition.config
    try:
        return await find(partition.log, seek, value, partition.log.start)
    except ColdReadFailed as error:
        await _cut(partition, config, min(error.offset, partition.last_stable_offset))
        raise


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
