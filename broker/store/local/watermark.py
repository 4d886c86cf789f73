"""Records how far the commit log has reached, so that the loss of its end can be noticed.

The log alone cannot show that: a file that lost its end looks like one that never had it. The note
is written after what it speaks of is durable, and is never synced. So it may be old or unreadable,
but never claims too much. It has nothing to do with a partition's high watermark.
"""

import struct
from contextlib import closing
from typing import Final, NamedTuple

from broker.store.local.directory import WATERMARK_FILE
from broker.store.local.frames import sealed, unsealed
from broker.store.local.host import Mode
from broker.store.local.segments import Segments

# The store's mark, a segment and a position.
FIELDS: Final = struct.Struct("<8sII")


class LogPosition(NamedTuple):
    segment: int
    position: int


NOWHERE: Final = LogPosition(0, 0)


def write(segments: Segments, place: LogPosition) -> None:
    with closing(segments.host.open(WATERMARK_FILE, Mode.WRITE)) as file:
        file.write(0, sealed(FIELDS.pack(segments.mark, *place)))


def read(segments: Segments) -> LogPosition:
    try:
        with closing(segments.host.open(WATERMARK_FILE, Mode.READ)) as file:
            fields = unsealed(file.read(0, FIELDS.size + 4))
    except FileNotFoundError:
        return NOWHERE
    if fields is None or len(fields) != FIELDS.size:
        return NOWHERE
    mark, segment, position = FIELDS.unpack(fields)
    return LogPosition(segment, position) if mark == segments.mark else NOWHERE
