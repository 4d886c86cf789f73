"""Serves a connected client: every packet after CONNECT becomes a call on its session."""

from __future__ import annotations

from typing import TYPE_CHECKING, Final

from broker.errors import BrokerError
from broker.patterns import SYSTEM
from broker.sessions.outbound import Outbound, Verdict
from broker.sessions.session import Session
from broker.sessions.subscriptions import Catchup
from protocols.link import Link
from protocols.mqtt.codec import kinds, reasons, requests
from protocols.mqtt.codec.fields import Reader
from protocols.mqtt.codec.properties import SESSION_EXPIRY
from protocols.mqtt.codec.reasons import forbidden, malformed
from protocols.mqtt.codec.replies import PONG, Dialect
from protocols.mqtt.filters import subscription_of
from protocols.mqtt.handshake import expiry_ms
from protocols.mqtt.inlet import Inlet
from protocols.mqtt.outlet import Outlet
from protocols.mqtt.refusals import suback_code

if TYPE_CHECKING:
    from protocols.mqtt.figures import Figures
    from protocols.mqtt.settings import MqttSettings

_CONFIRMING: Final = "confirming"
_NOT_FROM_CLIENTS: Final = (kinds.CONNACK, kinds.SUBACK, kinds.UNSUBACK, kinds.PINGRESP)


class Attendant:
    def __init__(
        self,
        link: Link,
        session: Session,
        outbound: Outbound,
        outlet: Outlet,
        dialect: Dialect,
        figures: Figures,
        settings: MqttSettings,
    ) -> None:
        self.session = session
        self.outbound = outbound
        self.inlet = Inlet(link, session, outbound, outlet, dialect, figures.meter, settings)
        self.welcomed = False  # its CONNACK has gone
        self.waiting = False  # later packets wait until the last request has been confirmed
        self._confirms = True
        self._link = link
        self._dialect = dialect
        self._figures = figures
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
            self.inlet.reply(PONG)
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
        self.inlet.flush()
        self.inlet.replies.in_turn(lambda: self.session.confirm(lambda: self._confirmed(packet)))
        if self.waiting:
            self._link.pause(_CONFIRMING)

    def stop_confirming(self) -> None:
        """The client has gone, so what it had sent need not wait for answers."""
        self._confirms = self.waiting = False

    def _confirmed(self, packet: bytes) -> None:
        self._figures.meter.packets_sent += 1
        self._figures.meter.bytes_sent += len(packet)
        self._link.send(packet)
        self.welcomed, self.waiting = True, False
        self._link.resume(_CONFIRMING)

    def _acknowledge(self, kind: int, id: int, reason: int) -> None:
        if kind == kinds.PUBACK:
            self.outbound.acknowledged(id, _verdict(reason))
        elif kind == kinds.PUBREL:
            self.inlet.release(id)
        elif kind == kinds.PUBCOMP:
            self.outbound.completed(id)
        elif not self.outbound.received(id, reason < reasons.FAILURE) and reason < reasons.FAILURE:
            unknown = reasons.PACKET_ID_NOT_FOUND
            self.inlet.reply(self._dialect.acknowledgement(kinds.PUBREL, id, unknown, ""))

    def _subscribe(self, reader: Reader) -> None:
        dialect = self._dialect
        id, wishes = requests.read_subscribe(reader, dialect.version)
        records = [subscription_of(wish, dialect.bridge) for wish in wishes]
        if any(record.pattern.startswith(SYSTEM) for record in records):
            self._figures.refresh()
        self.outbound.hold(True)
        codes: list[int] = []
        problem = ""
        for wish, record in zip(wishes, records, strict=True):
            try:
                catchup = Catchup(wish.retain_handling)
                codes.append(self.session.subscriptions.add(self.outbound, record, catchup))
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
        self.inlet.flush()
        self._link.close()


def _verdict(reason: int) -> Verdict:
    if reason < reasons.FAILURE:
        return Verdict.ACCEPT
    return Verdict.REJECT if reason == reasons.INVALID_PAYLOAD_FORMAT else Verdict.RETRY
