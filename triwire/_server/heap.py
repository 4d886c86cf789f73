"""Sets up the C library's allocator for the server's buffers."""

from contextlib import suppress
from typing import Final

from broker.settings import MB

M_ARENA_MAX: Final = -8  # from glibc's malloc.h
REUSED_BYTES: Final = 8 * MB


def reuse_large_buffers() -> None:
    """Have freed buffers of up to `REUSED_BYTES` used again, not given back to the system.

    glibc keeps twice the largest block that has been freed. Until that is several batches' worth,
    each batch that is decompressed takes new pages, which is a third of the CPU of that load.
    """
    bytes(REUSED_BYTES)


def share_one_heap() -> None:
    """Have all threads allocate from one heap. This must come before the store starts its own.

    glibc gives each thread a heap, which keeps the extents that were freed in it: a replay of
    100 partitions from an object store took 212 MB so, and 173 MB with one heap.
    """
    import ctypes

    with suppress(AttributeError):  # another C library
        ctypes.CDLL(None).mallopt(M_ARENA_MAX, 1)
