"""Decides when retention and compaction look at each partition. An idle one costs one timer."""

import logging
from collections.abc import Callable
from functools import partial
from typing import Final

from broker.settings import HOUR, MINUTE, SECOND
from broker.shard import Journal, Task, run
from broker.time import Timer
from broker.topics import compaction, retention
from broker.topics.partition import Partition

log = logging.getLogger("triwire.topics")

# A busy partition is looked at no more often than this.
BACKOFF_MS: Final = SECOND
RETRY_MS: Final = 10 * MINUTE
# Configs allow waits longer than a timer does.
LONGEST_WAIT_MS: Final = 365 * 24 * HOUR


class LogCleaner:
    def __init__(self, journal: Journal) -> None:
        self._retention = _Scheduler(journal, retention.retain)
        self._compaction = _Scheduler(journal, compaction.compact)

    def review(self, partition: Partition) -> None:
        """The partition has been loaded, or its configs have changed."""
        if partition.remote is None and partition.log.start < partition.log.high_watermark:
            self._retention.schedule(partition, 0)
            self.grown(partition)

    def grown(self, partition: Partition) -> None:
        grace_ms = retention.grace_ms(partition.config)
        if grace_ms is not None:
            self._retention.schedule(partition, grace_ms)
        if partition.config.compact:
            self._compaction.schedule(partition, 0)

    def catch_up(self) -> None:
        """Records have aged by a step of the system clock."""
        self._retention.schedule_all()

    def forget(self, partition: Partition) -> None:
        self._retention.forget(partition)
        self._compaction.forget(partition)


class _Scheduler:
    """Runs a job on one partition at a time.

    The job returns the time at which to run it again, or None to wait for a write.
    """

    def __init__(self, journal: Journal, job: Callable[[Partition], Task[int | None]]) -> None:
        self._journal = journal
        self._job = job
        self._timers: dict[Partition, Timer] = {}
        self._due: dict[Partition, None] = {}
        self._busy = False

    def schedule(self, partition: Partition, delay_ms: int) -> None:
        """Run the job after a delay, unless it is already due sooner."""
        clock = self._journal.clock
        if partition not in self._timers:
            self._timers[partition] = partition.topic.shard.timer(
                partial(self._fall_due, partition)
            )
        self._timers[partition].by(clock.now() + min(max(delay_ms, BACKOFF_MS), LONGEST_WAIT_MS))

    def schedule_all(self) -> None:
        for partition in self._timers:
            self.schedule(partition, 0)

    def forget(self, partition: Partition) -> None:
        self._due.pop(partition, None)
        if partition in self._timers:
            self._timers.pop(partition).cancel()

    def _fall_due(self, partition: Partition) -> None:
        self._due[partition] = None
        self._next()

    def _next(self) -> None:
        if self._due and not self._busy:
            partition = next(iter(self._due))
            del self._due[partition]
            self._busy = True
            run(self._attempt(partition), partial(self._done, partition))

    async def _attempt(self, partition: Partition) -> int | None:
        try:
            return await self._job(partition)
        except Exception:
            # One partition's fault must not stop the cleaning of all the others.
            log.exception("upkeep of %r partition %d failed", partition.topic.name, partition.index)
            return self._journal.clock.now() + RETRY_MS

    def _done(self, partition: Partition, again: int | None) -> None:
        self._busy = False
        if again is not None and partition in self._timers:
            self.schedule(partition, again - self._journal.clock.now())
        self._journal.soon(self._next)
