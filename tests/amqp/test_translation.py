"""Between AMQP's properties and the neutral message."""

import struct

import pytest

from broker.messages.message import Message
from protocols.amqp.codec import properties as p
from protocols.amqp.codec.tables import Timestamp, decode_table, encode_field, encode_table
from protocols.amqp.translation import from_neutral, key_of, to_neutral, typed_fields


def stored(properties, body=b"body"):
    return p.join_properties(properties) + body


def test_the_mapped_fields_go_there_and_back():
    properties = {
        p.CONTENT_TYPE: b"text/plain",
        p.HEADERS: encode_table({"h": "v", "x-key": "k"}),
        p.DELIVERY_MODE: p.PERSISTENT,
        p.CORRELATION_ID: b"c",
        p.REPLY_TO: b"r",
        p.TIMESTAMP: (1_700_000_000).to_bytes(8),
    }
    headers = {"h": b"v", "content-type": b"text/plain", "correlation-id": b"c", "reply-to": b"r"}
    message = Message(b"body", b"k", list(headers.items()), 1_700_000_000_000)

    assert to_neutral(stored(properties)) == message
    assert key_of(stored(properties)) == b"k"
    assert from_neutral(message, durable=True) == properties


@pytest.mark.parametrize(
    ("field", "text"),
    [
        (encode_field(True), b"true"),
        (b"s\xff\xfe", b"-2"),
        (encode_field(0.1), b"0.1"),
        (b"d" + struct.pack(">d", float("inf")), b"inf"),
        (b"D\x02\x00\x00\x01\x3a", b"3.14"),
        (encode_field(Timestamp(7)), b"7"),
        (encode_field(b"\xff"), b"\xff"),
        (encode_field(None), None),
        (encode_field({"a": [1, "b", None, Timestamp(7)]}), b'{"a":[1,"b",null,7]}'),
    ],
)
def test_typed_values_become_text(field, text):
    assert to_neutral(stored({p.HEADERS: b"\1h" + field})).headers == [("h", text)]


def test_a_header_whose_name_is_not_text_is_left_out():
    assert to_neutral(stored({p.HEADERS: b"\1\xffV"})).headers == []


@pytest.mark.parametrize("value", [b"\xff", b"x" * 256])
def test_what_a_property_cannot_hold_stays_a_header(value):
    properties = from_neutral(Message(b"", None, [("correlation-id", value)]), durable=False)

    assert p.CORRELATION_ID not in properties
    assert to_neutral(stored(properties)).header("correlation-id") == value


def test_a_name_too_long_is_left_out_and_the_last_of_a_name_counts():
    headers = [("n" * 256, b"v"), ("twice", b"1"), ("twice", b"2"), ("null", None)]

    properties = from_neutral(Message(None, None, headers), durable=False)

    assert decode_table(properties[p.HEADERS]) == {"twice": "2", "null": None}


@pytest.mark.parametrize("timestamp", [-1, -5000, 2**62])
def test_a_timestamp_that_is_no_date_is_left_out(timestamp):
    assert p.TIMESTAMP not in from_neutral(Message(b"", timestamp=timestamp), durable=False)
    assert to_neutral(stored({p.TIMESTAMP: b"\xff" * 8})).timestamp == -1


def test_exchanges_see_typed_headers_and_hashable_properties():
    properties = {p.HEADERS: encode_table({"n": 1, "t": Timestamp(7)}), p.MESSAGE_ID: b"m"}

    assert typed_fields(stored(properties)) == {"n": 1, "t": 7, "\0message_id": b"m"}
