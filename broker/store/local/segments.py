"""The segment files of a data directory: their names, headers and sizes."""

import re
import struct
import threading
from contextlib import closing
from typing import Final

from broker.store.local.damage import DamageError
from broker.store.local.directory import FORMAT, SEGMENTS
from broker.store.local.frames import sealed, unsealed
from broker.store.local.host import File, Host, Mode

# Set in the number of a cold segment, which holds copies that the cleaner made.
COLD: Final = 1 << 31

MAGIC: Final = b"TRIW"
# Magic, format, the store's mark, the segment's number, where the one before it ends.
FIELDS: Final = struct.Struct("<4sI8sII")
SEGMENT_HEADER: Final = FIELDS.size + 4


def name_of(segment: int) -> str:
    return f"{SEGMENTS}/{segment & ~COLD:010d}.{'cold' if segment & COLD else 'log'}"


def sizes_in(host: Host) -> dict[int, int]:
    sizes = {}
    for name, size in host.listing(SEGMENTS).items():
        if parts := re.fullmatch(r"(\d{10})\.(log|cold)", name):
            sizes[int(parts[1]) | (COLD if parts[2] == "cold" else 0)] = size
    return sizes


def mark_in(host: Host, segment: int) -> bytes | None:
    """The mark of the store that wrote a segment, if its header can be read."""
    fields = _header(host, segment)
    return fields[0] if fields else None


def _header(host: Host, segment: int) -> tuple[bytes, int] | None:
    with closing(host.open(name_of(segment), Mode.READ)) as file:
        fields = unsealed(file.read(0, SEGMENT_HEADER))
    if fields is None or len(fields) != FIELDS.size:
        return None
    magic, version, mark, number, previous_end = FIELDS.unpack(fields)
    return (mark, previous_end) if (magic, version, number) == (MAGIC, FORMAT, segment) else None


class Segments:
    """Shared by all of the store's threads."""

    def __init__(self, host: Host, mark: bytes) -> None:
        self.host = host
        self.mark = mark
        self._lock = threading.Lock()
        self._sizes = sizes_in(host)
        self.kept = False  # dead segments could not be removed at the last attempt
        self.total = sum(self._sizes.values())

    def sizes(self) -> dict[int, int]:
        with self._lock:
            return dict(self._sizes)

    def resize(self, segment: int, size: int) -> None:
        with self._lock:
            self.total += size - self._sizes.get(segment, 0)
            self._sizes[segment] = size

    def path(self, segment: int) -> str:
        return self.host.path(name_of(segment))

    def damage(self, segment: int, what: str, *, hides_commits: bool = False) -> DamageError:
        return DamageError(self.path(segment), what, hides_commits=hides_commits)

    def open(self, segment: int, mode: Mode) -> File:
        return self.host.open(name_of(segment), mode)

    def previous_end(self, segment: int) -> int | None:
        """Where the segment before this one ends, or None if the header is not this store's."""
        fields = _header(self.host, segment)
        return fields[1] if fields and fields[0] == self.mark else None

    def create(self, segment: int, previous_end: int) -> None:
        """Durably make a segment with no frames, over what a failed attempt may have left."""
        self.resize(segment, SEGMENT_HEADER)
        with closing(self.open(segment, Mode.WRITE)) as file:
            file.truncate(0)
            file.write(0, sealed(FIELDS.pack(MAGIC, FORMAT, self.mark, segment, previous_end)))
            file.sync()
        self.host.sync_directory(SEGMENTS)

    def remove(self, segment: int) -> None:
        self.host.remove(name_of(segment))
        with self._lock:
            self.total -= self._sizes.pop(segment, 0)
