"""Buffers for direct reads whose data is used where it lands, and for as long as it is needed."""

import mmap
import weakref
from typing import Any, Final

MOST_BUFFERS: Final = 10
# Spare buffers outlast the pause between two rounds of uploads, as new pages cost 0.5 s a GB.
IDLE_TRIMS: Final = 10


class BufferPool:
    """One thread takes room, and any may let go of it.

    A buffer is used again only once no view of it is left, since a request that has timed out may
    still be sending from one.
    """

    def __init__(self, buffer_bytes: int) -> None:
        self._buffer_bytes = buffer_bytes
        self._spare: list[mmap.mmap] = []
        self._used: set[mmap.mmap] = set()
        self._filling: weakref.ref[Any] | None = None  # the lease that has room left
        self._filled = 0
        self._idle = 0

    def take(self, size: int) -> memoryview | None:
        """Aligned room for a whole number of blocks, or None if there is none."""
        lease = None if self._filling is None else self._filling()
        if lease is None or self._filled + size > self._buffer_bytes:
            if size > self._buffer_bytes or len(self._used) >= MOST_BUFFERS:
                return None
            lease = self._lease()
        self._filled += size
        return memoryview(lease).cast("B")[self._filled - size : self._filled]

    def trim(self) -> None:
        """Give back the spare buffers, once `IDLE_TRIMS` calls have seen none put to use."""
        self._idle += 1
        if self._idle >= IDLE_TRIMS:
            self._spare.clear()

    def _lease(self) -> Any:
        """An object that every view of a buffer refers to, and whose end frees that buffer."""
        import ctypes  # only a broker with an object store pays for loading it

        try:
            buffer = self._spare.pop()
        except IndexError:
            buffer = mmap.mmap(-1, self._buffer_bytes, mmap.MAP_PRIVATE)
        lease = (ctypes.c_char * self._buffer_bytes).from_buffer(buffer)
        self._used.add(buffer)
        self._filling, self._filled, self._idle = weakref.ref(lease), 0, 0
        weakref.finalize(lease, self._release, buffer)
        return lease

    def _release(self, buffer: mmap.mmap) -> None:
        self._used.remove(buffer)
        self._spare.append(buffer)
