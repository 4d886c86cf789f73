"""Sets up the C library's allocator for the server's buffers."""

from contextlib import suppress
from typing import Final

from broker.settings import MB

# From glibc's malloc.h.
M_TRIM_THRESHOLD: Final = -1
M_MMAP_THRESHOLD: Final = -3
M_ARENA_MAX: Final = -8
REUSED_BYTES: Final = 8 * MB
EXTENT_BYTES: Final = 10 * MB  # more than nearly any GET of the object store brings


def reuse_large_buffers() -> None:
    """Have freed buffers of up to `REUSED_BYTES` used again, not given back to the system.

    glibc keeps twice the largest block that has been freed. Until that is several batches' worth,
    each batch that is decompressed takes new pages, which is a third of the CPU of that load.
    """
    bytes(REUSED_BYTES)


def share_one_heap() -> None:
    """Have all threads allocate from one heap. This must come before the store starts its own.

    glibc gives each thread a heap, which keeps the extents that were freed in it: a replay of
    100 partitions from an object store took 212 MB so, and 173 MB with one heap. Downloads use it,
    or each would fault in new pages. Larger blocks do not: with those of up to 32 MB in it, the
    holes that they left came to 200 MB.
    """
    import ctypes

    with suppress(AttributeError):  # another C library
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_ARENA_MAX, 1)
        mallopt(M_MMAP_THRESHOLD, EXTENT_BYTES)
        mallopt(M_TRIM_THRESHOLD, 2 * EXTENT_BYTES)
