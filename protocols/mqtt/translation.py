"""An MQTT message's content: how an envelope holds it, and its way to and from `Message`.

An envelope's address has the topic, and its flags and props have the QoS, the retain flag and
the expiry. What is left is its data: the payload alone (`MQTT3`, also for a version 5 message with
no properties), or the property block and then the payload (`MQTT5`).
"""

from typing import Final

from msgspec.structs import replace

from broker import messages
from broker.messages import (
    DURABLE,
    EXACTLY_ONCE,
    RETAINED,
    USUAL,
    Address,
    Envelope,
    Message,
    codecs,
)
from protocols.mqtt.codec import properties as mqtt
from protocols.mqtt.codec.fields import MAX_STRING, Reader, is_string, is_topic
from protocols.mqtt.codec.kinds import PUBLISH
from protocols.mqtt.codec.properties import Item, Properties, with_length, write_properties
from protocols.mqtt.codec.reasons import forbidden

_HEADER_NAMES: Final = {
    mqtt.CONTENT_TYPE: messages.CONTENT_TYPE,
    mqtt.CORRELATION_DATA: messages.CORRELATION_ID,
    mqtt.RESPONSE_TOPIC: messages.REPLY_TO,
}
_BROKER_HEADERS: Final = (messages.X_DELAY, messages.X_DEATH)


class Content:
    """What a reader is sent: the properties, with no length before them, and the payload."""

    def __init__(self, properties: bytes, payload: bytes) -> None:
        self.properties = properties
        self.payload = payload
        self.frame3 = b""  # the whole QoS 0 packet in each version, once it has been built
        self.frame5 = b""


def flags_of(qos: int, retain: bool) -> int:
    flags = DURABLE | EXACTLY_ONCE if qos == 2 else DURABLE if qos else 0
    return flags | RETAINED if retain else flags


def envelope_of(
    address: Address, properties: Properties, payload: bytes, flags: int, arrival: int
) -> Envelope:
    """An envelope for a message that a client sent, without the properties meant for one hop."""
    response_topic = properties.text(mqtt.RESPONSE_TOPIC)
    if response_topic is not None and not is_topic(response_topic):
        raise forbidden(f"the Response Topic {response_topic!r} is empty or has a wildcard")
    expiry = properties.number(mqtt.MESSAGE_EXPIRY, -1)
    kept = properties.without(mqtt.MESSAGE_EXPIRY, mqtt.TOPIC_ALIAS, mqtt.WILL_DELAY)
    props = USUAL if expiry < 0 else replace(USUAL, ttl_ms=expiry * 1000)
    props = messages.props_of({v[0]: v[1] for _, v in kept if isinstance(v, tuple)}, props)
    encoding, data = codecs.MQTT3, payload
    if kept:
        encoding, data = codecs.MQTT5, with_length(write_properties(kept)) + payload
    return Envelope(encoding, data, len(payload), flags, arrival, address, props)


def content_of(envelope: Envelope) -> Content:
    """Any message as MQTT carries it, worked out once for all its readers."""
    memo = envelope.memo
    if isinstance(memo, Content):
        return memo
    if envelope.encoding == codecs.MQTT3 and envelope.props is USUAL:
        content = Content(b"", envelope.data)
    elif envelope.encoding == codecs.MQTT3 or envelope.encoding == codecs.MQTT5:
        content = _as_sent(envelope)
    else:
        message = envelope.message()
        content = Content(write_properties(_properties_of(message)), message.body or b"")
    envelope.memo = content
    return content


def _as_sent(envelope: Envelope) -> Content:
    data = envelope.data
    reader = Reader(data, 0, len(data) - envelope.size)
    if envelope.props.deaths or envelope.props.delay_ms < 0:
        sent = mqtt.read_properties(reader, PUBLISH).items if reader.more() else []
        return Content(write_properties(_amended(sent, envelope.message())), data[reader.end :])
    start = reader.skip(reader.varint()) if reader.more() else 0
    return Content(data[start : reader.end], data[reader.end :])


def _amended(sent: list[Item], message: Message) -> list[Item]:
    """A publisher's properties, with the broker's values of the headers that a broker sets."""
    kept = [(c, v) for c, v in sent if not (isinstance(v, tuple) and v[0] in _BROKER_HEADERS)]
    return kept + _user_properties([h for h in message.headers if h[0] in _BROKER_HEADERS])


def _properties_of(message: Message) -> list[Item]:
    items: list[Item] = []
    content_type = _text(message.header(messages.CONTENT_TYPE))
    if content_type is not None:
        items.append((mqtt.CONTENT_TYPE, content_type))
    reply_to = _text(message.header(messages.REPLY_TO))
    if reply_to is not None and is_topic(reply_to):
        items.append((mqtt.RESPONSE_TOPIC, reply_to))
    correlation = message.header(messages.CORRELATION_ID)
    if correlation is not None and len(correlation) <= MAX_STRING:
        items.append((mqtt.CORRELATION_DATA, correlation))
    if message.key is not None:
        message = message.with_header(messages.X_KEY, message.key)
    others = [header for header in message.headers if header[0] not in _HEADER_NAMES.values()]
    return items + _user_properties(others)


def _user_properties(headers: messages.Headers) -> list[Item]:
    items: list[Item] = []
    for name, value in headers:
        text = _text(value)
        if text is not None and is_string(name):
            items.append((mqtt.USER_PROPERTY, (name, text)))
    return items


def _text(value: bytes | None) -> str | None:
    """A header's value as an MQTT string, if it can be one."""
    if value is None:
        return None
    text = value.decode(errors="surrogateescape")
    return text if is_string(text) else None


def decode_payload(data: bytes) -> Message:
    return Message(data)


def decode_with_properties(data: bytes) -> Message:
    reader = Reader(data, 0, len(data))
    key: bytes | None = None
    headers: messages.Headers = []
    for code, value in mqtt.read_properties(reader, PUBLISH).items:
        if isinstance(value, tuple):
            if value[0] == messages.X_KEY:
                key = value[1].encode()
            else:
                headers.append((value[0], value[1].encode()))
        elif not isinstance(value, int):
            encoded = value.encode() if isinstance(value, str) else value
            headers.append((_HEADER_NAMES[code], encoded))
    return Message(data[reader.at :], key, headers)


def own_properties(data: bytes) -> dict[str, bytes | int]:
    given = mqtt.read_properties(Reader(data, 0, len(data)), PUBLISH)
    indicator = given.number(mqtt.PAYLOAD_FORMAT, -1)
    return {} if indicator < 0 else {"payload_format": indicator}


def no_key(data: bytes) -> bytes | None:
    return None


codecs.key_readers[codecs.MQTT3] = no_key
codecs.decoders[codecs.MQTT3] = decode_payload
codecs.decoders[codecs.MQTT5] = decode_with_properties
codecs.property_readers[codecs.MQTT5] = own_properties
