"""One socket, as every adapter wants it: whole reads in, joined writes out, and back-pressure."""

from __future__ import annotations

import asyncio
import logging
from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Final, Protocol, cast

from broker.clock import TURN_MS
from broker.cluster import Elsewhere
from broker.delivery.consumer import Gate
from broker.errors import BrokerError, LoginFailed, Unavailable
from protocols.busy import BusyAnswer, BusyConversation
from protocols.listener import Listener, Slot, endpoint
from protocols.relay import PASSAGE, RELAYS, Passage, passage_of

if TYPE_CHECKING:
    from broker.access.hashing import Attempt
    from broker.access.user import User
    from broker.client import Client
    from broker.clock import Timer
    from broker.node import Node

log = logging.getLogger("triwire.link")

# Output is written early once this much has gathered, and deliveries stop while as much is unsent.
WRITE_BYTES: Final = 256 * 1024
# A client that lets this much of its own replies pile up is no longer read.
UNREAD_REPLY_BYTES: Final = 4 * 1024 * 1024
# After a read this large the loop reads the same socket again, up to 32 times, before any other.
LARGE_READ_BYTES: Final = 128 * 1024
# The clock is looked at whenever so much more has been read, or so many more sockets written.
STRIDE_LINKS: Final = 64
STRIDE_BYTES: Final = 4 * 1024
TURN: Final = "other clients' turn"
# How long a closing socket may take to accept its last bytes, or a lost one's to be handled.
LINGER_MS: Final = 10_000
# So much is read behind a login that waits for its turn, to notice if the client leaves.
BEHIND_LOGIN_BYTES: Final = 4 * 1024


class Conversation(Protocol):
    """An adapter's side of one connection."""

    def receive(self, data: bytes) -> int:
        """Handle the whole frames at the front of `data`, and say how many bytes they took.

        The rest comes again with the next read. Setting `link.needed` to the size of the
        unfinished frame saves being called before it is whole. Stop early if `link.spent`.
        """

    def dismiss(self, error: BrokerError) -> None:
        """The broker is ending the connection: send the protocol's last words, if it has any."""

    def closed(self) -> None:
        """The connection has ended. Called once, while `link.client` is still connected."""


class Outbox:
    """The links that have output, to be written once the current read or turn is over."""

    def __init__(self) -> None:
        self.links: deque[Link] = deque()
        self.reading = False

    def flush(self) -> None:
        """One message may be for ten thousand sockets, which take several turns to write."""
        count = began = 0
        while self.links:
            link = self.links.popleft()
            link.flush()
            count += 1
            if count % STRIDE_LINKS == 0:
                clock = link.node.clock
                began = began or clock.now()
                if clock.now() - began >= TURN_MS:
                    clock.soon(self.flush)
                    return


_outbox: Final = Outbox()


class Link(asyncio.Protocol):
    def __init__(
        self,
        node: Node,
        listener: Listener,
        converse: Callable[[Link], Conversation],
        busy_answer: BusyAnswer | None = None,
    ) -> None:
        self.node = node
        self.listener = listener
        self.gate = Gate()  # give it to this connection's consumers
        self.client: Client | None = None
        self.attempt: Attempt | None = None  # its password login, which is cancelled if it leaves
        self.peer: tuple[str, int] = ("", 0)
        self.local: tuple[str, int] = ("", 0)
        self.needed = 0
        self.now: int = node.clock.now()  # when the latest read began
        self.closing = False
        self.unanswered = False  # its client awaits no answers, so may leave before it is served
        self.passage: Passage | None = None  # if another node has relayed this connection
        # In a cluster, what has been read before `admit`, in case the owner has to hear it too.
        self.transcript: list[bytes] | None = None if node.cluster is None else []
        self._successor: asyncio.Protocol | None = None  # has the socket, once it is relayed
        self._muted = False
        self._converse = converse
        self._busy_answer = busy_answer
        self._slot: Slot | None = None
        self._conversation: Conversation | None = None
        self._transport: asyncio.Transport | None = None
        self._timer: Timer | None = None
        self._unread: list[bytes] = []
        self._unread_size = 0
        self._out: list[bytes] = []
        self._out_size = 0
        self._piled = 0
        self._paced = 0  # of the messages that `client` has published
        self._pauses: list[str] = []
        self._reading = True
        self._stride_end = STRIDE_BYTES

    def certificate_name(self) -> str | None:
        """The common name of a verified client certificate."""
        transport = self._transport
        return None if transport is None else common_name(transport.get_extra_info("peercert"))

    def advertised(self) -> tuple[str, int]:
        listener = self.listener
        return listener.advertised_host or self.local[0], listener.advertised_port or self.local[1]

    def stranger(self) -> User:
        """Who a client is that gives no credentials. Raises `LoginFailed` if it must give some."""
        listener = self.listener
        return self.node.logins.stranger(listener.anonymous_user, listener.require_login)

    def admit(self, user: User, namespace: str | None, name: str) -> Client:
        """Enter a namespace, by default the user's own. This ends the time limit on logging in.

        A second call replaces the first client. If another node serves the namespace, this raises
        `Elsewhere`, having relayed the connection unless `transcript` was set to None.
        """
        if self.client is not None:
            self.client.close()
            self.client, self._paced = None, 0
        namespace = namespace or self.listener.namespace
        self._muted = False  # the relaying node has not answered this, be it welcome or refusal
        try:
            self.client = self.node.connect(
                self.listener.protocol, self.peer, name, user, namespace, self.dismiss
            )
        except Elsewhere as elsewhere:
            if self.transcript is not None and self.passage is None:
                self.relay(elsewhere, b"".join(self.transcript))
            raise
        self.transcript = None
        self.logged_in()
        return self.client

    def logged_in(self) -> None:
        """End the time limit on logging in, as `admit` does."""
        self.attempt = None
        self._set_timer(None)

    def await_login(self, reason: str, unread: int) -> None:
        """Pause for `attempt`. If others are ahead of it, read on, to see the client leave."""
        self.pause(reason)
        self._read(self.attempt is not None and self.attempt.queued and unread < BEHIND_LOGIN_BYTES)

    def relay(
        self, to: Elsewhere, unread: bytes, user: str = "", expires: int | None = None
    ) -> None:
        """Give the socket to the node that serves the namespace; this link does nothing more.

        That node reads `unread` first: the whole transcript, or with a `user` who is already
        proved (or "" for none), the rest from the start of a request.
        """
        transport = self._transport
        if transport is None or self.closing or self.passage is not None:
            self.close()
            return
        self.flush()
        passage = passage_of(self.listener, transport)
        passage.replayed, passage.user, passage.expires = self.transcript is not None, user, expires
        self._read(True)
        self._successor = RELAYS.open(self.node, to, passage, transport, unread)
        self._transport = None
        self._set_timer(None)
        self.close()

    def silence_ms(self) -> int:
        """For how long the client has sent nothing, while we were listening."""
        return 0 if self._pauses else self.node.clock.now() - self.now

    def send(self, data: bytes) -> None:
        if self._muted:
            return  # the relaying node has already answered this part of the handshake
        if not self._out:
            if not _outbox.links and not _outbox.reading:
                self.node.clock.soon(_outbox.flush)
            _outbox.links.append(self)
        self._out.append(data)
        self._out_size += len(data)
        if self._out_size > WRITE_BYTES:
            self.flush()

    def flush(self) -> None:
        out, size = self._out, self._out_size
        if not out:
            return
        self._out, self._out_size = [], 0
        transport = self._transport
        if transport is None or transport.is_closing():
            return
        if not self.gate.open:
            self._piled += size
            if self._piled > UNREAD_REPLY_BYTES:
                self.pause("unread replies")
        transport.write(out[0] if len(out) == 1 else b"".join(out))

    def pause(self, reason: str) -> None:
        """Stop reading until `resume` is given every reason that this was."""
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
                self.now = self.node.clock.now()
                self._read(True)

    def spent(self, used: int) -> bool:
        """Whether `receive`, having used so many bytes, should leave the rest for another turn."""
        if used < self._stride_end:
            return False
        self._stride_end = used + STRIDE_BYTES
        if self._transport is None or self.closing or self.node.clock.now() - self.now < TURN_MS:
            return False
        self._wait_turn()
        return True

    def dismiss(self, error: BrokerError) -> None:
        """End the connection for a reason of the broker's."""
        if not self.closing and self._conversation is not None:
            self._conversation.dismiss(error)
        self.close()

    def close(self) -> None:
        """End the conversation now, and the socket once what was sent has been written."""
        if self.closing:
            return
        self.flush()
        self.closing = True
        self.gate.open = False
        self._unread.clear()
        if self.attempt is not None:
            self.attempt.cancel()
        if self._transport is not None:
            self._transport.close()
            self._set_timer(self.node.clock.after(LINGER_MS, self._transport.abort))
        try:
            if self._conversation is not None:
                self._conversation.closed()
        finally:
            self._conversation = None
            if self.client is not None:
                self.client.close()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._transport.set_write_buffer_limits(WRITE_BYTES)
        slot = self._slot = self.listener.admit(self.node, transport)
        self.peer = slot.peer
        self.local = endpoint(transport.get_extra_info("sockname"))
        self.passage = transport.get_extra_info(PASSAGE)
        if slot.served:
            self._muted = self.passage is not None and self.passage.replayed
            self._conversation = self._converse(self)
        elif slot.busy is not None and self._busy_answer is not None:
            self._conversation = BusyConversation(self, self._busy_answer, slot.busy)
        else:
            self.close()
            return
        self._set_timer(self.node.clock.after(slot.timeout_ms, self._late))

    def connection_lost(self, exc: Exception | None) -> None:
        self._transport = None
        if self._slot is not None:
            self._slot.release()
        # TLS and WebSockets end without waiting to be read again, so some bytes may be unhandled.
        if self.unanswered and self._pauses and not self.closing:
            self._set_timer(self.node.clock.after(LINGER_MS, self.close))
        else:
            self._end()
        if self._successor is not None:
            self._successor.connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        if self._successor is not None:
            self._successor.data_received(data)
            return
        self._begin_turn()
        if self.transcript is not None:
            self._transcribe(self.transcript, data)
        if self._unread:
            self._unread.append(data)
            self._unread_size += len(data)
            if self._unread_size >= self.needed:
                self._retry()
        else:
            self._parse(data)
        if len(data) >= LARGE_READ_BYTES and self.node.clock.now() > self.now:
            self._wait_turn()

    def pause_writing(self) -> None:
        self.gate.open = False
        if self._successor is not None:
            self._successor.pause_writing()

    def resume_writing(self) -> None:
        if self._successor is not None:
            self._successor.resume_writing()
        self._piled = 0
        self.resume("unread replies")
        if not self.closing:
            self.gate.open = True
            self.gate.wake()

    def _transcribe(self, transcript: list[bytes], data: bytes) -> None:
        """A handshake longer than any login cannot be relayed, and is refused if it must be.

        The latest read is not held against it, as publishes may follow a login without waiting.
        """
        limit = 4 * self.node.settings.max_login_bytes
        if len(transcript) > 1024 or sum(map(len, transcript)) > limit:
            self.transcript = None
        else:
            transcript.append(data)

    def _read(self, wanted: bool) -> None:
        if wanted != self._reading and self._transport is not None and not self.closing:
            self._reading = wanted
            if wanted:
                self._transport.resume_reading()
            else:
                self._transport.pause_reading()

    def _begin_turn(self) -> None:
        self.now = self.node.clock.now()
        if self.now >= self.node.serving_until:
            self.node.review()

    def _wait_turn(self) -> None:
        if TURN not in self._pauses:
            self.pause(TURN)
            self.node.clock.soon(self._take_turn)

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
        conversation = self._conversation
        if conversation is None:
            return
        self.needed, self._stride_end = 0, STRIDE_BYTES
        _outbox.reading = True
        try:
            used = conversation.receive(data)
            if used < len(data) and not self.closing:
                self._unread.append(data[used:])
                self._unread_size = len(data) - used
            if self.client is not None and self.client.published != self._paced:
                self._pace(self.client)
        except Exception:
            log.exception("%s client %s:%d: internal error", self.listener.protocol, *self.peer)
            self.dismiss(
                Unavailable("an internal error ended this connection; see the broker's log")
            )
        finally:
            _outbox.reading = False
            _outbox.flush()
            self.flush()  # ahead of any that are left for another turn

    def _pace(self, client: Client) -> None:
        """Stop reading a publisher that outruns the disk or its namespace's quota.

        A request that takes several turns publishes between reads, and is counted at the next.
        """
        space, published = client.space, client.published - self._paced
        self._paced = client.published
        if space.journal.congested:
            self.pause("commit")
            space.journal.when_durable(lambda: self.resume("commit"))
        wait_ms = space.quotas.charge(published)
        if wait_ms:
            self.pause("rate")
            self.node.clock.after(wait_ms, lambda: self.resume("rate"))

    def _late(self) -> None:
        """A client is not blamed for its wait for the hash, and has the whole time after it."""
        limit, attempt = self.node.settings.login_timeout_ms, self.attempt
        if attempt is not None and (attempt.pending or attempt.waited):
            self.attempt = attempt if attempt.pending else None
            self._set_timer(self.node.clock.after(limit, self._late))
        else:
            self.dismiss(LoginFailed(f"no login within {limit} ms (login_timeout_ms)"))

    def _set_timer(self, timer: Timer | None) -> None:
        if self._timer is not None:
            self._timer.cancel()
        self._timer = timer


def common_name(certificate: dict[str, Any] | None) -> str | None:
    for names in (certificate or {}).get("subject", ()):
        for attribute, value in names:
            if attribute == "commonName":
                return str(value)
    return None
