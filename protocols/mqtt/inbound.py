"""Takes a client's PUBLISH and PUBREL packets, and answers them in order."""

import logging
from functools import partial
from typing import Final

from broker.errors import Denied, Invalid, TooLarge, Unavailable
from broker.messages import MESH, USUAL, Address, Envelope, codecs
from broker.publishing import INJECTED, NO_STORAGE
from broker.routing import REFUSED, STORED, Route
from broker.sessions import InflightWindow, Session
from protocols.connection import Connection
from protocols.mqtt.codec import fields, kinds, reasons
from protocols.mqtt.codec.fields import Reader
from protocols.mqtt.codec.properties import NO_PROPERTIES, TOPIC_ALIAS, Properties, read_properties
from protocols.mqtt.codec.reasons import ProtocolError, forbidden, malformed, too_large
from protocols.mqtt.codec.replies import Dialect
from protocols.mqtt.meter import Meter
from protocols.mqtt.outbound import Outbound
from protocols.mqtt.settings import MqttSettings
from protocols.mqtt.translation import envelope_of, flags_of

log: Final = logging.getLogger("triwire.mqtt")

# The routes that one connection keeps. The cache starts afresh past this many bytes.
ROUTE_CACHE_BYTES: Final = 256 * 1024
ROUTE_BYTES: Final = 500  # what a route costs beyond its topic
_PUBACK_HEAD: Final = b"\x40\x02"


def check_topic(topic: str) -> str:
    if not fields.is_topic(topic):
        text = f"the topic {topic!r} is empty or has a wildcard"
        raise ProtocolError(reasons.INVALID_TOPIC, text)
    return topic


class Inbound:
    def __init__(
        self,
        connection: Connection,
        session: Session,
        inflight: InflightWindow,
        outbound: Outbound,
        dialect: Dialect,
        meter: Meter,
        settings: MqttSettings,
    ) -> None:
        shard = session.queue.shard
        self.replies = outbound.replies
        self._connection = connection
        self._shard = shard
        self._ingress = session.sessions.ingress
        self._session = session
        self._subscriptions = session.subscriptions.by_text
        self._inflight = inflight
        self._outbound = outbound
        self._dialect = dialect
        self._meter = meter
        self._v5 = dialect.version == kinds.V5
        self._max_payload: int = shard.settings.max_message_bytes
        self._max_header: int = settings.mqtt_max_header_bytes
        self._max_receipts: int = settings.mqtt_receive_maximum
        self._max_aliases: int = settings.mqtt_max_topic_aliases
        self._routes: dict[bytes, Route] = {}
        self._routes_bytes = 0
        self._aliases: dict[int, bytes] = {}
        self._answers: list[bytes] = []  # of this read, to be sent together
        self._stored = False  # whether any of them must wait for the commit
        self._postponing = False  # deliveries wait for a PUBREC among them
        self._warned = False

    def publish(self, first: int, data: bytes, at: int, end: int) -> None:
        """Take a PUBLISH whose variable header starts at `at`."""
        qos = (first & kinds.QOS_BITS) >> 1
        if qos == 3 or (first & kinds.DUP and not qos):
            raise malformed("a PUBLISH has QoS 3, or QoS 0 and the DUP flag")
        topic_end = at + 2 + (data[at] << 8 | data[at + 1]) if at + 2 <= end else end + 1
        body = topic_end + 2 if qos else topic_end
        if body + int(self._v5) > end:
            raise malformed("a PUBLISH ends inside its header")
        id = data[topic_end] << 8 | data[topic_end + 1] if qos else 0
        if qos and not id:
            raise forbidden("a packet identifier is 0")
        topic = data[at + 2 : topic_end]
        properties = NO_PROPERTIES
        if self._v5 and data[body]:
            size, limit = body - at + Reader(data, body, end).varint(), self._max_header
            if size > limit:
                subject = "the topic and properties have"
                raise too_large(subject, size, limit, "mqtt_max_header_bytes")
            reader = Reader(data, body, end)
            properties = read_properties(reader, kinds.PUBLISH)
            topic, body = self._unalias(topic, properties), reader.at
        elif self._v5:
            body += 1
        if end - body > self._max_payload:
            raise self._oversize(topic, end - body)
        if qos == 2 and self._is_repeat(id):
            return
        try:
            route = self._routes.get(topic) or self._route(topic)
            if qos and self._ingress.check(True):  # the handler has waited for memory
                full = Unavailable(self._ingress.reason(NO_STORAGE))
                self._ingress.router.refused(route.client, route.address, full)
                self._refuse(qos, id, str(full))
                return
            if qos == 2 and self._session.may_receive(route):
                self._postponing = True
                self._outbound.postpone()
            flags, payload = flags_of(qos, first & kinds.RETAIN != 0), data[body:end]
            address, now = route.address, self._connection.now
            if properties is NO_PROPERTIES:
                envelope = Envelope(codecs.MQTT3, payload, end - body, flags, now, address, USUAL)
            else:
                envelope = envelope_of(address, properties, payload, flags, now)
            outcome = self._ingress.publish(route, envelope)
        except Denied as error:
            self._deny(qos, id, error)
            return
        if qos:
            self._stored = self._stored or outcome & STORED != 0
            if not outcome & REFUSED:
                self._answer(qos, id, 0 if outcome else reasons.NO_MATCHING_SUBSCRIBERS, "")
            elif outcome & INJECTED:
                self._refuse(qos, id, "a fault of the test kit refused the message")
            else:
                self._answer(qos, id, reasons.QUOTA_EXCEEDED, "a destination is full")

    def release(self, id: int) -> None:
        """PUBREL."""
        if self._postponing:
            self.flush()
        reason = 0 if self._session.release(id) else reasons.PACKET_ID_NOT_FOUND
        self._stored = self._stored or self._session.queue.durable
        self.reply(self._dialect.acknowledgement(kinds.PUBCOMP, id, reason, ""))

    def reply(self, packet: bytes) -> None:
        """A subscriber is answered at once if it can be, ahead of what its next packet causes."""
        if self._subscriptions and not (self._stored or self._answers or self.replies.waiting):
            self._meter.packets_sent += 1
            self._meter.bytes_sent += len(packet)
            self._connection.send(packet)
        else:
            self._answers.append(packet)

    def flush(self) -> None:
        """Send the answers gathered so far, once what they acknowledge is on disk."""
        if self._answers:
            self._send_answers()
        if self._postponing:
            self._postponing = False
            self._outbound.proceed()

    def _send_answers(self) -> None:
        joined = b"".join(self._answers)
        self._meter.packets_sent += len(self._answers)
        self._meter.bytes_sent += len(joined)
        self._answers = []
        if self._stored:
            self._stored = False
            self.replies.when_durable(partial(self._connection.send, joined))
        elif self.replies.waiting:
            self.replies.in_turn(partial(self._connection.send, joined))
        else:
            self._connection.send(joined)

    def _answer(self, qos: int, id: int, reason: int, text: str) -> None:
        if qos == 1 and not (reason and self._v5):
            self.reply(_PUBACK_HEAD + fields.short(id))
            return
        if qos == 2 and (reason < reasons.FAILURE or not self._v5):
            self._session.receive(id)
            self._stored = self._stored or self._session.queue.durable
        kind = kinds.PUBACK if qos == 1 else kinds.PUBREC
        self.reply(self._dialect.acknowledgement(kind, id, reason, text))

    def _is_repeat(self, id: int) -> bool:
        """Whether a QoS 2 message has been taken already. If so, this answers it again."""
        receipts, limit = self._session.receipts, self._max_receipts
        if id in receipts:
            self._stored = True
            self._answer(2, id, 0, "")
            return True
        if self._v5 and len(receipts) >= limit:  # older clients cannot be told the limit
            text = f"more than {limit} QoS 2 messages await PUBREL (mqtt_receive_maximum)"
            raise ProtocolError(reasons.RECEIVE_MAXIMUM_EXCEEDED, text)
        return False

    def _route(self, topic: bytes) -> Route:
        if not topic:
            raise forbidden("a PUBLISH has no topic, and no alias that stands for one")
        try:
            route = self._session.route(self._inflight, check_topic(fields.read_text(topic)))
        except Invalid as error:
            raise ProtocolError(reasons.INVALID_TOPIC, str(error)) from None
        if self._routes_bytes > ROUTE_CACHE_BYTES:
            self._routes.clear()
            self._routes_bytes = 0
        self._routes[topic] = route
        self._routes_bytes += 3 * len(topic) + ROUTE_BYTES
        return route

    def _oversize(self, topic: bytes, size: int) -> ProtocolError:
        error = too_large("the payload has", size, self._max_payload, "max_message_bytes")
        client, address = self._outbound.client, Address(MESH, topic.decode(errors="replace"))
        self._ingress.router.refused(client, address, TooLarge(str(error)))
        return error

    def _unalias(self, topic: bytes, properties: Properties) -> bytes:
        alias, limit = properties.number(TOPIC_ALIAS, -1), self._max_aliases
        if alias < 0:
            return topic
        if not 0 < alias <= limit:
            text = f"topic alias {alias} is not from 1 to {limit} (mqtt_max_topic_aliases)"
            raise ProtocolError(reasons.INVALID_TOPIC_ALIAS, text)
        if topic:
            self._aliases[alias] = topic
        return self._aliases.get(alias, b"")

    def _refuse(self, qos: int, id: int, text: str) -> None:
        """Before version 5, hanging up is the one way to make a client keep its message."""
        if not self._v5:
            raise ProtocolError(reasons.QUOTA_EXCEEDED, text)
        self._answer(qos, id, reasons.QUOTA_EXCEEDED, text)

    def _deny(self, qos: int, id: int, error: Denied) -> None:
        """A client that cannot be told is acknowledged [MQTT-3.3.5-2]: it would retry for ever."""
        self._shard.discards["denied"] += 1
        if not self._warned:
            self._warned = True
            log.warning("client %r: publish refused: %s", self._session.name, error)
        if qos:
            self._answer(qos, id, reasons.NOT_AUTHORIZED, str(error))
