"""A client's connection: admitting it, its login, and relaying it to another node."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from typing import Final, cast

from broker.access import Attempt, Identity, LoginOrigin, User
from broker.errors import LoginFailed, TokenExpired
from broker.node import Client, Node, NotOwner
from protocols.busy import BusyAnswer, BusyHandler
from protocols.handler import Handler
from protocols.input import Receiver
from protocols.listener import Listener, Slot, certificate_name
from protocols.relay import PROXY_HEADER, RELAYS, ProxyHeader, proxy_header_of

# Deliveries stop while the transport holds this much. The system's own buffer is far larger.
HIGH_WATER_BYTES: Final = 32 * 1024
# So much is read behind a login that waits for its turn, to notice if the client leaves.
BEHIND_LOGIN_BYTES: Final = 4 * 1024


class Connection(Receiver):
    def __init__(
        self,
        node: Node,
        listener: Listener,
        make_handler: Callable[[Connection], Handler],
        busy_answer: BusyAnswer | None = None,
    ) -> None:
        super().__init__(node, listener)
        self.attempt: Attempt | None = None  # its login, which is cancelled if it leaves
        self.expires_at: int | None = None  # of its token; set it before `admit`
        self.local: tuple[str, int] = ("", 0)
        self.proxy_header: ProxyHeader | None = None  # if another node has relayed this connection
        # In a cluster, what has been read before `admit`, in case the owner has to hear it too.
        self.transcript: list[bytes] | None = None if node.cluster is None else []
        self._successor: asyncio.Protocol | None = None  # has the socket, once it is relayed
        self._make_handler = make_handler
        self._busy_answer = busy_answer
        self._slot: Slot | None = None

    @property
    def origin(self) -> LoginOrigin:
        return LoginOrigin(self.listener.protocol, self.peer[0])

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

    def close(self) -> None:
        if self.attempt is not None and not self.closing:
            self.attempt.cancel()
        super().close()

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

    def connection_lost(self, exc: Exception | None) -> None:
        if self._slot is not None:
            self._slot.release()
        super().connection_lost(exc)
        if self._successor is not None:
            self._successor.connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        if self._successor is not None:
            self._successor.data_received(data)
            return
        if self.transcript is not None:
            self._transcribe(self.transcript, data)
        super().data_received(data)

    def pause_writing(self) -> None:
        super().pause_writing()
        if self._successor is not None:
            self._successor.pause_writing()

    def resume_writing(self) -> None:
        if self._successor is not None:
            self._successor.resume_writing()
        super().resume_writing()

    def _transcribe(self, transcript: list[bytes], data: bytes) -> None:
        """A handshake longer than any login cannot be relayed, and is refused if it must be.

        The latest read is not held against it, as publishes may follow a login without waiting.
        """
        limit = 4 * self.node.settings.max_login_bytes
        if len(transcript) > 1024 or sum(map(len, transcript)) > limit:
            self.transcript = None
        else:
            transcript.append(data)

    def _login_timed_out(self) -> None:
        """Time spent waiting for the password check does not count: the limit starts again."""
        limit, attempt = self.node.settings.login_timeout_ms, self.attempt
        if attempt is not None and (attempt.pending or attempt.waited):
            self.attempt = attempt if attempt.pending else None
            self.time_login(True)
        else:
            self.dismiss(LoginFailed(f"no login within {limit} ms (login_timeout_ms)"))
