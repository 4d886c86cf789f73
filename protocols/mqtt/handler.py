"""One MQTT connection: it cuts reads into packets, and handles connecting and disconnecting."""

from __future__ import annotations

import logging
from functools import partial
from typing import TYPE_CHECKING, Final

from broker.access import Identity, User
from broker.delivery import AckType
from broker.errors import BrokerError, Busy
from broker.sessions import TakenOver
from broker.time import Timer
from protocols.connection import BEHIND_LOGIN_BYTES, Connection
from protocols.mqtt.codec import kinds, reasons, requests
from protocols.mqtt.codec.fields import Reader
from protocols.mqtt.codec.reasons import ProtocolError, forbidden
from protocols.mqtt.codec.replies import Dialect
from protocols.mqtt.errors import connack_code, disconnect_code
from protocols.mqtt.handshake import Handshake, largest_packet, publishes_ahead
from protocols.mqtt.meter import Meter
from protocols.mqtt.outbound import Outbound
from protocols.mqtt.packet_handler import PacketHandler

if TYPE_CHECKING:
    from protocols.mqtt.adapter import MqttAdapter

log: Final = logging.getLogger("triwire.mqtt")

_LOGGING_IN: Final = "logging in"
_UNMETERED: Final = Meter()  # for clients that are in no namespace yet


class MqttHandler:
    def __init__(self, connection: Connection, adapter: MqttAdapter) -> None:
        self._connection = connection
        self._adapter = adapter
        self._dialect: Dialect | None = None  # once a CONNECT has named its version
        self._packets: PacketHandler | None = None  # once the client has a session
        self._v5 = False
        self._logging_in = False
        self._deferred = b""  # packets that wait for their turn, or behind a request
        self._meter = _UNMETERED
        self._max_publish = largest_packet(connection, adapter.settings)
        self._keep_alive_ms = 0
        self._timer: Timer | None = None

    def receive(self, data: bytes) -> int:
        self._deferred = b""
        try:
            used = self._take_packets(data, False)
        except ProtocolError as error:
            self._disconnect(error.reason, str(error))
            return len(data)
        self._meter.bytes_received += used
        if self._packets is not None:
            self._packets.inbound.flush()
        elif self._logging_in:
            self._await_login(data, used)
        return used

    def dismiss(self, error: BrokerError) -> None:
        if not isinstance(error, TakenOver):
            self._deferred = b""
        welcomed = self._packets is not None and self._packets.welcomed
        self._send_reason(disconnect_code(error) if welcomed else connack_code(error), str(error))

    def closed(self) -> None:
        if self._timer is not None:
            self._timer.close()
        packets = self._packets
        if packets is None:
            return
        try:
            # A client may unsubscribe, publish, disconnect and hang up with no wait for answers.
            packets.stop_confirming()
            self._take_packets(self._deferred, True)
        except ProtocolError as error:
            log.debug("client %.100r left behind a bad packet: %s", packets.session.name, error)
        finally:
            self._packets = None
            self._meter.connected -= 1
            packets.inbound.replies.clear()
            packets.session.leave()

    def _take_packets(self, data: bytes, closed: bool) -> int:
        connection, meter, size, at = self._connection, self._meter, len(data), 0
        while size - at >= 2 and (closed or not connection.closing) and not self._logging_in:
            packets = self._packets
            if packets is not None and (packets.waiting or connection.spent(at)):
                self._deferred = data[at:]
                break
            first, length, start = data[at], data[at + 1], at + 2
            if length > 0x7F:
                if size - at < 5 and min(data[at + 1 :]) > 0x7F:
                    break
                reader = Reader(data, at + 1, size)
                length, start = reader.varint(not self._v5), reader.at
            end = start + length
            if packets is None or length > 0x7F:
                self._check_size(first, end - at)
            if first & 0xF0 == kinds.PUBLISH and not closed and not connection.may_publish():
                self._deferred = data[at:]
                break
            if end > size:
                connection.needed = end - at
                break
            header, at = at, end
            meter.packets_received += 1
            if packets is None:
                self._connect(Reader(data, header, end))
                meter = self._meter
            elif first & 0xF0 == kinds.PUBLISH:
                packets.inbound.publish(first, data, start, end)
            elif first == kinds.PUBACK and length == 2:
                packets.inflight.acknowledged(data[start] << 8 | data[start + 1], AckType.ACK)
            else:
                packets.handle(first, Reader(data, start, end))
        return at

    def _check_size(self, first: int, size: int) -> None:
        """Refuse a packet by its fixed header, before the rest of it is kept."""
        if self._packets is None:
            if first & 0xF0 != kinds.CONNECT:
                raise forbidden("the first packet is not a CONNECT")
            limit, setting = self._connection.node.settings.max_login_bytes, "max_login_bytes"
        elif first & 0xF0 == kinds.PUBLISH:
            limit, setting = self._max_publish, "max_message_bytes and mqtt_max_header_bytes"
        else:
            limit, setting = self._adapter.settings.mqtt_max_header_bytes, "mqtt_max_header_bytes"
        if size > limit:
            raise reasons.too_large("the packet has", size, limit, setting)

    def _connect(self, reader: Reader) -> None:
        """Take a whole CONNECT, whose fixed header can be judged only once its version is known."""
        # An unknown version is refused in 3.1.1's way, which clients that fall back understand.
        self._dialect = Dialect(kinds.V311)
        header = Reader(reader.data, reader.at, reader.end)
        reader.byte()
        reader.varint(padded=True)
        version, bridge = requests.read_protocol(reader)
        dialect = self._dialect = Dialect(version, bridge)
        self._v5 = version == kinds.V5
        requests.check_connect_header(header, version)
        request = requests.read_connect(reader, version)
        handshake = Handshake(self._connection, request, dialect, self._adapter.settings)
        self._logging_in = True
        handshake.log_in(partial(self._logged_in, handshake, dialect))

    def _await_login(self, data: bytes, used: int) -> None:
        """A client may publish and hang up with no wait for answers, and is then still served."""
        unread = len(data) - used
        if unread < BEHIND_LOGIN_BYTES and not publishes_ahead(data, used):
            self._connection.await_login(_LOGGING_IN, unread)
        else:
            self._connection.pause(_LOGGING_IN)

    def _logged_in(
        self, handshake: Handshake, dialect: Dialect, outcome: Identity | BrokerError
    ) -> None:
        self._logging_in = False
        if self._connection.closing:
            return
        try:
            if isinstance(outcome, BrokerError):
                raise outcome
            self._connection.expires_at = outcome.expires_at
            self._admit(handshake, dialect, outcome.user)
        except Busy as error:  # which the core has logged, at a bounded rate
            self._connection.dismiss(error)
        except BrokerError as error:
            self._disconnect(connack_code(error), str(error))
        self._connection.resume(_LOGGING_IN)

    def _admit(self, handshake: Handshake, dialect: Dialect, user: User) -> None:
        connection, adapter = self._connection, self._adapter
        client = connection.admit(user, None, handshake.client_id)
        stats = adapter.stats(client.namespace)
        outbound = Outbound(
            connection, client, dialect, stats.meter, handshake.window, handshake.aliases
        )
        session, inflight, resumed = client.namespace.sessions.open(
            outbound, handshake.connect_options
        )
        self._packets = PacketHandler(
            connection, session, inflight, outbound, dialect, stats, adapter.settings
        )
        self._meter = stats.meter
        self._meter.count_connection()
        self._packets.confirm(handshake.connack(resumed))
        if handshake.keep_alive:
            self._keep_alive_ms = handshake.keep_alive * 1500
            self._timer = Timer(connection.clock, self._check_keep_alive)
            self._check_keep_alive()

    def _check_keep_alive(self) -> None:
        left_ms = self._keep_alive_ms - self._connection.silence_ms()
        if left_ms <= 0:
            text = f"nothing came for {self._keep_alive_ms} ms, one and a half times the keep-alive"
            self._disconnect(reasons.KEEP_ALIVE_TIMEOUT, text)
        elif self._timer is not None:
            self._timer.at(self._connection.clock.now() + left_ms)

    def _disconnect(self, reason: int, text: str) -> None:
        connection = self._connection
        if connection.closing:
            return  # it has been relayed to the node that serves its namespace
        self._deferred = b""
        name = "" if connection.client is None else connection.client.name
        log.warning("client %.100r at %s:%d is disconnected: %.300s", name, *connection.peer, text)
        self._send_reason(reason, text)
        connection.close()

    def _send_reason(self, reason: int, text: str) -> None:
        dialect, packets = self._dialect, self._packets
        if dialect is None:
            return
        if packets is not None and packets.welcomed:
            packets.inbound.flush()
            self._connection.send(dialect.disconnect(reason, text))
        else:
            self._connection.send(dialect.refusal(reason, text))
