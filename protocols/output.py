"""Writing to sockets: small frames are joined in the outbox, and large bodies wait in backlogs.

A large body is not copied for each socket. Every backlog holds the same one, and gives its socket
a slice at a time, as that drains.
"""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from typing import Final, cast
from weakref import WeakKeyDictionary

from broker.delivery import PrefetchWindow
from broker.memory import MemoryBudget
from broker.node import Node
from broker.time import STRIDE, TURN_MS, Clock
from protocols.coalescing import Coalescer
from protocols.latency import LateTransport

Piece = bytes | memoryview
Framer = Callable[[memoryview], Iterator[Piece]]  # gives a body with a protocol's frames around it

# A socket is written once this much has gathered for it, and is given no more than this at once.
WRITE_BYTES: Final = 256 * 1024
# With many sockets, that shrinks so that they take this much between them, down to the least.
ALL_WRITES_BYTES: Final = 8 * 1024 * 1024
LEAST_WRITE_BYTES: Final = 4 * 1024
LEAST_SLICE_BYTES: Final = 64 * 1024
# Slices are written for so long in a turn. uvloop keeps the GIL meanwhile, which commits need.
SLICES_MS: Final = 1
REST_MS: Final = 1  # before each slice, on a connection that is `slowed`
# A client that lets this much of its own replies pile up is no longer read.
UNREAD_REPLY_BYTES: Final = 4 * 1024 * 1024
# Deliveries also stop while an adapter holds this much output back, to send it after a commit.
WITHHELD_BYTES: Final = 1024 * 1024
UNREAD_REPLIES: Final = "unread replies"
# Closing a socket and ending its session take about 25 microseconds.
ENDINGS_PER_TURN: Final = 256


def write_size(sockets: int, least: int) -> int:
    return max(least, min(WRITE_BYTES, ALL_WRITES_BYTES // (sockets + 1)))


class Outbox:
    """The connections that have output, to be written once the current read or turn is over."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self.connections: deque[Writer] = deque()
        self.reading = False
        self.coalescer: Coalescer | None = None
        self._flush_due = False
        self._streams: deque[Writer] = deque()
        self._ended = 0  # in this turn
        self._endings: deque[Callable[[], None]] = deque()

    def flush(self) -> None:
        """One message may be for ten thousand sockets, which take several turns to write."""
        clock, count, began = self._clock, 0, 0
        while self.connections:
            connection = self.connections.popleft()
            connection.flush()
            count += 1
            if count % STRIDE == 0:
                began = began or clock.now()
                if clock.now() - began >= TURN_MS:
                    clock.soon(self.flush)
                    return

    def flush_after_read(self, reader: Writer) -> None:
        """Write now, unless reads have gathered: then one write a socket serves all of them."""
        if self.coalescer is None or not self.coalescer.gathered:
            self.flush()
            reader.flush()  # ahead of any that are left for another turn
        elif not self._flush_due:
            self._flush_due = True
            self._clock.soon(self._flush_gathered)

    def _flush_gathered(self) -> None:
        self._flush_due = False
        if self.coalescer is not None:
            self.coalescer.gathered = False
        self.flush()

    def end(self, ending: Callable[[], None]) -> None:
        """Close a socket or clean up after one: now, or in a later turn if a crowd is leaving."""
        if self._ended >= ENDINGS_PER_TURN:
            self._endings.append(ending)
            return
        if not self._ended:
            self._clock.soon(self._end_more)
        self._ended += 1
        ending()

    def _end_more(self) -> None:
        self._ended = 0
        while self._endings and self._ended < ENDINGS_PER_TURN:
            self.end(self._endings.popleft())

    def stream(self, connection: Writer) -> None:
        """Give a connection a turn at writing from its backlog, after the others that have one."""
        if not self._streams:
            self._clock.soon(self._write_slices)
        self._streams.append(connection)

    def _write_slices(self) -> None:
        streams, clock = self._streams, self._clock
        until = clock.now() + SLICES_MS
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
    if node not in _outboxes:
        _outboxes[node] = Outbox(node.clock)
    return _outboxes[node]


def forget_outbox(node: Node) -> None:
    """Let go of a node that has crashed, whose unwritten output would keep it alive."""
    _outboxes.pop(node, None)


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


class Writer(asyncio.Protocol):
    """The writing half of a `Connection`. It stops deliveries while its client is not reading."""

    def __init__(self, node: Node) -> None:
        self.clock: Clock = node.clock
        self.socket_window = PrefetchWindow()  # give it to this connection's consumers
        self.closing = False
        self.slowed = False  # large output rests between its slices, so that it delays no commit
        self._muted = False
        self._hung_up = False
        self._transport: asyncio.Transport | None = None
        self._out: list[bytes] = []
        self._out_size = 0
        self._outbox = outbox_of(node)
        self._write_at = WRITE_BYTES
        self._backlog: Backlog | None = None  # while large bodies are being sent
        self._streaming = False  # the outbox is going to call `write_slice`
        self._full_since = 0  # when the socket last stopped taking output, if it has yet to resume
        self._piled = 0
        self._withheld = 0
        self._memory: MemoryBudget = node.memory

    def pause(self, reason: str) -> None:
        """Stop reading the socket. `Receiver`, the reading half, implements this."""
        raise NotImplementedError

    def resume(self, reason: str) -> None:
        """Undo `pause`. `Receiver` implements this too."""
        raise NotImplementedError

    def send(self, data: bytes) -> None:
        if self._muted:
            return  # the relaying node has already answered this part of the handshake
        if not self._out:
            if not self._outbox.connections and not self._outbox.reading:
                self.clock.soon(self._outbox.flush)
            self._outbox.connections.append(self)
            self._write_at = write_size(len(self._outbox.connections), LEAST_WRITE_BYTES)
        self._out.append(data)
        self._out_size += len(data)
        if self._out_size > self._write_at:
            self.flush()

    def send_body(self, data: bytes, start: int = 0, framer: Framer | None = None) -> None:
        """Send `data[start:]`, which is large and may be for other sockets too, without a copy."""
        if self._muted or self._transport is None or self.closing:
            return
        self._backlog = self._backlog or Backlog(self._memory)
        self.flush()
        self._count_piled(len(data))
        self._add_to_backlog(data, start, framer)

    def withhold(self, size: int) -> None:
        """Count output that the adapter will send later. A negative size says that it has."""
        self._withheld += size
        if self._withheld > WITHHELD_BYTES:
            self.socket_window.open = False
        elif not self._withheld and not self._full_since:
            self._reopen()

    def delay(self, ms: int) -> None:
        """With `mute` and `abort`, this serves the faults of the test kit."""
        transport: object = self._transport
        if self._transport is not None:
            if not isinstance(transport, LateTransport):
                transport = LateTransport(self._transport, self.clock)
                self._transport = cast(asyncio.Transport, transport)
            transport.delay(ms)

    def mute(self) -> None:
        self._muted = True
        self.socket_window.open = False

    def abort(self) -> None:
        if self._transport is not None:
            self._transport.abort()

    def flush(self) -> None:
        out, size = self._out, self._out_size
        if not out:
            return
        self._out, self._out_size = [], 0
        transport = self._transport
        if transport is None or transport.is_closing():
            return
        self._count_piled(size)
        data = out[0] if len(out) == 1 else b"".join(out)
        if self._backlog is None and size <= 2 * WRITE_BYTES:
            transport.write(data)
        else:
            self._add_to_backlog(data, 0, None)

    def write_slice(self) -> bool:
        """Give the socket some of the backlog, and say whether it would take more now."""
        backlog, transport = self._backlog, self._transport
        self._streaming = False
        if backlog is None or transport is None or self._full_since or transport.is_closing():
            return False
        transport.writelines(backlog.take())
        if backlog.empty:
            self._backlog = None
            if self.closing:
                transport.close()
        if not self._full_since:
            self._reopen()
            if self.slowed:
                self._stream()
                return False
            self._streaming = not backlog.empty
        return self._streaming

    def _hang_up(self) -> None:
        """The client has left. It gets no more deliveries, although its ending may have to wait."""
        self._hung_up = True
        self.socket_window.open = False

    def _reopen(self) -> None:
        """The socket is taking output. Let deliveries go on, unless the backlog has enough."""
        if self.socket_window.open or (
            self._backlog is not None and self._backlog.size > WRITE_BYTES
        ):
            return
        self._piled = 0
        self.resume(UNREAD_REPLIES)
        if not (self.closing or self._hung_up) and self._withheld <= WITHHELD_BYTES:
            self.socket_window.open = True
            self.socket_window.wake()

    def _count_piled(self, size: int) -> None:
        if not self.socket_window.open:
            self._piled += size
            if self._piled > UNREAD_REPLY_BYTES:
                self.pause(UNREAD_REPLIES)

    def _add_to_backlog(self, data: bytes, start: int, framer: Framer | None) -> None:
        backlog = self._backlog = self._backlog or Backlog(self._memory)
        backlog.add(data, start, framer)
        if backlog.size > WRITE_BYTES:
            self.socket_window.open = False
        self._stream()

    def _stream(self) -> None:
        if self._backlog is not None and not (self._streaming or self._full_since):
            self._streaming = True
            if self.slowed:
                self.clock.after(REST_MS, partial(self._outbox.stream, self))
            else:
                self._outbox.stream(self)
