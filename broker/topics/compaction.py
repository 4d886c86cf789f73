"""Compaction: keeps the last record of each key, and a tombstone only for a while.

A pass learns the last offset of each key in the part of the log that is new since the pass before,
then filters every entry up to there. It can stop at any point, a crash included, and be done again.
"""

from __future__ import annotations

import hashlib
from functools import partial
from typing import TYPE_CHECKING, Final

import msgspec

from broker.settings import HOUR
from broker.shard import CONTROL, committed, keys, page, pause, tasks
from broker.store import Entry
from broker.time import TurnBudget
from broker.topics.layouts import LAYOUTS, Record

if TYPE_CHECKING:
    from broker.topics.partition import Partition

KEY: Final = "compacted"
# About 25 MB. A pass that meets more keys leaves the rest of the log to the next.
MOST_KEYS: Final = 200_000
DIGEST_BYTES: Final = 20
# Compressing more than this again would hold up the loop.
INLINE_BYTES: Final = 128 * 1024
# The most delete horizons that are tracked. Each one that expires costs a pass.
MOST_HORIZONS: Final = 8


class Progress(msgspec.Struct, array_like=True):
    clean: int = 0  # below this offset each key has one record
    clean_bytes: int = 0
    # (offset, time): the tombstones and markers below the offset were compacted at the time.
    horizons: list[tuple[int, int]] = []
    clean_records: int | None = None  # those that the last pass left below `clean`


def record_count(partition: Partition) -> int:
    """Count a partition's offsets, less the records that compaction is known to have removed."""
    log, progress = partition.log, partition.compacted
    clean_offsets = max(0, min(progress.clean, log.high_watermark) - log.start)
    kept = clean_offsets if progress.clean_records is None else progress.clean_records
    return log.high_watermark - log.start - max(0, clean_offsets - kept)


async def compact(partition: Partition) -> int | None:
    """Run a pass if one is due, and return the time at which to check again."""
    log = partition.log
    if not partition.config.compact or log.start == log.high_watermark:
        return None
    # A spread topic may have been made compacted just as its shard began to move its records.
    if log.placement.remote_end > log.start:
        return log.journal.clock.now() + HOUR
    due = await _due(partition, partition.compacted)
    if due is None or due > log.journal.clock.now():
        return due
    await _Pass(partition, partition.compacted).run()
    return log.journal.clock.now()


async def _due(partition: Partition, progress: Progress) -> int | None:
    log, config = partition.log, partition.config
    times = [time + config.delete_retention_ms for _, time in progress.horizons[:1]]
    start = max(progress.clean, log.start)
    for oldest in await page(log, start, 1) if start < partition.last_stable_offset else []:
        wait = config.max_compaction_lag_ms
        progress.clean_bytes = min(progress.clean_bytes, log.size) if start > log.start else 0
        dirty_bytes = log.size - progress.clean_bytes
        if dirty_bytes >= config.min_dirty_ratio * log.size:
            wait = 0 if dirty_bytes >= config.segment_bytes else min(wait, config.segment_ms)
        times.append(oldest.arrival + max(wait, config.min_compaction_lag_ms))
    return min(times, default=None)


def _map_key(key: bytes) -> bytes:
    """Return a short key itself, or a long one's digest. Their lengths keep the two apart."""
    if len(key) < DIGEST_BYTES:
        return key
    return hashlib.blake2b(key, digest_size=DIGEST_BYTES).digest()


class _Pass:
    def __init__(self, partition: Partition, progress: Progress) -> None:
        self._partition = partition
        self._log = partition.log
        self._progress = progress
        self._budget = TurnBudget()
        self._latest: dict[bytes, int] = {}
        self._kept_bytes = 0
        self._kept_records = 0
        self._new_tombstones = False
        self._now = self._log.journal.clock.now()
        expired = self._now - partition.config.delete_retention_ms
        self._horizon = max((at for at, time in progress.horizons if time <= expired), default=0)

    async def run(self) -> None:
        stop = await self._build_offset_map()
        offset = self._log.start
        while offset < stop:
            entries = [entry for entry in await page(self._log, offset) if entry.base < stop]
            if not entries:
                break
            await self._filter_page(entries)
            offset = entries[-1].end
            await committed(self._log.journal)
        if self._wanted():
            self._record(stop)

    def _wanted(self) -> bool:
        return self._partition.config.compact and not self._log.deleted

    async def _build_offset_map(self) -> int:
        """Map each key in the dirty part to its last offset, and return where that stopped."""
        partition = self._partition
        stable = partition.last_stable_offset
        newest = self._now - partition.config.min_compaction_lag_ms
        offset = max(self._progress.clean, self._log.start)
        while entries := await page(self._log, offset):
            for entry in entries:
                if entry.end > stable or entry.arrival > newest or len(self._latest) >= MOST_KEYS:
                    return offset
                if partition.is_committed(entry):
                    await self._map_entry(entry)
                offset = entry.end
        return offset

    async def _map_entry(self, entry: Entry) -> None:
        for record in LAYOUTS[entry.encoding].records(entry):
            if record.key is not None:
                self._latest[_map_key(record.key)] = record.offset
            if self._budget.spend(1, max(0, record.size)):
                await pause(self._log.journal)

    async def _filter_page(self, entries: list[Entry]) -> None:
        thinned = [await self._filtered(entry) for entry in entries]
        if not self._wanted():
            return
        empty_from = entries[0].base
        for entry, left in zip(entries, thinned, strict=True):
            if left is not None:
                self._drop(empty_from, entry.base)
                empty_from = entry.end
                self._kept_bytes += len(left.data)
                if left is not entry:
                    self._log.replace(left)
        self._drop(empty_from, entries[-1].end)

    def _drop(self, start: int, stop: int) -> None:
        if start < stop:
            self._log.drop(start, stop)

    async def _filtered(self, entry: Entry) -> Entry | None:
        """Return the entry, a smaller one, or None if none of its records is kept."""
        if entry.flags & CONTROL:
            return entry if self._before_horizon(entry.base) else None
        if not self._partition.is_committed(entry):
            return None
        layout = LAYOUTS[entry.encoding]
        kept: list[Record[object]] = []
        count = 0
        for record in layout.records(entry):
            count += 1
            if self._keeps(record):
                kept.append(record)
            if self._budget.spend(1, max(0, record.size)):
                await pause(self._log.journal)
        self._kept_records += len(kept)
        if len(kept) == count or not kept:
            return entry if kept else None
        rebuild = partial(layout.rebuilt, entry, kept)
        slow = sum(record.size for record in kept) > INLINE_BYTES
        data = await tasks.run_in_executor(self._log.journal, rebuild) if slow else rebuild()
        return Entry(
            entry.base,
            entry.count,
            entry.encoding,
            entry.flags,
            entry.arrival,
            max(record.timestamp for record in kept),
            entry.producer,
            data,
        )

    def _keeps(self, record: Record[object]) -> bool:
        if record.key is None:
            return True
        if self._latest.get(_map_key(record.key), -1) > record.offset:
            return False
        return record.size >= 0 or self._before_horizon(record.offset)

    def _before_horizon(self, offset: int) -> bool:
        """Whether a tombstone or a marker stays, for readers who may have seen what it undoes."""
        self._new_tombstones |= offset >= self._progress.clean
        return offset >= self._horizon

    def _record(self, stop: int) -> None:
        progress, journal = self._progress, self._log.journal
        progress.clean, progress.clean_bytes = stop, self._kept_bytes
        progress.clean_records = self._kept_records
        progress.horizons = [each for each in progress.horizons if each[0] > self._horizon]
        if self._new_tombstones:
            progress.horizons[MOST_HORIZONS - 1 :] = [(stop, journal.clock.now())]
        self._partition.isolation.forget(self._horizon)
        journal.put(keys.key(KEY, self._log.id), keys.pack(progress))
