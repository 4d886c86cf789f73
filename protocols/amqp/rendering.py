"""A message as an AMQP reader sees it: translated if need be, and with the broker's headers."""

from typing import Final

from broker.delivery import Delivery
from broker.messages import (
    DURABLE,
    X_DEATH,
    X_DELAY,
    X_SUBJECT,
    Address,
    Death,
    DeliveryProperties,
    codecs,
    death_summary,
)
from broker.queues import Queue
from broker.time import date_of
from protocols.amqp.codec.binary_keys import encode_key
from protocols.amqp.codec.frames import CONTENT_HEAD_SIZE, OVERHEAD
from protocols.amqp.codec.properties import (
    EXPIRATION,
    HEADERS,
    Properties,
    join_properties,
    split_properties,
)
from protocols.amqp.codec.reader import SHORT_STRING_MAX, short_string
from protocols.amqp.codec.tables import Table, Timestamp, encode_field, join_table, split_table
from protocols.amqp.translation import from_neutral

X_DELIVERY_COUNT: Final = "x-delivery-count"
X_STREAM_OFFSET: Final = "x-stream-offset"


def spell_address(address: Address) -> bytes | None:
    """The exchange and routing key on the wire, or None for a subject that is too long."""
    key = encode_key(address.key)
    if len(key) > SHORT_STRING_MAX:
        return None
    return short_string(address.exchange.encode()) + short_string(key)


def skip(delivery: Delivery) -> None:
    """Pass over a message whose subject AMQP cannot carry."""
    source = delivery.cursor.dispatcher
    source.shard.discards["subject_too_long"] += 1
    if source.router.tracer is not None:
        source.router.tracer.discarded(source, delivery, "subject_too_long", "")
    delivery.ack()


def render(delivery: Delivery, streaming: bool, frame_max: int) -> tuple[bytes, bytes, int]:
    """The properties, bytes that end with the body, and where in those the body starts."""
    envelope = delivery.envelope
    added = _added_headers(delivery, streaming)
    room = frame_max - OVERHEAD - CONTENT_HEAD_SIZE
    if envelope.encoding == codecs.AMQP:
        split = len(envelope.data) - envelope.size
        raw, body = envelope.data[:split], envelope.data
        if not added and split <= room:
            return raw, body, split
        properties = split_properties(raw)
    else:
        message, split = delivery.message(), 0
        properties, body = from_neutral(message, envelope.flags & DURABLE != 0), message.body or b""
    if envelope.props.deaths:
        properties.pop(EXPIRATION, None)
    if added:
        fields = split_table(properties.get(HEADERS, b""))
        fields.update({name.encode(): encode_field(value) for name, value in added.items()})
        properties[HEADERS] = join_table(fields)
    raw = join_properties(properties)
    if len(raw) > room:
        delivery.cursor.dispatcher.shard.discards["header_too_large"] += 1
        raw = _shortened(properties, len(raw) - room)
    return raw, body, split


def _added_headers(delivery: Delivery, streaming: bool) -> Table:
    props, dispatcher = delivery.envelope.props, delivery.cursor.dispatcher
    added = _death_headers(props) if props.deaths else {}
    if props.delay_ms < 0:
        added[X_DELAY] = props.delay_ms
    if streaming:
        added[X_STREAM_OFFSET] = delivery.offset
    if delivery.options.captured:
        added[X_SUBJECT] = delivery.envelope.address.subject
    if (
        delivery.delivery_count > 1
        and isinstance(dispatcher, Queue)
        and _counts_deliveries(dispatcher)
    ):
        added[X_DELIVERY_COUNT] = delivery.delivery_count - 1
    return added


def _counts_deliveries(queue: Queue) -> bool:
    return queue.definition.type == "quorum" or queue.policy.max_redeliveries is not None


def _death_headers(props: DeliveryProperties) -> Table:
    return {X_DEATH: [_death_entry(death) for death in props.deaths], **death_summary(props)}


def _death_entry(death: Death) -> Table:
    entry: Table = {
        "count": death.count,
        "reason": death.reason,
        "queue": death.queue,
        "time": Timestamp(date_of(death.time) // 1000),
        "exchange": death.exchange,
        "routing-keys": list(death.keys),
    }
    if death.ttl_ms is not None:
        entry["original-expiration"] = str(death.ttl_ms)
    return entry


def _shortened(properties: Properties, excess: int) -> bytes:
    """Leave out the largest headers. The other properties fit the smallest frame there is."""
    fields = split_table(properties[HEADERS])
    for name in sorted(fields, key=lambda name: -len(fields[name])):
        if excess > 0:
            excess -= 1 + len(name) + len(fields.pop(name))
    properties[HEADERS] = join_table(fields)
    return join_properties(properties)
