"""A connection's login: anonymous, by client certificate, or by SASL."""

from enum import Enum
from typing import Final

from broker.access import Identity, User
from broker.errors import BrokerError, LoginFailed
from broker.node import NotOwner
from protocols.connection import Connection
from protocols.kafka.codes import Code
from protocols.kafka.errors import Refused
from protocols.kafka.sasl import MECHANISMS, Done, Exchange
from protocols.relay import ProxyHeader


class Stage(Enum):
    INITIAL = "nothing but ApiVersions has been served"
    AUTHENTICATING = "a SASL exchange is under way"
    READY = "the user is settled"


NO_SASL: Final = (
    "it sent a request without logging in; give it a SASL security protocol, user and password"
)


class Login:
    """A handshake moves INITIAL to AUTHENTICATING, and success moves that to READY.

    Any other request moves INITIAL to READY. A SASL user may authenticate again (KIP-368).
    """

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._stage = Stage.INITIAL
        self._exchange: Exchange | None = None
        self._sasl_user: User | None = None
        self.bare_tokens = False  # after a version 0 handshake, a frame is a token with no header
        connection.transcript = None  # SCRAM cannot be replayed to another node; see `relay`
        if connection.proxy_header is not None and connection.proxy_header.user:
            self._sasl_user = connection.node.users.by_key(connection.proxy_header.user)
            self._stage, connection.expires_at = Stage.READY, connection.proxy_header.expires

    def greet(self, client_id: str) -> None:
        """Admit a client that needs no SASL, so that the login timeout does not close it."""
        if self._stage is Stage.INITIAL and self._connection.client is None:
            try:
                self._connection.admit(self._user_without_sasl(), None, client_id)
            except NotOwner:
                self._connection.logged_in()
            except BrokerError:
                pass  # it may yet use SASL; if not, `require` meets the same refusal

    def require(self, client_id: str) -> None:
        """Check the login before a request that needs a user. May raise `NotOwner`."""
        if self._stage is Stage.AUTHENTICATING:
            raise LoginFailed("it sent another request in the middle of its SASL exchange")
        if self._connection.client is None:
            self._connection.admit(self._sasl_user or self._user_without_sasl(), None, client_id)
        self._stage = Stage.READY

    def relay(self, to: NotOwner, unread: bytes) -> None:
        """Hand the connection, with its SASL user, to the node that serves its namespace."""
        self._connection.relay(to, unread, self._proved_user())

    def proxy_header(self) -> ProxyHeader | None:
        """What introduces this client to another node, unless it has been relayed already."""
        return self._connection.introduction(self._proved_user())

    def _proved_user(self) -> str:
        return "" if self._sasl_user is None else self._sasl_user.key

    def begin(self, mechanism: str, bare_tokens: bool) -> None:
        renewing = self._stage is Stage.READY and self._sasl_user is not None and not bare_tokens
        if self._stage is not Stage.INITIAL and not renewing:
            raise Refused(Code.ILLEGAL_SASL_STATE, f"no handshake can start: {self._stage.value}")
        if mechanism not in MECHANISMS:
            text = f"the SASL mechanism {mechanism[:40]!r} is not one of {', '.join(MECHANISMS)}"
            raise Refused(Code.UNSUPPORTED_SASL_MECHANISM, text)
        self._exchange = MECHANISMS[mechanism](
            self._connection.node.logins, self._connection.origin
        )
        self._stage, self.bare_tokens = Stage.AUTHENTICATING, bare_tokens

    def step(self, token: bytes, done: Done) -> None:
        if self._exchange is None:
            raise Refused(Code.ILLEGAL_SASL_STATE, "SaslAuthenticate must follow a SaslHandshake")
        self._connection.attempt = self._exchange.step(token, done)

    def complete(self, identity: Identity, client_id: str) -> None:
        """End the SASL exchange, which has proved this identity."""
        connection = self._connection
        if self._sasl_user is None:
            connection.expires_at = identity.expires_at
            try:
                connection.admit(identity.user, None, client_id)
            except NotOwner:
                connection.logged_in()  # its next request is relayed
        elif identity.user.name != self._sasl_user.name:
            raise LoginFailed("a connection cannot change its user")
        else:
            connection.renew(identity)
        self._sasl_user = identity.user
        self._stage, self._exchange, self.bare_tokens = Stage.READY, None, False

    def _user_without_sasl(self) -> User:
        connection = self._connection
        name, users = connection.certificate_name(), connection.node.users
        if name is not None and (connection.listener.certificate_role or name in users.by_name):
            return connection.certified(name)
        try:
            return connection.anonymous()
        except LoginFailed:
            raise LoginFailed(NO_SASL) from None
