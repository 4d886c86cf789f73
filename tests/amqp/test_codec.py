"""The codec, without a socket."""

import random
import struct
from decimal import Decimal

import msgspec
import pytest

from protocols.amqp.codec import methods, properties
from protocols.amqp.codec.engine import Method, decode_method, encode_method
from protocols.amqp.codec.errors import MalformedError, NestingError, UnknownMethodError
from protocols.amqp.codec.frames import content_frames, method_frame
from protocols.amqp.codec.properties import join_properties, split_properties
from protocols.amqp.codec.reader import clipped, long_string
from protocols.amqp.codec.tables import (
    Timestamp,
    decode_field,
    decode_table,
    encode_field,
    encode_table,
    join_table,
    split_table,
)

EVERY_FIELD = {
    b"t\x01": True,
    b"b\xff": -1,
    b"B\xff": 255,
    b"s\xff\xfe": -2,
    b"U\xff\xfd": -3,
    b"u\xff\xff": 65535,
    b"I\xff\xff\xff\xfc": -4,
    b"i\xff\xff\xff\xff": 2**32 - 1,
    b"l" + struct.pack(">q", -(2**40)): -(2**40),
    b"L" + struct.pack(">q", 2**40): 2**40,
    b"f" + struct.pack(">f", 1.5): 1.5,
    b"d" + struct.pack(">d", 0.1): 0.1,
    b"D\x02\x00\x00\x01\x3a": Decimal("3.14"),
    b"S\x00\x00\x00\x02\xc3\xa9": "é",
    b"S\x00\x00\x00\x02\xff\xfe": b"\xff\xfe",
    b"x\x00\x00\x00\x01a": b"a",
    b"T" + struct.pack(">Q", 2**60): Timestamp(2**60),
    b"A\x00\x00\x00\x03b\x01V": [1, None],
    b"F\x00\x00\x00\x04\x01kt\x00": {"k": False},
    b"V": None,
}
EVERY_ENTRY = join_table({b"%d" % n: field for n, field in enumerate(EVERY_FIELD)})


def nested(levels):
    table = {}
    for _ in range(levels - 1):
        table = {"k": table}
    return table


@pytest.mark.parametrize(("field", "value"), EVERY_FIELD.items())
def test_each_field_type_decodes_as_deployed_clients_mean_it(field, value):
    assert decode_field(field) == value
    assert type(decode_field(field)) is type(value)


def test_a_table_that_is_split_and_joined_keeps_every_byte():
    assert join_table(split_table(EVERY_ENTRY)) == EVERY_ENTRY


def test_the_brokers_own_values_survive_a_round_trip():
    table = {"a": [1, 2.5, "x", b"\xff", None], "b": {"c": True, "d": Timestamp(7)}}

    assert decode_table(encode_table(table)) == table


def test_the_brokers_own_integers_are_never_short():
    assert encode_field(128) == b"l" + struct.pack(">q", 128)


@pytest.mark.parametrize(
    "entries",
    [
        b"\x01kS\xff\xff\xff\xff",
        b"\x01kZ",
        b"\x05k",
        b"\x01kI\x00",
        b"\x01kA\x00\x00\x00\x02I\x00\x00\x00\x00",
    ],
    ids=["long length", "unknown type", "long name", "cut number", "item leaves its array"],
)
@pytest.mark.parametrize("read", [split_table, decode_table])
def test_a_malformed_table_is_refused(read, entries):
    with pytest.raises(MalformedError):
        read(entries)


def test_nesting_is_limited():
    assert decode_table(encode_table(nested(4)), depth=4) == nested(4)
    with pytest.raises(NestingError):
        decode_table(encode_table(nested(5)), depth=4)


def test_a_method_is_laid_out_as_the_specification_says():
    declare = methods.QueueDeclare(queue="q", durable=True, auto_delete=True, arguments={"a": True})
    payload = b"\x00\x32\x00\x0a" + b"\x00\x00" + b"\x01q" + b"\x0a" + long_string(b"\x01at\x01")

    assert method_frame(3, declare) == b"\x01\x00\x03" + long_string(payload) + b"\xce"
    assert decode_method(payload) == declare
    assert declare.spelled() == "queue.declare"


@pytest.mark.parametrize("kind", Method.__subclasses__())
def test_every_method_survives_a_round_trip(kind):
    chance = random.Random(kind.__name__)
    samples = {bool: [True, False], int: [1, 255], str: ["é"], bytes: [b"\xff"], dict: [{"k": 1}]}
    method = kind(*(chance.choice(samples[type(v)]) for v in msgspec.structs.astuple(kind())))

    assert decode_method(encode_method(method)) == method


def test_an_unknown_method_is_named():
    with pytest.raises(UnknownMethodError, match=r"60\.99"):
        decode_method(b"\x00\x3c\x00\x63")


def test_properties_keep_their_wire_order_whatever_order_they_were_set_in():
    given = {
        properties.APP_ID: b"app",
        properties.TIMESTAMP: bytes(8),
        properties.PRIORITY: b"\x05",
        properties.HEADERS: b"\x01kV",
        properties.CONTENT_TYPE: b"a/b",
    }
    raw = b"\xa8\x48" + b"\x03a/b" + long_string(b"\x01kV") + b"\x05" + bytes(8) + b"\x03app"

    assert join_properties(given) == raw
    assert split_properties(raw) == given


def test_damaged_input_raises_only_the_codecs_own_error():
    chance = random.Random(1)
    declare = encode_method(methods.QueueDeclare())[:-4] + long_string(EVERY_ENTRY)
    header = join_properties({properties.HEADERS: EVERY_ENTRY, properties.TYPE: b"t"})
    refused = 0
    for decode, valid in [(decode_method, declare), (split_properties, header)] * 1000:
        damaged = bytearray(valid)
        damaged[chance.randrange(len(damaged))] = chance.randrange(256)
        try:
            decode(bytes(damaged))
        except MalformedError:
            refused += 1

    assert 0 < refused < 2000


@pytest.mark.parametrize(("size", "frames"), [(0, 0), (4088, 1), (4089, 2)])
def test_a_body_is_cut_to_fit_frame_max(size, frames):
    assert content_frames(1, b"\x00\x00", b"x" * size, 4096).count(b"\x03\x00\x01") == frames


def test_a_long_text_is_clipped_between_characters():
    assert clipped("é" * 200) == "é" * 126 + "..."
