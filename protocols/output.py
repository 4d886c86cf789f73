"""Output that sockets have yet to be given: small frames in the outbox, large bodies in backlogs.

A large body is not copied for each socket. Every backlog holds the same one, and gives its socket
a slice at a time, as that drains.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Final
from weakref import WeakKeyDictionary

from broker.memory import MemoryBudget
from broker.node import Node
from broker.time import TURN_MS, Clock

if TYPE_CHECKING:
    from protocols.connection import Connection

Piece = bytes | memoryview
Framer = Callable[[memoryview], Iterator[Piece]]  # gives a body with a protocol's frames around it

# A socket is written once this much has gathered for it, and is given no more than this at once.
WRITE_BYTES: Final = 256 * 1024
# With many sockets, that shrinks so that they take this much between them, down to the least.
ALL_WRITES_BYTES: Final = 8 * 1024 * 1024
LEAST_WRITE_BYTES: Final = 4 * 1024
LEAST_SLICE_BYTES: Final = 64 * 1024
# The clock is looked at whenever so many more sockets have been written.
STRIDE_CONNECTIONS: Final = 64


def write_size(sockets: int, least: int) -> int:
    return max(least, min(WRITE_BYTES, ALL_WRITES_BYTES // (sockets + 1)))


class Outbox:
    """The links that have output, to be written once the current read or turn is over."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self.connections: deque[Connection] = deque()
        self.reading = False
        self._streams: deque[Connection] = deque()

    def flush(self) -> None:
        """One message may be for ten thousand sockets, which take several turns to write."""
        clock, count, began = self._clock, 0, 0
        while self.connections:
            connection = self.connections.popleft()
            connection.flush()
            count += 1
            if count % STRIDE_CONNECTIONS == 0:
                began = began or clock.now()
                if clock.now() - began >= TURN_MS:
                    clock.soon(self.flush)
                    return

    def stream(self, connection: Connection) -> None:
        """Give a link a turn at writing from its backlog, after the others that have one."""
        if not self._streams:
            self._clock.soon(self._write_slices)
        self._streams.append(connection)

    def _write_slices(self) -> None:
        streams, clock = self._streams, self._clock
        until = clock.now() + TURN_MS
        try:
            while streams and clock.now() < until:
                connection = streams[0]
                try:
                    if connection.write_slice():
                        streams.append(connection)
                finally:
                    streams.popleft()
        finally:
            if streams:
                clock.soon(self._write_slices)


_outboxes: Final[WeakKeyDictionary[Node, Outbox]] = WeakKeyDictionary()


def outbox_of(node: Node) -> Outbox:
    outbox = _outboxes.get(node)
    if outbox is None:
        outbox = _outboxes[node] = Outbox(node.clock)
    return outbox


class Backlog:
    """What one socket is still to be given, in order."""

    def __init__(self, memory: MemoryBudget) -> None:
        self.size = 0
        self._memory = memory
        self._bodies: deque[tuple[bytes, Iterator[Piece]]] = deque()
        self._rest: Piece = b""  # of the piece that the last slice ended in

    @property
    def empty(self) -> bool:
        return not self._bodies

    def add(self, data: bytes, start: int, framer: Framer | None) -> None:
        """Add `data[start:]`. If another socket waits for the same bytes, its object is used."""
        data = self._memory.shared_data(data)
        self._memory.output.add(data)
        view = memoryview(data)[start:]
        self._bodies.append((data, iter([view]) if framer is None else framer(view)))
        self.size += len(data)

    def take(self) -> list[Piece]:
        """The next slice."""
        room = write_size(self._memory.output.count // 4, LEAST_SLICE_BYTES)
        pieces: list[Piece] = []
        while self._bodies:
            piece = self._rest or next(self._bodies[0][1], None)
            self._rest = b""
            if piece is None:
                self._drop_first()
            elif len(piece) > room:
                self._rest = piece[room:]
                pieces.append(piece[:room])
                break
            else:
                pieces.append(piece)
                room -= len(piece)
        return pieces

    def clear(self) -> None:
        self._rest = b""
        while self._bodies:
            self._drop_first()

    def _drop_first(self) -> None:
        data = self._bodies.popleft()[0]
        self.size -= len(data)
        self._memory.output.remove(data)
        self._memory.output_shrank()
