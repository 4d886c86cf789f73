"""From a CONNECT to a session: the login, the limits of both sides, and the CONNACK."""

import secrets
from contextlib import suppress
from functools import cache
from typing import Final

from broker.access import Answer, Identity
from broker.delivery import Policy
from broker.errors import Busy, LoginFailed
from broker.messages import MESH, Address
from broker.sessions import ConnectOptions
from protocols.connection import Connection
from protocols.mqtt.codec import properties as mqtt
from protocols.mqtt.codec import reasons
from protocols.mqtt.codec.fields import Reader
from protocols.mqtt.codec.kinds import CONNECT, PUBLISH, V5, V31
from protocols.mqtt.codec.reasons import ProtocolError
from protocols.mqtt.codec.replies import LARGEST_PACKET, Dialect
from protocols.mqtt.codec.requests import Connect, read_protocol
from protocols.mqtt.errors import connack_code
from protocols.mqtt.inbound import check_topic
from protocols.mqtt.settings import MqttSettings
from protocols.mqtt.translation import envelope_of, flags_of

NEVER: Final = 0xFFFF_FFFF  # as a Session Expiry Interval
MOST: Final = 0xFFFF  # as a Receive Maximum, which is its default
# No CONNECT is shorter, and so many bytes of any reach its version.
SHORTEST_CONNECT: Final = 14


def busy_answer(data: bytes, error: Busy) -> bytes | None:
    """The CONNACK that turns a client away, once its CONNECT has got as far as the version."""
    if len(data) < SHORTEST_CONNECT:
        return None
    try:
        _, start = _packet_at(data, 0)
        version, _ = read_protocol(Reader(data, start, len(data)))
    except ProtocolError:
        return b""
    refusal = Dialect(version).refusal(connack_code(error), str(error))
    return refusal if data[0] & 0xF0 == CONNECT else b""


def publishes_ahead(data: bytes, at: int) -> bool:
    """Whether a PUBLISH is among the packets that a client sent without waiting for CONNACK."""
    with suppress(ProtocolError):  # the last is unfinished
        while at < len(data):
            if data[at] & 0xF0 == PUBLISH:
                return True
            length, start = _packet_at(data, at)
            at = start + length
    return False


def _packet_at(data: bytes, at: int) -> tuple[int, int]:
    """The length of a packet's body, and where that starts."""
    reader = Reader(data, at + 1, len(data))
    return reader.varint(padded=True), reader.at


def largest_packet(connection: Connection, settings: MqttSettings) -> int:
    size = connection.node.settings.max_message_bytes + settings.mqtt_max_header_bytes
    return min(size, LARGEST_PACKET)


def expiry_ms(seconds: int, settings: MqttSettings) -> int | None:
    """How long a session lasts whose client asks for so many seconds. None is for ever."""
    limit = settings.mqtt_max_session_expiry_ms
    if limit:
        return min(seconds * 1000, limit)
    return None if seconds == NEVER else seconds * 1000


@cache
def _backlog_policy(settings: MqttSettings) -> Policy:
    """One object for all sessions."""
    return Policy(
        max_messages=settings.mqtt_max_queued_messages, max_bytes=settings.mqtt_max_queued_bytes
    )


# Mosquitto acknowledges and drops the QoS 2 messages past so many in flight, and before version 5
# its bridge cannot say so.
BRIDGE_WINDOW: Final = 20


class Handshake:
    """What was agreed with one client. Making it checks the request, and fills in the dialect."""

    def __init__(
        self, connection: Connection, request: Connect, dialect: Dialect, settings: MqttSettings
    ) -> None:
        asked, v5 = request.properties, dialect.version == V5
        dialect.max_packet = min(asked.number(mqtt.MAXIMUM_PACKET_SIZE, NEVER), LARGEST_PACKET)
        dialect.wants_problems = bool(asked.number(mqtt.REQUEST_PROBLEMS, 1))
        _check(request, dialect.version)
        self._connection = connection
        self._request = request
        self._dialect = dialect
        self._settings = settings
        self.client_id = request.client_id or f"auto-{secrets.token_hex(12)}"
        self.window = min(asked.number(mqtt.RECEIVE_MAXIMUM, MOST), settings.mqtt_max_inflight)
        if dialect.bridge and not v5:
            self.window = min(self.window, BRIDGE_WINDOW)
        aliases = asked.number(mqtt.TOPIC_ALIAS_MAXIMUM, 0)
        self.aliases = min(aliases, settings.mqtt_max_topic_aliases)
        self.keep_alive = request.keep_alive
        if v5 and settings.mqtt_max_keepalive:
            self.keep_alive = min(request.keep_alive or MOST, settings.mqtt_max_keepalive)
        self._expiry = asked.number(mqtt.SESSION_EXPIRY, 0 if v5 or request.clean else NEVER)
        self.connect_options = self._connect_options()

    def log_in(self, done: Answer) -> None:
        """A password or a token comes before a certificate. An open broker asks for none."""
        connection, request = self._connection, self._request
        logins, certified = connection.node.logins, connection.certificate_name()
        name, password = request.user or "", request.password or b""
        offers_password = name and (request.password is not None or certified is None)
        if (offers_password or logins.is_token(password)) and not connection.node.users.open:
            origin = connection.origin
            connection.attempt = logins.password(origin, name, password, done, request.client_id)
            return
        try:
            user = connection.anonymous() if certified is None else connection.certified(certified)
        except LoginFailed as error:
            raise ProtocolError(reasons.NOT_AUTHORIZED, str(error)) from None
        done(Identity(user))

    def connack(self, resumed: bool) -> bytes:
        request, settings = self._request, self._settings
        granted_ms = self.connect_options.expiry_ms
        properties: list[mqtt.Item] = [
            (mqtt.MAXIMUM_PACKET_SIZE, largest_packet(self._connection, settings)),
            (mqtt.TOPIC_ALIAS_MAXIMUM, settings.mqtt_max_topic_aliases),
        ]
        if settings.mqtt_receive_maximum != MOST:
            properties.append((mqtt.RECEIVE_MAXIMUM, settings.mqtt_receive_maximum))
        if not request.client_id:
            properties.append((mqtt.ASSIGNED_CLIENT_ID, self.client_id))
        if self.keep_alive != request.keep_alive:
            properties.append((mqtt.SERVER_KEEP_ALIVE, self.keep_alive))
        if granted_ms is not None and granted_ms != self._expiry * 1000:
            properties.append((mqtt.SESSION_EXPIRY, granted_ms // 1000))
        return self._dialect.welcome(resumed, properties)

    def _connect_options(self) -> ConnectOptions:
        request, settings = self._request, self._settings
        policy = _backlog_policy(settings)
        options = ConnectOptions(request.clean, expiry_ms(self._expiry, settings), policy)
        will, now = request.will, self._connection.now
        if will is not None:
            address, flags = Address(MESH, check_topic(will.topic)), flags_of(will.qos, will.retain)
            options.will = envelope_of(address, will.properties, will.payload, flags, now)
            options.will_delay_ms = will.properties.number(mqtt.WILL_DELAY, 0) * 1000
        return options


def _check(request: Connect, version: int) -> None:
    method = request.properties.text(mqtt.AUTHENTICATION_METHOD)
    if method is not None:
        text = f"authentication method {method!r} is not supported; give a user name and password"
        raise ProtocolError(reasons.BAD_AUTHENTICATION_METHOD, text)
    if not request.client_id and (version == V31 or (version != V5 and not request.clean)):
        raise ProtocolError(reasons.INVALID_CLIENT_ID, "the client id is empty")
