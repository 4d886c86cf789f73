"""Serves a connected client: every packet after CONNECT becomes a call on its session."""

from typing import Final

from broker.delivery import AckType
from broker.errors import BrokerError
from broker.messages import SYSTEM
from broker.sessions import InflightWindow, RetainHandling, Session
from protocols.connection import Connection
from protocols.mqtt.codec import kinds, reasons, requests
from protocols.mqtt.codec.fields import Reader
from protocols.mqtt.codec.properties import SESSION_EXPIRY
from protocols.mqtt.codec.reasons import forbidden, malformed
from protocols.mqtt.codec.replies import PONG, Dialect
from protocols.mqtt.errors import suback_code
from protocols.mqtt.filters import subscription_of
from protocols.mqtt.handshake import expiry_ms
from protocols.mqtt.inbound import Inbound
from protocols.mqtt.outbound import Outbound
from protocols.mqtt.settings import MqttSettings
from protocols.mqtt.stats import Stats

_CONFIRMING: Final = "confirming"
_NOT_FROM_CLIENTS: Final = (kinds.CONNACK, kinds.SUBACK, kinds.UNSUBACK, kinds.PINGRESP)


class PacketHandler:
    def __init__(
        self,
        connection: Connection,
        session: Session,
        inflight: InflightWindow,
        outbound: Outbound,
        dialect: Dialect,
        stats: Stats,
        settings: MqttSettings,
    ) -> None:
        self.session = session
        self.inflight = inflight
        meter = self._meter = stats.meter
        self.inbound = Inbound(connection, session, inflight, outbound, dialect, meter, settings)
        self.welcomed = False  # its CONNACK has gone
        self.waiting = False  # later packets wait until the last request has been confirmed
        self._confirms = True
        self._connection = connection
        self._dialect = dialect
        self._stats = stats
        self._settings = settings

    def handle(self, first: int, reader: Reader) -> None:
        """Any packet but PUBLISH."""
        if self._dialect.version == kinds.V31:
            first = kinds.without_flags(first)
        if first in (kinds.PUBACK, kinds.PUBREC, kinds.PUBREL, kinds.PUBCOMP):
            id, reason = requests.read_acknowledgement(reader, first, self._dialect.version)
            self._acknowledge(first, id, reason)
        elif first == kinds.PINGREQ:
            reader.finish()
            self.inbound.reply(PONG)
        elif first == kinds.SUBSCRIBE:
            self._subscribe(reader)
        elif first == kinds.UNSUBSCRIBE:
            self._unsubscribe(reader)
        elif first == kinds.DISCONNECT:
            self._disconnect(reader)
        elif first in (kinds.CONNECT, kinds.AUTH) or first in _NOT_FROM_CLIENTS:
            raise forbidden(f"a connected client may not send packet type {first >> 4}")
        else:
            raise malformed(f"0x{first:02X} is no packet type, or has the wrong reserved flags")

    def confirm(self, packet: bytes) -> None:
        """Answer a request that changed the session, ahead of the deliveries that it leads to."""
        if not self._confirms:
            return
        self.waiting = True
        self.inbound.flush()
        self.inbound.replies.in_turn(lambda: self.session.confirm(lambda: self._confirmed(packet)))
        if self.waiting:
            self._connection.pause(_CONFIRMING)

    def stop_confirming(self) -> None:
        """The client has gone, so what it had sent need not wait for answers."""
        self._confirms = self.waiting = False

    def _confirmed(self, packet: bytes) -> None:
        self._meter.packets_sent += 1
        self._meter.bytes_sent += len(packet)
        self._connection.send(packet)
        self.welcomed, self.waiting = True, False
        self._connection.resume(_CONFIRMING)

    def _acknowledge(self, kind: int, id: int, reason: int) -> None:
        if kind == kinds.PUBACK:
            self.inflight.acknowledged(id, _ack_type(reason))
        elif kind == kinds.PUBREL:
            self.inbound.release(id)
        elif kind == kinds.PUBCOMP:
            self.inflight.completed(id)
        elif not self.inflight.received(id, reason < reasons.FAILURE) and reason < reasons.FAILURE:
            unknown = reasons.PACKET_ID_NOT_FOUND
            self.inbound.reply(self._dialect.acknowledgement(kinds.PUBREL, id, unknown, ""))

    def _subscribe(self, reader: Reader) -> None:
        dialect = self._dialect
        id, requested = requests.read_subscribe(reader, dialect.version)
        records = [subscription_of(asked, dialect.bridge) for asked in requested]
        if any(record.pattern.startswith(SYSTEM) for record in records):
            self._stats.refresh()
        self.inflight.hold(True)
        codes: list[int] = []
        problem = ""
        for asked, record in zip(requested, records, strict=True):
            try:
                retain_handling = RetainHandling(asked.retain_handling)
                codes.append(self.session.subscriptions.add(self.inflight, record, retain_handling))
            except BrokerError as error:
                codes.append(suback_code(error))
                problem = problem or str(error)
        self.confirm(dialect.suback(id, codes, problem))

    def _unsubscribe(self, reader: Reader) -> None:
        id, filters = requests.read_unsubscribe(reader, self._dialect.version)
        removed = [self.session.subscriptions.remove(text) for text in filters]
        codes = [0 if found else reasons.NO_SUBSCRIPTION_EXISTED for found in removed]
        self.confirm(self._dialect.unsuback(id, codes))

    def _disconnect(self, reader: Reader) -> None:
        reason, properties = requests.read_disconnect(reader, self._dialect.version)
        expiry = self.session.record.expiry_ms
        seconds = properties.number(SESSION_EXPIRY, -1)
        if seconds > 0 and expiry == 0:
            raise forbidden("a session that connected with no expiry cannot be given one")
        if seconds >= 0:
            expiry = expiry_ms(seconds, self._settings)
        self.session.sign_off(expiry, reason != reasons.SUCCESS)
        self.waiting = True  # for good: nothing behind a DISCONNECT counts
        self.inbound.flush()
        self._connection.close()


def _ack_type(reason: int) -> AckType:
    if reason < reasons.FAILURE:
        return AckType.ACK
    return AckType.REJECT if reason == reasons.INVALID_PAYLOAD_FORMAT else AckType.RETRY
