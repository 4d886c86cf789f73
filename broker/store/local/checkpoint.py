"""A checkpoint: the whole index as of one place in the commit log, as references to blocks."""

import struct
from collections.abc import Iterator
from typing import Final

import msgspec
from msgspec.structs import replace

from broker.store.local.blocks import Block
from broker.store.local.frames import sealed, unsealed
from broker.store.local.segments import COLD

# Everything else is found through the checkpoint, so it is saved twice, as these blocks.
COPIES: Final = (1, 2)
SHARE: Final = struct.Struct("<IQ")


class Record(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """Stored as an array of its fields."""


class RowPage(Record, frozen=True):
    """Consecutive rows of one log, and enough about them that most work need not read them."""

    first: int
    end: int
    size: int
    arrival: int  # the greatest
    produced: int  # the greatest
    packed_shares: bytes
    block: Block

    def shares(self) -> Iterator[tuple[int, int]]:
        """Each segment that the rows use, and their bytes in it."""
        return SHARE.iter_unpack(self.packed_shares)


class LogRecord(Record, frozen=True):
    start: int
    end: int
    pages: list[RowPage]


class KeyPage(Record, frozen=True):
    """The keys from `floor` to the next page's: those of `base`, changed by each delta in turn."""

    floor: bytes
    base: Block | None = None
    deltas: tuple[Block, ...] = ()

    @property
    def blocks(self) -> tuple[Block, ...]:
        return (self.base, *self.deltas) if self.base else self.deltas


class ShardRecord(Record, frozen=True):
    logs: dict[int, LogRecord]
    keys: list[KeyPage]


class Checkpoint(Record, frozen=True):
    mark: bytes
    segment: int = 1
    position: int = 0  # where replay starts; 0 while the segment need not exist
    next_block: int = max(COPIES) + 1
    shards: dict[str, ShardRecord] = {}

    def logs(self) -> Iterator[tuple[str, int, LogRecord]]:
        for name, shard in self.shards.items():
            for log, record in shard.logs.items():
                yield name, log, record

    def is_past(self, segment: int) -> bool:
        """Whether replay from here has no need of a segment."""
        return segment < self.segment or bool(segment & COLD)

    def live(self) -> dict[int, int]:
        """The bytes in use in each segment that has any."""
        live: dict[int, int] = {}
        for _, _, record in self.logs():
            for page in record.pages:
                for segment, share in page.shares():
                    live[segment] = live.get(segment, 0) + share
        return live

    def copies(self) -> dict[int, bytes]:
        shards = {
            name: replace(
                shard,
                logs={log: _encoded(record) for log, record in shard.logs.items()},
                keys=[_encoded(page) for page in shard.keys],
            )
            for name, shard in self.shards.items()
        }
        return dict.fromkeys(COPIES, sealed(msgspec.msgpack.encode(replace(self, shards=shards))))


def _encoded(record: Record) -> msgspec.Raw:
    """Encode one record alone: one call for the index of 10 GB holds the GIL for 17 ms."""
    return msgspec.Raw(msgspec.msgpack.encode(record))


def decode(copy: bytes) -> Checkpoint | None:
    encoded = unsealed(copy)
    return None if encoded is None else msgspec.msgpack.decode(encoded, type=Checkpoint)
