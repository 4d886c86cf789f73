"""A client's connection: its login, and reading its socket in turns and with back-pressure."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable
from typing import Final, cast

from broker.access import PUBLISH_QUOTA, REQUEST_TIME, Attempt, Identity, LoginOrigin, User
from broker.errors import BrokerError, LoginFailed, TokenExpired, Unavailable
from broker.node import Client, Node, NotOwner
from broker.publishing import NO_MEMORY, OVER_QUOTA
from broker.time import TimerHandle, TurnBudget
from protocols.busy import BusyAnswer, BusyHandler
from protocols.coalescing import PATIENT_MS, PIPELINED_FRAMES
from protocols.handler import Handler
from protocols.listener import Listener, Slot, certificate_name
from protocols.output import Writer
from protocols.pacing import LARGE_INPUT_BYTES, Pacing
from protocols.relay import PROXY_HEADER, RELAYS, ProxyHeader, proxy_header_of

log = logging.getLogger("triwire.link")

# Deliveries stop while the transport holds this much. The system's own buffer is far larger.
HIGH_WATER_BYTES: Final = 32 * 1024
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
# So much is read behind a login that waits for its turn, to notice if the client leaves.
BEHIND_LOGIN_BYTES: Final = 4 * 1024


class Connection(Writer):
    def __init__(
        self,
        node: Node,
        listener: Listener,
        make_handler: Callable[[Connection], Handler],
        busy_answer: BusyAnswer | None = None,
    ) -> None:
        super().__init__(node)
        self.node = node
        self.listener = listener
        self.client: Client | None = None
        self.attempt: Attempt | None = None  # its login, which is cancelled if it leaves
        self.expires_at: int | None = None  # of its token; set it before `admit`
        self.peer: tuple[str, int] = ("", 0)
        self.local: tuple[str, int] = ("", 0)
        self.needed = 0
        self.now: int = node.clock.now()  # when the latest read began
        self.unanswered = False  # its client awaits no answers, so may leave before it is served
        self.proxy_header: ProxyHeader | None = None  # if another node has relayed this connection
        # In a cluster, what has been read before `admit`, in case the owner has to hear it too.
        self.transcript: list[bytes] | None = None if node.cluster is None else []
        self._successor: asyncio.Protocol | None = None  # has the socket, once it is relayed
        self._make_handler = make_handler
        self._busy_answer = busy_answer
        self._slot: Slot | None = None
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
    def origin(self) -> LoginOrigin:
        return LoginOrigin(self.listener.protocol, self.peer[0])

    @property
    def handler(self) -> Handler | None:
        return self._handler

    @property
    def secure(self) -> bool:
        transport = self._transport
        return transport is not None and transport.get_extra_info("sslcontext") is not None

    def certificate_name(self) -> str | None:
        """The common name of a verified client certificate."""
        transport = self._transport
        return None if transport is None else certificate_name(transport)

    def certified(self, name: str) -> User:
        """The user for the common name of its certificate. Raises `LoginFailed`."""
        return self.node.logins.certificate(self.origin, name, self.listener.certificate_role)

    def advertised(self) -> tuple[str, int]:
        listener = self.listener
        return listener.advertised_host or self.local[0], listener.advertised_port or self.local[1]

    def anonymous(self) -> User:
        """The user for a client with no credentials. Raises `LoginFailed` if it needs some."""
        listener = self.listener
        return self.node.logins.anonymous(listener.anonymous_user, listener.require_login)

    def admit(self, user: User, namespace: str | None, name: str) -> Client:
        """Enter a namespace, by default the user's own. This ends the time limit on logging in.

        A second call replaces the first client. If another node serves the namespace, this raises
        `NotOwner`, having relayed the connection unless `transcript` was set to None.
        """
        if self.client is not None:
            self.client.close()
            self.client, self._paced = None, 0
        namespace = namespace or self.listener.namespace
        self._muted = False  # the relaying node has not answered this, whether it succeeds or not
        forwarded = self.proxy_header is not None and self.proxy_header.forwarded_by != 0
        try:
            self.client = self.node.connect(
                self.listener.protocol, self.peer, name, user, namespace, self.dismiss, forwarded
            )
        except NotOwner as not_owner:
            if self.transcript is not None and self.proxy_header is None:
                self.relay(not_owner, b"".join(self.transcript))
            raise
        self.client.on_throttle = self._hold_output
        self.client.connection, self.transcript = self, None
        self.logged_in()
        return self.client

    def logged_in(self) -> None:
        """End the time limit on logging in, as `admit` does. Its token's takes its place."""
        self.attempt = None
        if self.expires_at is None:
            self._set_timer(None)
        elif not self.closing:
            error = TokenExpired("the token has expired, and was not renewed")
            left_ms = max(0, self.expires_at - self.clock.now())
            self._set_timer(self.clock.after(left_ms, lambda: self.dismiss(error)))

    def renew(self, identity: Identity) -> None:
        """Go on under a new login of the same user, whose roles may have changed."""
        client = self.client
        if client is not None and identity.user is not client.user:
            if identity.user.name != client.user.name:
                raise LoginFailed("a connection cannot change its user")
            self.node.enter(identity.user, client.namespace.name, client.namespace.outpost)
            client.become(identity.user)
        self.expires_at = identity.expires_at
        self.logged_in()

    def time_login(self, running: bool) -> None:
        """Stop the time limit on logging in while the broker itself is not ready, or restart it."""
        if self._transport is not None and not self.closing:
            limit = self.node.settings.login_timeout_ms
            self._set_timer(self.clock.after(limit, self._login_timed_out) if running else None)

    def await_login(self, reason: str, unread: int) -> None:
        """Pause for `attempt`. If others are ahead of it, read on, to see the client leave."""
        self.pause(reason)
        self._read(self.attempt is not None and self.attempt.queued and unread < BEHIND_LOGIN_BYTES)

    def relay(self, to: NotOwner, unread: bytes, user: str = "") -> None:
        """Give the socket to the node that serves the namespace; this connection does nothing more.

        That node reads `unread` first: the whole transcript, or with the key of a `user` who
        is proved (or "" for none), the rest from the start of a request.
        """
        transport = self._transport
        header = self.introduction(user)
        if transport is None or header is None:
            self.close()
            return
        self.flush()
        self._read(True)
        self._successor = RELAYS.open(self.node, to, header, transport, unread)
        self._transport = None
        self._set_timer(None)
        self.close()

    def introduction(self, user: str) -> ProxyHeader | None:
        """The header for a relay of this connection, unless it has ended or is relayed itself."""
        if self._transport is None or self.closing or self.proxy_header is not None:
            return None
        header = proxy_header_of(self.listener, self._transport)
        header.replayed = self.transcript is not None
        header.user, header.expires = user, self.expires_at
        return header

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
        if self.attempt is not None:
            self.attempt.cancel()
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

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._transport.set_write_buffer_limits(HIGH_WATER_BYTES)
        slot = self._slot = self.listener.admit(self.node, transport)
        self.peer = slot.peer
        self.local = self.listener.local_of(transport)
        self.proxy_header = transport.get_extra_info(PROXY_HEADER)
        if slot.served:
            self._muted = self.proxy_header is not None and self.proxy_header.replayed
            self._handler = self._make_handler(self)
        elif slot.busy is not None and self._busy_answer is not None:
            self._handler = BusyHandler(self, self._busy_answer, slot.busy)
        else:
            self.close()
            return
        self._set_timer(self.clock.after(slot.timeout_ms, self._login_timed_out))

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
        if self._slot is not None:
            self._slot.release()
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
        if self._successor is not None:
            self._successor.connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        if self._successor is not None:
            self._successor.data_received(data)
            return
        previous, self._frames = self.now, 0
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
        if self._successor is not None:
            self._successor.pause_writing()

    def resume_writing(self) -> None:
        if self._successor is not None:
            self._successor.resume_writing()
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
            self._outbox.flush()
            self.flush()  # ahead of any that are left for another turn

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

    def _login_timed_out(self) -> None:
        """Time spent waiting for the password check does not count: the limit starts again."""
        limit, attempt = self.node.settings.login_timeout_ms, self.attempt
        if attempt is not None and (attempt.pending or attempt.waited):
            self.attempt = attempt if attempt.pending else None
            self.time_login(True)
        else:
            self.dismiss(LoginFailed(f"no login within {limit} ms (login_timeout_ms)"))

    def _set_timer(self, timer: TimerHandle | None) -> None:
        if self._timer is not None:
            self._timer.cancel()
        self._timer = timer
