"""The four compression codecs, framed as Kafka's clients frame them."""

import struct
import zlib
from typing import Final

import cramjam

from broker.errors import TooLarge
from broker.shard import Sliced
from protocols.kafka.records.errors import CorruptMessage

NONE: Final = 0
GZIP: Final = 1
SNAPPY: Final = 2
LZ4: Final = 3
ZSTD: Final = 4
BY_NAME: Final = {"uncompressed": NONE, "gzip": GZIP, "snappy": SNAPPY, "lz4": LZ4, "zstd": ZSTD}

# The Java client wraps snappy blocks in the stream format of the xerial library.
_XERIAL_MAGIC: Final = b"\x82SNAPPY\x00"
_XERIAL_HEADER: Final = _XERIAL_MAGIC + struct.pack(">ii", 1, 1)
_XERIAL_BLOCK: Final = 32 * 1024
_GZIP_FRAMING: Final = 16 + zlib.MAX_WBITS
GZIP_BYTES_A_TURN: Final = 128 * 1024


def decompress(codec: int, data: bytes | memoryview, limit: int) -> bytes:
    """Expand data, giving up as soon as it would pass `limit` bytes."""
    try:
        if codec == GZIP:
            return bytes(cramjam.gzip.decompress(data, max_output_size=limit))
        if codec == SNAPPY:
            return _unsnap(memoryview(data), limit)
        if codec == LZ4:
            return bytes(cramjam.lz4.decompress(data, max_output_size=limit))
        if codec == ZSTD:
            return bytes(cramjam.zstd.decompress(data, max_output_size=limit))
    except cramjam.OutputLimitExceededError:
        raise TooLarge(
            f"The batch expands to more than {limit} bytes (kafka_max_decompressed_bytes)"
        ) from None
    except cramjam.DecompressionError as error:
        raise CorruptMessage(f"The batch cannot be decompressed: {error}") from None
    raise CorruptMessage(f"Unknown compression type {codec}")


def compress(codec: int, data: bytes, level: int | None = None) -> bytes:
    """Compress data. Without a level, or with a negative one, the codec chooses."""
    if level is not None and level < 0:
        level = None
    if codec == GZIP:
        return bytes(cramjam.gzip.compress(data, level))
    if codec == SNAPPY:
        return _snap(memoryview(data))
    if codec == LZ4:
        # The Java client reads only frames of independent blocks.
        frame = cramjam.lz4.Compressor(level, content_checksum=False, block_linked=False)
        frame.compress(data)
        return bytes(frame.finish())
    if codec == ZSTD:
        return bytes(cramjam.zstd.compress(data, level))
    return data


def compress_in_slices(codec: int, data: bytes, level: int | None) -> Sliced[bytes]:
    """Only gzip is slow enough to need slices: some 50 ms for a megabyte."""
    if codec != GZIP or len(data) <= GZIP_BYTES_A_TURN:
        return compress(codec, data, level)
    stream = zlib.compressobj(-1 if level is None else level, wbits=_GZIP_FRAMING)
    parts = []
    for at in range(0, len(data), GZIP_BYTES_A_TURN):
        parts.append(stream.compress(data[at : at + GZIP_BYTES_A_TURN]))
        yield
    return b"".join([*parts, stream.flush()])


def _snap(data: memoryview) -> bytes:
    parts = [_XERIAL_HEADER]
    for at in range(0, len(data), _XERIAL_BLOCK):
        block = bytes(cramjam.snappy.compress_raw(data[at : at + _XERIAL_BLOCK]))
        parts += (len(block).to_bytes(4, "big"), block)
    return b"".join(parts)


def _unsnap(data: memoryview, limit: int) -> bytes:
    if bytes(data[: len(_XERIAL_MAGIC)]) != _XERIAL_MAGIC:
        return bytes(cramjam.snappy.decompress_raw(data, max_output_size=limit))
    plain = bytearray()
    at = len(_XERIAL_HEADER)
    while at < len(data):
        end = at + 4 + int.from_bytes(data[at : at + 4], "big")
        if end > len(data):
            raise CorruptMessage("A snappy block runs past the end of the batch")
        room = limit - len(plain)
        plain += bytes(cramjam.snappy.decompress_raw(data[at + 4 : end], max_output_size=room))
        at = end
    return bytes(plain)
