"""Reads all of a stopped data directory, noting what is damaged and keeping what is not."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Final

from broker.store.changes import Append, Change, Drop, Entry, Put, Trim
from broker.store.interface import Pairs, StoreError
from broker.store.local import directory as layout
from broker.store.local import recovery
from broker.store.local.blocks import Block, Blocks
from broker.store.local.checkpoint import Checkpoint, KeyPage, LogRecord, ShardRecord
from broker.store.local.damage import DamageError, failure
from broker.store.local.geometry import Geometry
from broker.store.local.host import Host
from broker.store.local.index import Index
from broker.store.local.log_index import LogIndex
from broker.store.local.salvage import SalvagedIndex, TolerantHost
from broker.store.local.segment_reader import SegmentReader
from broker.store.local.segments import COLD, SEGMENT_HEADER, Segments, mark_in, sizes_in
from broker.store.local.system import SystemHost
from broker.store.tier import POINTERS, TIER_KEYS

GEOMETRY: Final = Geometry()

# Gives a shard's keys in `[start, stop)`.
Load = Callable[[str, bytes, bytes], Pairs]
# Says what a shard's log is to users, which only the core's records can tell.
Describe = Callable[[str, int, Load], str]


def by_number(shard: str, log: int, _: Load) -> str:
    return f"shard {shard!r}, log {log}"


@dataclass
class Findings:
    damage: list[str] = field(default_factory=list)  # each names a file and a place
    lost: list[str] = field(default_factory=list)  # each names what can no longer be read
    unfinished: str = ""  # names a write that a crash cut short, which is no damage
    logs: int = 0
    entries: int = 0
    entry_bytes: int = 0
    keys: int = 0
    # By shard, the keys and pointers that describe objects; and what the logs that have any are.
    tiered: dict[str, list[Change]] = field(default_factory=dict)
    owners: dict[tuple[str, int], str] = field(default_factory=dict)

    def lines(self) -> list[str]:
        lines = [f"damaged: {place}" for place in self.damage]
        lines += [f"lost: {loss}" for loss in self.lost]
        return [*lines, f"unfinished: {self.unfinished}"] if self.unfinished else lines


class Checker:
    def __init__(self, directory: Path, held: ExitStack) -> None:
        host = TolerantHost(directory, self._note)
        self.findings = Findings()
        self._gone: list[tuple[str, int, int, int]] = []  # shard, log, start and stop
        self._path = host.path(layout.INDEX_FILE)
        self._noted: set[str] = set()
        layout.verify_format(host, self._note)
        database = SalvagedIndex(host, held, self._note)
        checkpoint = self._starting_point(host, database)
        self._blocks = Blocks(database, self._path, checkpoint.next_block, GEOMETRY.cache)
        self._segments = Segments(host, checkpoint.mark)
        self._reader = SegmentReader(self._segments)
        held.callback(self._reader.close)
        self._index = Index(self._blocks, GEOMETRY, self._readable(checkpoint))
        recovery.replay(self._index, checkpoint, self._segments, self._note_lost_commits)
        self._verify_tail()
        self._verify_segments(checkpoint)

    def shards(self) -> list[str]:
        return list(self._index.shards)

    def contents(self, name: str) -> Iterator[Change]:
        """The changes that would make an empty shard hold all that can be read of this one."""
        shard = self._index.shards[name]
        for key, value in shard.keys.everything():
            self.findings.keys += 1
            yield Put(key, value)
        for log, index in shard.logs.items():
            self.findings.logs += 1
            yield from self._entries(name, log, index)

    def complete(self, describe: Describe) -> Findings:
        for name in self.shards():
            self.findings.tiered[name] = list(filter(_describes_objects, self.contents(name)))
            for log in self._index.shards[name].logs:
                if log & POINTERS:
                    owner = describe(name, log ^ POINTERS, self._keys)
                    self.findings.owners[name, log ^ POINTERS] = owner
        for shard, log, start, stop in self._gone:
            owner = describe(shard, log & ~POINTERS, self._keys)
            self.findings.lost.append(f"{owner}: offsets {start} to {stop - 1}")
        return self.findings

    def _keys(self, shard: str, start: bytes, stop: bytes) -> Pairs:
        return self._index.shard(shard).keys.between(start, stop, sys.maxsize)

    def _note(self, damage: DamageError) -> None:
        if damage.finding not in self._noted:
            self._noted.add(damage.finding)
            self.findings.damage.append(damage.finding)

    def _note_lost_commits(self, damage: DamageError) -> None:
        self._note(damage)
        if damage.hides_commits:
            self.findings.lost.append(f"the commits, if any, at: {damage.finding}")

    def _starting_point(self, host: Host, database: SalvagedIndex) -> Checkpoint:
        """For want of a whole index, the commit log will do if none of it has been removed yet."""
        if not database.complete:
            numbers = sorted(number for number in sizes_in(host) if not number & COLD)
            mark = next(filter(None, (mark_in(host, number) for number in numbers)), None)
            if mark and numbers == list(range(1, len(numbers) + 1)):
                return Checkpoint(mark)
        if database.checkpoint is None:
            raise StoreError(
                f"{self.findings.damage[-1]}, and the commit log no longer goes back far enough "
                "to rebuild it; restore a backup"
            )
        return database.checkpoint

    def _readable(self, checkpoint: Checkpoint) -> Checkpoint:
        shards = {
            name: ShardRecord(
                {log: self._readable_log(name, log, record) for log, record in shard.logs.items()},
                [self._readable_keys(name, page) for page in shard.keys],
            )
            for name, shard in checkpoint.shards.items()
        }
        return Checkpoint(
            checkpoint.mark, checkpoint.segment, checkpoint.position, checkpoint.next_block, shards
        )

    def _readable_log(self, shard: str, log: int, record: LogRecord) -> LogRecord:
        pages = []
        for page in record.pages:
            if self._loads(page.block):
                pages.append(page)
            else:
                self._gone.append((shard, log, page.first, page.end))
        return LogRecord(record.start, record.end, pages)

    def _readable_keys(self, shard: str, page: KeyPage) -> KeyPage:
        blocks = tuple(filter(self._loads, page.blocks))
        if blocks != page.blocks:
            self.findings.lost.append(
                f"shard {shard!r}: definitions or positions in the page of keys from {page.floor!r}"
            )
        return KeyPage(page.floor, None, blocks)

    def _loads(self, block: Block) -> bool:
        try:
            self._blocks.load([block])
        except DamageError as damage:
            self._note(damage)
            return False
        return True

    def _verify_tail(self) -> None:
        tail = recovery.tail_of(self._index, self._segments)
        if tail and tail.lost:
            self.findings.damage.append(tail.finding)
            self.findings.lost.append(f"the newest commits: {tail.finding}")
        elif tail and not self.findings.damage:
            self.findings.unfinished = tail.finding

    def _verify_segments(self, checkpoint: Checkpoint) -> None:
        """Replay skips what the checkpoint covers, but damage there still tells of a bad disk."""
        live = checkpoint.live()
        last = recovery.last_segment(self._segments)
        for segment in sorted(self._segments.sizes()):
            if segment <= min(checkpoint.segment, last):
                open_ended = segment == last
                for _ in recovery.frames_of(
                    self._segments, segment, SEGMENT_HEADER, open_ended, self._note
                ):
                    pass
            elif segment in live:
                recovery.verify_header(self._segments, segment, self._note)

    def _entries(self, shard: str, log: int, index: LogIndex) -> Iterator[Change]:
        end = 0
        gone: list[list[int]] = []
        extends = False
        for row, data in self._reader.read_all(index.rows(0)):
            if not isinstance(data, DamageError):
                self.findings.entries += 1
                self.findings.entry_bytes += len(data)
                end, extends = row.end, False
                yield Append(log, row.entry(data))
            elif extends:
                gone[-1][1] = row.end
            else:
                self._note(data)
                gone.append([row.base, row.end])
                extends = True
        self._gone += [(shard, log, start, stop) for start, stop in gone]
        yield from _span(log, index, end)


def _describes_objects(change: Change) -> bool:
    if isinstance(change, Put):
        return change.key.startswith(TIER_KEYS)
    return isinstance(change, Append) and bool(change.log & POINTERS)


def _span(log: int, index: LogIndex, end: int) -> Iterator[Change]:
    """Restore a log's start and end, so that no offset is used again."""
    if max(end, index.start) < index.end:
        yield Append(log, Entry(index.end - 1, 1, 0, 0, 0, 0, -1, b""))
        yield Drop(log, index.end - 1, index.end)
    yield Trim(log, index.start)


@contextmanager
def stopped(directory: Path, doing: str) -> Iterator[Host]:
    """Lock an existing data directory. Raises `StoreError` for whatever fails meanwhile."""
    host = SystemHost(directory)
    try:
        layout.require(host)
        with closing(layout.lock(host)):
            yield host
    except OSError as error:
        raise failure(doing, str(directory), error) from error


def check_directory(directory: Path, describe: Describe = by_number) -> Findings:
    """Verify every checksum in a data directory that no broker is using."""
    with stopped(directory, "check"), ExitStack() as held:
        return Checker(directory, held).complete(describe)
