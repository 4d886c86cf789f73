"""Opening a connection: start, login, tune and open.

STARTING -> CHECKING   connection.start-ok names a mechanism and gives its response
CHECKING -> TUNING     the core accepts the login; connection.tune goes out
TUNING   -> OPENING    connection.tune-ok
OPENING  -> DONE       connection.open names a namespace that the user may enter
"""

from __future__ import annotations

import platform
from enum import Enum
from typing import TYPE_CHECKING, Final

from broker.access import GUEST, Answer, Identity
from broker.errors import BrokerError, Busy, Denied, LoginFailed, NotFound, Unavailable
from protocols.amqp.codec import methods as m
from protocols.amqp.codec.engine import Method
from protocols.amqp.codec.frames import PROTOCOL_HEADER, SMALLEST_FRAME_MAX, method_frame
from protocols.amqp.codec.tables import Table, split_table
from protocols.amqp.errors import Code, Refusal

if TYPE_CHECKING:
    from protocols.amqp.handler import AmqpHandler

# Clients choose their behaviour by `version`, so it names the RabbitMQ release that is matched.
RABBITMQ_VERSION: Final = "4.2.5"
CAPABILITIES: Final = (
    "authentication_failure_close",
    "basic.nack",
    "connection.blocked",
    "consumer_cancel_notify",
    "consumer_priorities",
    "direct_reply_to",
    "exchange_exchange_bindings",
    "per_consumer_qos",
    "publisher_confirms",
)


class Step(Enum):
    """A step of the handshake, named for what the broker waits for."""

    STARTING = "connection.start_ok"
    CHECKING = "the login to be checked"
    TUNING = "connection.tune_ok"
    OPENING = "connection.open"
    DONE = "nothing"


class Handshake:
    """Runs the handshake, and afterwards records the client's name and capabilities."""

    def __init__(self, handler: AmqpHandler) -> None:
        self._handler = handler
        self._connection = handler.connection
        self._step = Step.STARTING
        self.properties: Table = {}
        self._user = self._connection.node.users.nobody
        self.heartbeat_s = 0
        self.mechanism = ""

    @property
    def user_name(self) -> str:
        return self._user.name or GUEST

    @property
    def product(self) -> object:
        return self.properties.get("product")

    def understands(self, capability: str) -> bool:
        capabilities = self.properties.get("capabilities")
        return isinstance(capabilities, dict) and capabilities.get(capability) is True

    def greet(self, version: str) -> None:
        properties: Table = {
            "product": "Triwire",
            "version": RABBITMQ_VERSION,
            "triwire_version": version,
            "information": f"Triwire {version}, which behaves as RabbitMQ {RABBITMQ_VERSION}",
            "platform": f"Python {platform.python_version()}",
            "cluster_name": self._connection.node.cluster_id,
            "capabilities": dict.fromkeys(CAPABILITIES, True),
        }
        mechanisms = " ".join(self._mechanisms()).encode()
        self._handler.send(m.ConnectionStart(0, 9, properties, mechanisms))

    def receive(self, method: Method) -> None:
        match self._step, method:
            case Step.STARTING, m.ConnectionStartOk() as start:
                self._start(start)
            case Step.TUNING, m.ConnectionTuneOk() as tune:
                self._tune(tune)
            case Step.OPENING, m.ConnectionOpen() as request:
                self._open(request.virtual_host)
            case Step.DONE, _:
                text = f"unexpected method in connection state running: {method.spelled()}"
                raise Refusal(Code.CHANNEL_ERROR, text)
            case _:
                text = f"expected {self._step.value}, got {method.spelled()}"
                raise Refusal(Code.COMMAND_INVALID, text)

    def _mechanisms(self) -> list[str]:
        certified = self._connection.certificate_name() is not None
        return ["PLAIN", "AMQPLAIN", *(["EXTERNAL"] if certified else []), "ANONYMOUS"]

    def _start(self, start: m.ConnectionStartOk) -> None:
        def checked(outcome: Identity | BrokerError) -> None:
            if isinstance(outcome, Identity):
                self._offer_tuning(outcome)
            elif isinstance(outcome, Unavailable):  # which the core has logged, at a bounded rate
                self._connection.dismiss(outcome)
            else:
                words = f"Login was refused using authentication mechanism {start.mechanism}"
                self._handler.fail(Refusal(Code.ACCESS_REFUSED, f"{words}: {outcome}"))

        self._step, self.properties = Step.CHECKING, start.client_properties
        self.mechanism, connection = start.mechanism, self._connection
        try:
            if start.mechanism not in self._mechanisms():
                raise LoginFailed(f"this connection can use {', '.join(self._mechanisms())}")
            if start.mechanism == "EXTERNAL":
                checked(Identity(connection.certified(connection.certificate_name() or "")))
                return
            name, password = _credentials(start.mechanism, start.response)
            if start.mechanism == "ANONYMOUS" or self._stands_for_no_login(name, password):
                checked(Identity(connection.anonymous()))
            else:
                self._check_password(name, password, checked)
        except LoginFailed as error:
            checked(error)

    def _stands_for_no_login(self, name: str, password: bytes) -> bool:
        """AMQP clients that were given no credentials send guest/guest."""
        users = self._connection.node.users
        welcome = users.open or self._connection.listener.anonymous_user is not None
        return welcome and GUEST not in users.by_name and name == GUEST and password == b"guest"

    def _check_password(self, name: str, password: bytes, done: Answer) -> None:
        def checked(outcome: Identity | BrokerError) -> None:
            if self._handler.proceed():
                done(outcome)

        self._handler.suspend()
        self._connection.attempt = self._connection.node.logins.password(
            self._connection.origin, name, password, checked
        )

    def _offer_tuning(self, identity: Identity) -> None:
        settings = self._handler.settings
        self._step, self._user = Step.TUNING, identity.user
        self._connection.expires_at = identity.expires_at
        heartbeat_s = -(-settings.amqp_heartbeat_ms // 1000)
        self._handler.send(
            m.ConnectionTune(settings.amqp_max_channels, settings.amqp_max_frame_bytes, heartbeat_s)
        )

    def _tune(self, tune: m.ConnectionTuneOk) -> None:
        handler = self._handler
        largest = handler.settings.amqp_max_frame_bytes
        if tune.frame_max and not SMALLEST_FRAME_MAX <= tune.frame_max <= largest:
            text = f"negotiated frame_max = {tune.frame_max} is outside {SMALLEST_FRAME_MAX} to "
            raise Refusal(Code.NOT_ALLOWED, f"{text}{largest} (amqp_max_frame_bytes)")
        handler.frame_max = tune.frame_max or largest
        self._step, self.heartbeat_s = Step.OPENING, tune.heartbeat

    def _open(self, vhost: str) -> None:
        name = str(self.properties.get("connection_name") or self.product or "")[:255]
        try:
            client = self._connection.admit(self._user, vhost or None, name)
        except NotFound:
            raise Refusal(Code.NOT_ALLOWED, f"vhost {vhost} not found") from None
        except Denied as error:
            words = f"access to vhost '{vhost}' refused for user '{self.user_name}'"
            raise Refusal(Code.NOT_ALLOWED, f"{words}: {error}") from None
        except Unavailable as error:
            raise Refusal(Code.CONNECTION_FORCED, str(error)) from None  # which clients retry
        except BrokerError as error:
            raise Refusal(Code.NOT_ALLOWED, f"access to vhost '{vhost}' refused: {error}") from None
        self._step = Step.DONE
        self._handler.opened(client, self.heartbeat_s * 1000)
        self._handler.send(m.ConnectionOpenOk())
        del self._handler  # which keeps this, and would not be freed when it ends


def busy_answer(data: bytes, error: Busy) -> bytes | None:
    """Refuse before connection.start. Clients take a later close for a wrong password."""
    if len(data) < len(PROTOCOL_HEADER):
        return None
    refusal = Refusal(Code.CONNECTION_FORCED, str(error))
    return method_frame(0, m.ConnectionClose(refusal.code, refusal.text))


def _credentials(mechanism: str, response: bytes) -> tuple[str, bytes]:
    name = password = b""
    if mechanism == "PLAIN":
        parts = response.split(b"\0", 2)
        if len(parts) != 3:
            raise LoginFailed("the response must be NUL, a user name, NUL and a password")
        _, name, password = parts
    elif mechanism == "AMQPLAIN":
        fields = split_table(response)
        name, password = fields.get(b"LOGIN", b"")[5:], fields.get(b"PASSWORD", b"")[5:]
    return name.decode(errors="replace"), password
