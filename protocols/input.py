"""Reading a client's socket: in turns with other clients, and with back-pressure."""

from __future__ import annotations

import logging
from typing import Final

from broker.access import PUBLISH_QUOTA, REQUEST_TIME
from broker.errors import BrokerError, Unavailable
from broker.node import Client, Node
from broker.publishing import NO_MEMORY, OVER_QUOTA
from broker.time import TimerHandle, TurnBudget
from protocols.coalescing import PATIENT_MS, PIPELINED_FRAMES
from protocols.handler import Handler
from protocols.listener import Listener
from protocols.output import Writer
from protocols.pacing import LARGE_INPUT_BYTES, Pacing

log = logging.getLogger("triwire.link")

# After a read this large the loop reads the same socket again, up to 32 times, before any other.
LARGE_READ_BYTES: Final = 128 * 1024
# The clock is read after this much more input. Each copy of a message counts as `COPY_BYTES`.
STRIDE_BYTES: Final = 4 * 1024
COPY_BYTES: Final = 4
# While others wait for memory, a client that holds some and has been stuck this long is dropped.
STALL_MS: Final = 10_000
TURN: Final = "other clients' turn"
# How long a closing socket may take to accept its last bytes, or a lost one's to be handled.
LINGER_MS: Final = 10_000


class Receiver(Writer):
    """The reading half of a `Connection`. It gives the bytes to a handler, and ends with that."""

    def __init__(self, node: Node, listener: Listener) -> None:
        super().__init__(node)
        self.node = node
        self.listener = listener
        self.client: Client | None = None
        self.peer: tuple[str, int] = ("", 0)
        self.needed = 0
        self.now: int = node.clock.now()  # when the latest read began
        self.unanswered = False  # its client awaits no answers, so may leave before it is served
        self._handler: Handler | None = None
        self._timer: TimerHandle | None = None
        self._unread: list[bytes] = []
        self._unread_size = 0
        self._pacing: Pacing | None = None  # most connections never need one
        self._awaits_frame = False  # the room that it has reserved is for `needed` bytes
        self._paced = 0  # of the messages that `client` has published
        self._pauses: list[str] = []
        self._reading = True
        self._frames = 0  # in the latest read
        self._patient_until = 0  # it is taken not to wait for each answer
        self._budget = TurnBudget(STRIDE_BYTES, node.clock)

    @property
    def handler(self) -> Handler | None:
        return self._handler

    def silence_ms(self) -> int:
        """For how long the client has sent nothing, while we were listening."""
        return 0 if self._pauses else self.clock.now() - self.now

    def may_publish(self) -> bool:
        """Ask before a message is begun. Reading pauses while memory or its quota is short."""
        verdict = self.publish_verdict()
        if not verdict & (NO_MEMORY | OVER_QUOTA) or self._transport is None:
            return True
        if verdict & NO_MEMORY:
            self._pace().wait_for_memory()
        else:
            self.wait_for_quota(PUBLISH_QUOTA)
        return False

    def wait_for_quota(self, quota: str) -> None:
        self._pace().wait_for_quota(quota)

    def publish_verdict(self) -> int:
        """What `Ingress.check` says of this client's next message, and its user's quota."""
        client, pacing = self.client, self._pacing
        if client is None:
            return 0
        reserved = pacing is not None and pacing.incoming is not None
        if (
            client.allowance is not None
            and not reserved
            and client.allowance.charge(PUBLISH_QUOTA, 0)
        ):
            return OVER_QUOTA
        return client.ingress.check(reserved)

    def expect(self, size: int) -> None:
        """A message of this size is coming in several frames. Call `received` when it is over."""
        if size >= LARGE_INPUT_BYTES:
            self._pace().expect(size)

    def received(self) -> None:
        if self._pacing is not None and not self._awaits_frame:
            self._pacing.received(self.client)

    def watch_for_stall(self) -> None:
        """Let the memory budget drop this client if it stalls while it holds memory."""
        if self._transport is not None:
            self._memory.evictors[self._drop_if_stalled] = None

    def pause(self, reason: str) -> None:
        """Stop reading until `resume` has been called for every reason given here."""
        if reason not in self._pauses:
            self._pauses.append(reason)
        self._read(False)

    def resume(self, reason: str) -> None:
        """Read again, once the bytes that `receive` left have been offered to it in a new turn."""
        if reason in self._pauses:
            self._pauses.remove(reason)
            if self._pauses:
                return
            if self._unread or self._transport is None:
                self._wait_turn()
            else:
                self.now = self.clock.now()
                self._read(True)

    def spent(self, used: int) -> bool:
        """Whether `receive`, having used so many bytes, should leave the rest for another turn."""
        self._frames += 1  # handlers call this once for each frame
        if not self._budget.reach(self._work(used)) or self._transport is None or self.closing:
            return False
        self._wait_turn()
        return True

    def _work(self, used: int) -> int:
        client = self.client
        return used if client is None else used + COPY_BYTES * client.journal.copies

    def dismiss(self, error: BrokerError) -> None:
        """End the connection for a reason of the broker's."""
        if not self.closing and self._handler is not None:
            self._handler.dismiss(error)
        self.close()

    def close(self) -> None:
        """End the handler now, and the socket once what was sent has been written."""
        if self.closing:
            return
        self.flush()
        self.closing = True
        self.socket_window.open = False
        self._unread.clear()
        if self._transport is not None:
            if self._backlog is None:
                self._transport.close()
            self._set_timer(self.clock.after(LINGER_MS, self._transport.abort))
        try:
            if self._handler is not None:
                self._handler.closed()
        finally:
            self._handler = None
            pacing, self._pacing = self._pacing, None
            if pacing is not None:
                pacing.close()
            if self.client is not None:
                self.client.close()

    def eof_received(self) -> bool:
        """Say whether the socket is closed by us. TLS would not wait for that."""
        transport = self._transport
        if transport is None or transport.get_extra_info("sslcontext") is not None:
            return False
        if not self.unanswered:
            self._hang_up()
        self._outbox.end(transport.close)
        return True

    def connection_lost(self, exc: Exception | None) -> None:
        self._transport = None
        self._memory.evictors.pop(self._drop_if_stalled, None)
        if self._backlog is not None:
            self._backlog.clear()
            self._backlog = None
        # TLS and WebSockets end without waiting to be read again, so some bytes may be unhandled.
        if self.unanswered and self._pauses and not self.closing:
            self._set_timer(self.clock.after(LINGER_MS, self.close))
        else:
            self._hang_up()
            self._outbox.end(self._end)

    def data_received(self, data: bytes) -> None:
        previous, self._frames = self.now, 0
        self._begin_turn()
        if self._unread:
            self._unread.append(data)
            self._unread_size += len(data)
            if self._unread_size >= self.needed:
                self._retry()
        else:
            self._parse(data)
        if len(data) >= LARGE_READ_BYTES and self.clock.now() > self.now:
            self._wait_turn()
        coalescer = self._outbox.coalescer
        if coalescer is not None:
            if self._frames >= PIPELINED_FRAMES:
                self._patient_until = self.now + PATIENT_MS
            silent = self.now - previous >= PATIENT_MS
            coalescer.read(len(data), silent or self.now < self._patient_until)

    def pause_writing(self) -> None:
        self.socket_window.open = False
        self._full_since = self.clock.now()
        self.watch_for_stall()

    def resume_writing(self) -> None:
        self._full_since = 0
        self._stream()
        self._reopen()

    def _pace(self) -> Pacing:
        if self._pacing is None:
            self._pacing = Pacing(self, self._memory)
        return self._pacing

    def _hold_output(self) -> None:
        self._pace().hold_output()

    def _drop_if_stalled(self) -> None:
        memory, transport = self._memory, self._transport
        unread_ms = self.clock.now() - self._full_since if self._full_since else 0
        if unread_ms > STALL_MS and self._backlog is not None and memory.output_crowds:
            why = "it has stopped reading"
        elif self._pacing is not None and self._pacing.overdue_ms() > STALL_MS:
            if not memory.intake_crowds:
                return
            why = "it is too slow to send a large message"
        else:
            return
        text = "%s client %s:%d dropped: %s, and others wait for memory (max_memory_bytes)"
        log.warning(text, self.listener.protocol, *self.peer, why)
        self.close()
        if transport is not None:
            transport.abort()

    def _read(self, wanted: bool) -> None:
        if wanted != self._reading and self._transport is not None and not self.closing:
            self._reading = wanted
            if wanted:
                self._transport.resume_reading()
            else:
                self._transport.pause_reading()

    def _begin_turn(self) -> None:
        self.now = self.clock.now()
        if self.now >= self.node.serving_until:
            self.node.review()

    def _wait_turn(self) -> None:
        if TURN not in self._pauses:
            self.pause(TURN)
            self.clock.soon(self._take_turn)

    def _take_turn(self) -> None:
        self._pauses.remove(TURN)
        if not self._pauses:
            self._begin_turn()
            if self._unread_size >= self.needed:
                self._retry()
            self._read(not self._pauses)
            if self._transport is None and not self._pauses:
                self._end()

    def _end(self) -> None:
        """The socket has gone."""
        self._set_timer(None)
        if self._pauses:
            self._retry()
        self.close()

    def _retry(self) -> None:
        if self._unread:
            unread, self._unread = self._unread, []
            self._parse(b"".join(unread))

    def _parse(self, data: bytes) -> None:
        handler = self._handler
        if handler is None:
            return
        self.needed = 0
        self._budget.begin(self.now, self._work(0))
        self._outbox.reading = True
        try:
            used = handler.receive(data)
            if used < len(data) and not self.closing:
                self._unread.append(data[used:])
                self._unread_size = len(data) - used
            if self.client is not None and not self.closing:
                self._after_read(self.client, used)
        except Exception:
            log.exception("%s client %s:%d: internal error", self.listener.protocol, *self.peer)
            text = "an internal error ended this connection; see the broker's log"
            self.dismiss(Unavailable(text))
        finally:
            self._outbox.reading = False
            self._outbox.flush_after_read(self)

    def _after_read(self, client: Client, used: int) -> None:
        """A request that takes several turns publishes between reads, and counts at the next."""
        if self._awaits_frame and used:
            self._awaits_frame = False
            self.received()
        if client.allowance is not None:
            client.charge(REQUEST_TIME, self.clock.now() - self.now)
        published = client.published - self._paced
        if published:
            self._paced = client.published
            if client.ingress.congested:
                self._pace().wait_for_commit(client, used)
            if wait_ms := client.ingress.charge(published):
                self._pace().wait_for_rate(wait_ms)
        if self.needed >= LARGE_INPUT_BYTES and self._pace().incoming is None:
            self._awaits_frame = True
            self.expect(self.needed)

    def _set_timer(self, timer: TimerHandle | None) -> None:
        if self._timer is not None:
            self._timer.cancel()
        self._timer = timer
