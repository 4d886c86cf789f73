"""Record batches for tests, built and read by kafka-python so that Triwire is not its own judge."""

import struct
import time

from fastcrc import crc32
from kafka.record.default_records import DefaultRecordBatchBuilder
from kafka.record.legacy_records import LegacyRecordBatchBuilder
from kafka.record.memory_records import MemoryRecords

CODECS = {"none": 0, "gzip": 1, "snappy": 2, "lz4": 3, "zstd": 4}
NO_LIMIT = 2**31 - 1


def now():
    return int(time.time() * 1000)


def whole(work):
    """Run sliced work to its end, and return its result."""
    while True:
        try:
            next(work)
        except StopIteration as end:
            return end.value


def batch(*values, keys=None, times=None, headers=(), codec=0, origin=(-1, -1, -1), txn=False):
    """`origin` is the producer id, its epoch and the first sequence number."""
    builder = DefaultRecordBatchBuilder(2, codec, txn, *origin, NO_LIMIT)
    for index, value in enumerate(values):
        key = keys[index] if keys else None
        builder.append(index, times[index] if times else now(), key, value, list(headers))
    return bytes(builder.build())


def message_set(*values, magic, codec=0):
    builder = LegacyRecordBatchBuilder(magic, codec, NO_LIMIT)
    for index, value in enumerate(values):
        builder.append(index, 1000 + index, b"key", value)
    return bytes(builder.build())


def patched(data, at, layout, value):
    """A batch with one field changed, and its checksum made right again."""
    changed = bytearray(data)
    struct.pack_into(layout, changed, at, value)
    struct.pack_into(">I", changed, 17, crc32.iscsi(changed[21:]))
    return bytes(changed)


def batches(data):
    found = []
    reader = MemoryRecords(bytes(data))
    while reader.has_next():
        found.append(reader.next_batch())
        assert found[-1].validate_crc()
    return found


def records(data):
    """The records of all batches but markers."""
    plain = [each for each in batches(data) if not getattr(each, "is_control_batch", False)]
    return [record for each in plain for record in each]


def values(data):
    return [record.value for record in records(data)]
