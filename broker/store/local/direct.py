"""Writes and reads past the page cache, where filling pages takes four times the CPU or more."""

import errno
import mmap
import os
from typing import Final

from broker.settings import KB, MB
from broker.store.local.buffer_pool import BufferPool

# Direct I/O takes whole blocks, from memory that is aligned likewise. No usual disk's are larger.
BLOCK: Final = 4 * KB
# A smaller write costs little either way, and may well be read again soon.
LEAST_DIRECT_BYTES: Final = 64 * KB
# A smaller read gains more from the system's reading ahead.
LEAST_DIRECT_READ_BYTES: Final = 32 * KB
BUFFER_BYTES: Final = 8 * MB


class DirectBuffer:
    """For one thread. Its buffer takes memory only as far as writes have filled it."""

    def __init__(self) -> None:
        self._pool = BufferPool(BUFFER_BYTES)
        self._buffer = memoryview(mmap.mmap(-1, BUFFER_BYTES, mmap.MAP_PRIVATE))

    def read(self, descriptor: int, position: int, length: int) -> memoryview:
        """A view of the buffer. It is short at the end of the file, and of the buffer."""
        return _read_into(self._buffer[: _covering(position, length)], descriptor, position, length)

    def view(self, descriptor: int, position: int, length: int) -> memoryview:
        """As `read`, but later reads leave it as it is."""
        room = self._pool.take(_covering(position, length))
        if room is None:
            return memoryview(bytes(self.read(descriptor, position, length)))
        return _read_into(room, descriptor, position, length)

    def trim(self) -> None:
        """From any thread. See `BufferPool.trim`."""
        self._pool.trim()

    def read_head(self, descriptor: int, position: int) -> bytes:
        """What the block holds before a position, which a write there has to repeat."""
        kept = position % BLOCK
        head = bytes(self.read(descriptor, position - kept, kept))
        if len(head) < kept:
            raise OSError(errno.EIO, f"the file ends before byte {position}, where its data should")
        return head

    def write(self, descriptor: int, position: int, parts: list[bytes]) -> bytes:
        """Write from the start of a block, with zeros to fill the last. Return that one's head."""
        buffer, filled = self._buffer, 0
        for part in parts:
            rest = memoryview(part)
            while len(rest) >= (room := len(buffer) - filled):
                buffer[filled:] = rest[:room]
                write_all(descriptor, buffer, position)
                position, filled, rest = position + len(buffer), 0, rest[room:]
            buffer[filled : filled + len(rest)] = rest
            filled += len(rest)
        end = filled + -filled % BLOCK
        buffer[filled:end] = bytes(end - filled)
        write_all(descriptor, buffer[:end], position)
        return bytes(buffer[filled - filled % BLOCK : filled])


def _covering(position: int, length: int) -> int:
    """The size of the blocks that hold these bytes of a file."""
    stop = position % BLOCK + length
    return stop + -stop % BLOCK


def _read_into(room: memoryview, descriptor: int, position: int, length: int) -> memoryview:
    start = position % BLOCK
    found = os.preadv(descriptor, [room], position - start)
    return room[start : min(found, start + length)]


def write_all(descriptor: int, data: memoryview, position: int) -> None:
    written = 0
    while written < len(data):
        written += os.pwrite(descriptor, data[written:], position + written)
