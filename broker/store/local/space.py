"""How much disk the store has left, and the file that holds some back for when there is none."""

from __future__ import annotations

from contextlib import closing, suppress
from typing import Final

from broker.store.interface import Usage
from broker.store.local.directory import INDEX_FILE, RESERVE_FILE, ROOT
from broker.store.local.host import Host, Mode
from broker.store.local.segments import Segments
from broker.store.settings import StoreSettings

# The reserve is given up when less than this fraction of a segment is free.
LAST_FRACTION: Final = 4


def make_room_to_start(host: Host, segment_size: int) -> None:
    """SQLite cannot open a file without making others."""
    if host.free() < segment_size // LAST_FRACTION:
        host.remove(RESERVE_FILE)


class Space:
    """`min_free_disk` stops the broker filling the disk; the reserve is for when others fill it."""

    def __init__(self, segments: Segments, settings: StoreSettings, segment_size: int) -> None:
        self._segments = segments
        self._host = segments.host
        self._settings = settings
        self._segment_size = segment_size
        self._reserved = 0
        # Bytes outside segments, and the free bytes plus those in segments: as last measured.
        self._measured = (0, 0)
        self.stalled = False  # checkpoints are failing, so memory grows with every commit
        self.measure()

    def usage(self) -> Usage:
        others, room = self._measured
        in_segments = self._segments.total
        used, free = in_segments + others, max(0, room - in_segments)
        low = self.stalled or free < self._settings.min_free_disk
        if self._settings.max_disk:
            allowed = max(0, self._settings.max_disk - used)
            # Acknowledgements may fill one more segment, and cleaning another.
            low = low or allowed < 2 * self._segment_size
            free = min(free, allowed)
        return Usage(used, free, low, self.stalled or self._segments.kept)

    def measure(self) -> None:
        sizes = self._host.listing(ROOT)
        self._reserved = sizes.get(RESERVE_FILE, 0)
        index = sum(size for name, size in sizes.items() if name.startswith(INDEX_FILE))
        self._measured = index + self._reserved, self._segments.total + self._host.free()

    def keep_reserve(self) -> None:
        """A directory smaller than a segment has no reserve: it has little to clean."""
        used, free, *_ = self.usage()
        size = self._segment_size
        if self._reserved:
            if self._measured[1] - self._segments.total < size // LAST_FRACTION:
                self.release_reserve()
        elif used >= size and free >= self._settings.min_free_disk + 4 * size:
            with suppress(OSError), closing(self._host.open(RESERVE_FILE, Mode.WRITE)) as file:
                file.allocate(size)
            self.measure()

    def release_reserve(self) -> None:
        with suppress(OSError):
            self._host.remove(RESERVE_FILE)
            self.measure()
