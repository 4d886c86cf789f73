"""Checks a published message's properties, and reads those that affect its delivery."""

from __future__ import annotations

from typing import TYPE_CHECKING, Final

from msgspec.structs import replace

from broker.arguments import MAX_TTL_MS
from broker.messages import (
    DURABLE,
    USUAL,
    X_DELAY,
    X_DMQ_ELIGIBLE,
    X_TAGS,
    DeliveryProperties,
    props_of,
)
from protocols.amqp.codec.binary_keys import MARK, decode_key
from protocols.amqp.codec.properties import (
    DELIVERY_MODE,
    EXPIRATION,
    HEADERS,
    PRIORITY,
    REPLY_TO,
    TRANSIENT,
    UNUSED_FLAGS,
    USER_ID,
    Properties,
    join_properties,
    split_properties,
)
from protocols.amqp.codec.reader import SHORT_STRING_MAX
from protocols.amqp.codec.tables import Fields, decode_field, join_table, split_table
from protocols.amqp.direct_replies import REPLY_QUEUE
from protocols.amqp.errors import precondition

if TYPE_CHECKING:
    from protocols.amqp.channel import Channel

CC: Final = b"CC"
BCC: Final = b"BCC"
_REPLY_QUEUE: Final = REPLY_QUEUE.encode()
_INSTRUCTIONS: Final = {name.encode(): name for name in (X_DELAY, X_DMQ_ELIGIBLE, X_TAGS)}


class Content:
    """The properties to keep, and the core's reading of them."""

    def __init__(self, properties: bytes, flags: int, props: DeliveryProperties) -> None:
        self.properties = properties
        self.flags = flags
        self.props = props


BARE: Final = Content(b"\0\0", DURABLE, USUAL)


def read_content(raw: bytes, user_name: str | None, depth: int, channel: Channel | None) -> Content:
    """Checks every byte, so that nothing is stored that would break the client who reads it.

    A `user_id` must be the `user_name`, unless that is None.
    """
    properties = split_properties(raw)
    if raw[1] & UNUSED_FLAGS:
        raw = join_properties(properties)
    props = USUAL
    if USER_ID in properties and user_name is not None:
        _check_user(properties[USER_ID], user_name)
    priority = properties[PRIORITY][0] if PRIORITY in properties else 0
    if priority or EXPIRATION in properties:
        props = DeliveryProperties(priority, _expiration(properties))
    if HEADERS in properties:
        fields = split_table(properties[HEADERS], depth)
        props = _follow_headers(fields, props)
        if fields.pop(BCC, None) is not None:
            properties[HEADERS] = join_table(fields)
            raw = join_properties(properties)
    if REPLY_TO in properties and properties[REPLY_TO] == _REPLY_QUEUE:
        if channel is None:
            raise precondition("fast reply consumer does not exist")
        properties[REPLY_TO] = channel.consumers.reply_address().encode()
        raw = join_properties(properties)
    transient = DELIVERY_MODE in properties and properties[DELIVERY_MODE] == TRANSIENT
    return Content(raw, 0 if transient else DURABLE, props)


def _check_user(claimed: bytes, actual: str) -> None:
    if claimed != actual.encode():
        name = claimed.decode(errors="replace")
        raise precondition(
            f"user_id property set to '{name}' but authenticated user was '{actual}'"
        )


def _expiration(properties: Properties) -> int | None:
    text = properties.get(EXPIRATION)
    if text is None:
        return None
    digits = text[1:] if text.startswith((b"+", b"-")) else text
    if not digits.isdigit() or not 0 <= int(text) <= MAX_TTL_MS:
        raise precondition(
            f"invalid expiration '{text.decode(errors='replace')}': "
            f"it must be a whole number of milliseconds from 0 to {MAX_TTL_MS}"
        )
    return int(text)


def _follow_headers(fields: Fields, props: DeliveryProperties) -> DeliveryProperties:
    if CC in fields or BCC in fields:
        props = replace(props, copies=_keys(fields, CC), blind_copies=_keys(fields, BCC))
    given = {
        name: decode_field(fields[raw]) for raw, name in _INSTRUCTIONS.items() if raw in fields
    }
    return props_of(given, props)


def _keys(fields: Fields, header: bytes) -> tuple[str, ...]:
    """Items that could not be routing keys are passed over, as RabbitMQ passes them over."""
    keys = decode_field(fields[header]) if header in fields else []
    if not isinstance(keys, list):
        raise precondition(f"invalid message: the {header.decode()} header must be an array")
    short = [key for key in keys if isinstance(key, str | bytes) and len(key) <= SHORT_STRING_MAX]
    return tuple(key if isinstance(key, str) else decode_key(key) for key in short if _is_key(key))


def _is_key(item: str | bytes) -> bool:
    """A long string is decoded as bytes only if it is not UTF-8. Other bytes were a byte array."""
    return isinstance(item, str) or MARK in decode_key(item)
