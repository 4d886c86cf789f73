"""How much disk the store has left, and the file that holds some back for when there is none."""

import errno
from contextlib import closing, suppress
from typing import Final

from broker.settings import KB
from broker.store.interface import Usage
from broker.store.local.directory import INDEX_FILE, RESERVE_FILE, ROOT
from broker.store.local.host import Host, Mode
from broker.store.local.segments import Segments
from broker.store.settings import StoreSettings

# The reserve is given up when less than this fraction of a segment is free.
LAST_FRACTION: Final = 4
# Enough for SQLite to open its file, and for a small backlog's acknowledgements.
LEAST_RESERVE: Final = 256 * KB
# Quotas, inodes and limits on a file's size run out without the free bytes showing it.
NO_ROOM: Final = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def make_room_to_start(host: Host, segment_size: int) -> None:
    """Free the reserve on a full disk, since SQLite cannot open a file without making others."""
    if host.free() < segment_size // LAST_FRACTION:
        host.remove(RESERVE_FILE)


class DiskSpace:
    """`min_free_disk` stops the broker filling the disk; the reserve is for when others fill it.

    The reserve counts as free, so that taking or releasing it lets no publisher in or out.
    """

    def __init__(self, segments: Segments, settings: StoreSettings, segment_size: int) -> None:
        self._segments = segments
        self._host = segments.host
        self._settings = settings
        self._segment_size = segment_size
        self._last = segment_size // LAST_FRACTION
        self._reserved = 0
        # As last measured: bytes outside segments, and those free, reserved or in segments.
        self._measured = (0, 0)
        self._starved: int | None = None  # why a write found no room, until some is found
        self.stalled = False  # checkpoints are failing, so memory grows with every commit
        self.measure()
        self.keep_reserve()

    def usage(self) -> Usage:
        others, room = self._measured
        in_segments = self._segments.total
        used, free = in_segments + others, max(0, room - in_segments)
        dire = bool(self._starved) or free < self._room_for_reserve()
        low = dire or self.stalled or free < self._settings.min_free_disk
        spare = free - max(self._settings.min_free_disk, self._room_for_reserve())
        if self._settings.max_disk:
            allowed = max(0, self._settings.max_disk - used)
            # Acknowledgements may fill one more segment, and cleaning another.
            low = low or allowed < 2 * self._segment_size
            free, spare = min(free, allowed), min(spare, allowed - 2 * self._segment_size)
        stuck = self.stalled or self._segments.kept or self._starved == errno.EFBIG
        return Usage(used, free, low, stuck, dire, spare=0 if low else spare)

    def measure(self) -> None:
        sizes = self._host.listing(ROOT)
        self._reserved = sizes.get(RESERVE_FILE, 0)
        index = sum(size for name, size in sizes.items() if name.startswith(INDEX_FILE))
        room = self._segments.total + self._reserved + self._host.free()
        self._measured = index + self._reserved, room

    def keep_reserve(self) -> None:
        size, free = self._reserve_size(), self._measured[1] - self._segments.total
        if self._reserved and free - self._reserved < self._last:
            self._release_reserve()
        elif (size != self._reserved or self._starved) and free >= self._room_for_reserve():
            self._reserve(size)

    def failed(self, error: Exception) -> None:
        """Free the reserve after a failed write. That space is for consumers, not publishers."""
        if isinstance(error, OSError):
            if error.errno in NO_ROOM:
                self._starved = error.errno
            self._release_reserve()

    def _reserve_size(self) -> int:
        """About what the segments take, up to one of them. Powers of two seldom change."""
        rounded = 1 << self._segments.total.bit_length() >> 1
        return min(max(rounded, LEAST_RESERVE), self._segment_size)

    def _room_for_reserve(self) -> int:
        return self._reserve_size() + 2 * self._last

    def _reserve(self, size: int) -> None:
        """Allocate the reserve. After a failed write, allocate more to prove that there is room."""
        try:
            with closing(self._host.open(RESERVE_FILE, Mode.WRITE)) as file:
                file.allocate(size + self._last if self._starved else size)
                file.truncate(size)
            self._starved = None
            self.measure()
        except OSError:
            if self._starved:
                self._release_reserve()

    def _release_reserve(self) -> None:
        with suppress(OSError):
            self._host.remove(RESERVE_FILE)
            self.measure()
