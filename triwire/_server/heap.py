"""Sets up the C library's allocator for the server's buffers."""

from contextlib import suppress
from typing import Final

from broker.settings import MB

# From glibc's malloc.h.
M_TRIM_THRESHOLD: Final = -1
M_MMAP_THRESHOLD: Final = -3
M_ARENA_MAX: Final = -8
REUSED_BYTES: Final = 8 * MB
OBJECT_BYTES: Final = 32 * MB  # more than nearly any object takes


def reuse_large_buffers() -> None:
    """Have freed buffers of up to `REUSED_BYTES` used again, not given back to the system.

    glibc keeps twice the largest block that has been freed. Until that is several batches' worth,
    each batch that is decompressed takes new pages, which is a third of the CPU of that load.
    """
    bytes(REUSED_BYTES)


def share_one_heap() -> None:
    """Have all threads allocate from one heap. This must come before the store starts its own.

    glibc gives each thread a heap, which keeps the extents that were freed in it: a replay of
    100 partitions from an object store took 212 MB so, and 173 MB with one heap. That heap keeps
    two objects' worth of what is freed, or each upload and download would fault in new pages.
    """
    import ctypes

    with suppress(AttributeError):  # another C library
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_ARENA_MAX, 1)
        mallopt(M_MMAP_THRESHOLD, OBJECT_BYTES)
        mallopt(M_TRIM_THRESHOLD, 2 * OBJECT_BYTES)
