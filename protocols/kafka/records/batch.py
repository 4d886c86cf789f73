"""A record batch (magic 2): its header, and how one is put together again with other records."""

import struct
from typing import Final

from fastcrc import crc32

from protocols.kafka.records import compression
from protocols.kafka.records.walk import RecordWalk

MAGIC: Final = 2
MAGIC_AT: Final = 16  # the same place in every record format
HEADER_SIZE: Final = 61
LENGTH_END: Final = 12  # the length field counts the bytes after it
CHECKED_FROM: Final = 21  # the checksum covers the attributes and all that follows

CODEC_MASK: Final = 0x07
LOG_APPEND_TIME: Final = 0x08
TRANSACTIONAL: Final = 0x10
CONTROL: Final = 0x20
DELETE_HORIZON: Final = 0x40

NO_TIMESTAMP: Final = -1
NO_PRODUCER: Final = -1
STORED_LIMIT: Final = 2**31 - 1  # a stored batch had its size checked when it came

# Base offset, length and leader epoch: what the broker fills in, outside the checksum.
PLACE: Final = struct.Struct(">qii")
_SEAL: Final = struct.Struct(">bI")
_CHECKED: Final = struct.Struct(">hiqqqhii")


class Batch:
    """The fields of a batch's header that its checksum covers."""

    def __init__(self, data: bytes) -> None:
        fields = _CHECKED.unpack_from(data, CHECKED_FROM)
        self.data = data
        self.expanded = 0  # the bytes that `walk` has had to decompress
        self.attributes: int = fields[0]
        self.last_delta: int = fields[1]
        self.first_timestamp: int = fields[2]
        self.max_timestamp: int = fields[3]
        self.producer: int = fields[4]
        self.epoch: int = fields[5]
        self.sequence: int = fields[6]
        self.count: int = fields[7]

    @property
    def codec(self) -> int:
        return self.attributes & CODEC_MASK

    def walk(self, limit: int = STORED_LIMIT) -> RecordWalk:
        """The records, which may expand to `limit` bytes."""
        if self.codec == compression.NONE:
            return RecordWalk(self.data, HEADER_SIZE)
        packed = memoryview(self.data)[HEADER_SIZE:]
        plain = compression.decompress(self.codec, packed, limit)
        self.expanded = len(plain)
        return RecordWalk(plain, 0)

    def timestamp(self, record: RecordWalk) -> int:
        """A record's time as a consumer sees it."""
        if self.attributes & LOG_APPEND_TIME:
            return self.max_timestamp
        return self.first_timestamp + record.timestamp_delta

    def sealed(self, payload: bytes, base: int = 0, leader_epoch: int = -1) -> bytes:
        """A batch of these fields, as they are now, around records that are already compressed."""
        checked = _CHECKED.pack(
            self.attributes,
            self.last_delta,
            self.first_timestamp,
            self.max_timestamp,
            self.producer,
            self.epoch,
            self.sequence,
            self.count,
        )
        place = PLACE.pack(base, HEADER_SIZE - LENGTH_END + len(payload), leader_epoch)
        seal = _SEAL.pack(MAGIC, crc32.iscsi(payload, crc32.iscsi(checked)))
        return b"".join((place, seal, checked, payload))


_BLANK: Final = bytes(CHECKED_FROM) + _CHECKED.pack(
    0, 0, NO_TIMESTAMP, NO_TIMESTAMP, NO_PRODUCER, -1, -1, 0
)


def blank_batch() -> Batch:
    """The header of a batch with no records and no producer."""
    return Batch(_BLANK)


def is_intact(data: bytes) -> bool:
    stated: int = _SEAL.unpack_from(data, MAGIC_AT)[1]
    return stated == crc32.iscsi(memoryview(data)[CHECKED_FROM:])
