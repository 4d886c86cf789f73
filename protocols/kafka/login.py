"""Who a connection is: a stranger, the holder of a certificate, or a user proved by SASL."""

from __future__ import annotations

from enum import Enum
from typing import Final

from broker.access import LoginOrigin, User
from broker.errors import BrokerError, LoginFailed
from broker.node import NotOwner
from protocols.connection import Connection
from protocols.kafka.codes import Code
from protocols.kafka.errors import Refused
from protocols.kafka.sasl import MECHANISMS, Done, Exchange


class Stage(Enum):
    GREETING = "nothing but ApiVersions has been served"
    PROVING = "a SASL exchange is under way"
    SERVING = "the user is settled"


NO_SASL: Final = (
    "it sent a request without logging in; give it a SASL security protocol, user and password"
)


class Login:
    """GREETING goes to PROVING by a handshake or to SERVING by any other request.

    PROVING goes to SERVING on success. A SASL user may go back to PROVING, to renew (KIP-368).
    """

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._stage = Stage.GREETING
        self._exchange: Exchange | None = None
        self._proved: User | None = None
        self._expires_at: int | None = None
        self.bare_tokens = False  # after a version 0 handshake, a frame is a token with no header
        connection.transcript = None  # SCRAM cannot be replayed to another node; see `relay`
        if connection.proxy_header is not None and connection.proxy_header.user:
            users = connection.node.users
            self._proved = users.by_name.get(connection.proxy_header.user, users.nobody)
            self._stage, self._expires_at = Stage.SERVING, connection.proxy_header.expires

    def greet(self, client_id: str) -> None:
        """Let in a client that needs no SASL, so that the time limit on logging in spares it."""
        if self._stage is Stage.GREETING and self._connection.client is None:
            try:
                self._connection.admit(self._unproved_user(), None, client_id)
            except NotOwner:
                self._connection.logged_in()
            except BrokerError:
                pass  # it may yet use SASL; if not, `require` meets the same refusal

    def require(self, client_id: str) -> None:
        """Before a request that needs a user. Raises `NotOwner` or a refusal."""
        if self._stage is Stage.PROVING:
            raise LoginFailed("it sent another request in the middle of its SASL exchange")
        if self._expires_at is not None and self._connection.now >= self._expires_at:
            raise LoginFailed("its token has expired, and it did not log in again")
        if self._connection.client is None:
            self._connection.admit(self._proved or self._unproved_user(), None, client_id)
        self._stage = Stage.SERVING

    def relay(self, to: NotOwner, unread: bytes) -> None:
        """Hand the connection, with what it has proved, to the node that serves its namespace."""
        name = "" if self._proved is None else self._proved.name
        self._connection.relay(to, unread, name, self._expires_at)

    def begin(self, mechanism: str, bare_tokens: bool) -> None:
        renewing = self._stage is Stage.SERVING and self._proved is not None and not bare_tokens
        if self._stage is not Stage.GREETING and not renewing:
            raise Refused(Code.ILLEGAL_SASL_STATE, f"no handshake can start: {self._stage.value}")
        if mechanism not in MECHANISMS:
            text = f"the SASL mechanism {mechanism[:40]!r} is not one of {', '.join(MECHANISMS)}"
            raise Refused(Code.UNSUPPORTED_SASL_MECHANISM, text)
        self._exchange = MECHANISMS[mechanism](self._connection.node.logins, self._origin())
        self._stage, self.bare_tokens = Stage.PROVING, bare_tokens

    def take(self, token: bytes, done: Done) -> None:
        if self._exchange is None:
            raise Refused(Code.ILLEGAL_SASL_STATE, "SaslAuthenticate must follow a SaslHandshake")
        self._connection.attempt = self._exchange.take(token, done)

    def settle(self, user: User, expires_at: int | None, client_id: str) -> None:
        """End the exchange with what it has proved."""
        if self._proved is None:
            try:
                self._connection.admit(user, None, client_id)
            except NotOwner:
                self._connection.logged_in()  # its next request is relayed
        elif user is not self._proved:
            raise LoginFailed("a connection cannot change its user")
        self._proved, self._expires_at = user, expires_at
        self._stage, self._exchange, self.bare_tokens = Stage.SERVING, None, False

    def _unproved_user(self) -> User:
        node, name = self._connection.node, self._connection.certificate_name()
        if name is not None and name in node.users.by_name:
            return node.logins.certificate(self._origin(), name)
        try:
            return self._connection.anonymous()
        except LoginFailed:
            raise LoginFailed(NO_SASL) from None

    def _origin(self) -> LoginOrigin:
        return LoginOrigin(self._connection.listener.protocol, self._connection.peer[0])
