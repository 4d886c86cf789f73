"""Arguments, headers, keys and properties that are unusual, and that RabbitMQ takes."""

import pytest

from protocols.amqp.codec import methods as m
from protocols.amqp.codec import properties as p
from protocols.amqp.codec.binary_keys import decode_key, encode_key
from protocols.amqp.codec.engine import encode_method
from protocols.amqp.codec.reader import long_string
from protocols.amqp.codec.tables import encode_field, text_field
from tests.amqp.wire import header_properties, with_arguments

LONG_MAX = 2**63 - 1
QUORUM = {"x-queue-type": "quorum"}
STREAM = {"x-queue-type": "stream"}
BINARY_KEYS = [b"\xff\xfe", b"a.\x80.\xc3\xa9", b"\xed\xa0\x80", b"\xff" * 255]


def declare(wire, name, arguments):
    return wire.call(m.QueueDeclare(queue=name, durable=True, arguments=arguments))


def routed(wire, exchange, key="", properties=b"\0\0"):
    wire.publish(key, properties=properties, exchange=exchange, mandatory=True)
    wire.send(m.AccessRequest())
    return len(wire.until(m.AccessRequestOk)) == 1


@pytest.mark.parametrize(
    "arguments",
    [
        {"x-max-length": LONG_MAX, "x-max-length-bytes": LONG_MAX},
        {"x-queue-type": "undefined"},
        *(QUORUM | {"x-delivery-limit": limit} for limit in (LONG_MAX, -5, 2.0, "3", None)),
        STREAM | {"x-max-age": "123456789012s"},
    ],
    ids=str,
)
def test_a_queue_with_odd_arguments_is_declared_twice_and_works(wire, name, arguments):
    assert [declare(wire, name, arguments).queue for _ in range(2)] == [name, name]

    wire.call(m.BasicQos(0, 1))
    wire.publish(name)
    offset = {"x-stream-offset": "first"} if "x-max-age" in arguments else {}
    wire.send(m.BasicConsume(queue=name, arguments=offset))

    assert wire.until(m.BasicDeliver)[-1].routing_key == name


@pytest.mark.parametrize(
    ("first", "foreign"), [({}, {"x-max-age": "1D"}), (STREAM, {"x-max-length": 3})], ids=str
)
def test_another_types_argument_is_ignored_once_the_queue_exists(wire, name, first, foreign):
    declare(wire, name, first)

    assert declare(wire, name, first | foreign).queue == name


@pytest.mark.parametrize("offset", [-1, b"first", "999999999999s"])
def test_an_odd_stream_offset_starts_at_the_beginning(wire, name, offset):
    declare(wire, name, STREAM)
    wire.call(m.ConfirmSelect())
    wire.call(m.BasicQos(0, 1))
    wire.publish(name, b"oldest")
    wire.expect(m.BasicAck)

    wire.call(m.BasicConsume(queue=name, arguments={"x-stream-offset": offset}))

    wire.expect(m.BasicDeliver)
    assert wire.content()[1] == b"oldest"


def test_a_quorum_queue_ignores_a_consumers_exclusive_flag(wire, name):
    declare(wire, name, QUORUM)

    answers = [wire.call(m.BasicConsume(0, name, tag, exclusive=True)) for tag in "ab"]

    assert answers == [m.BasicConsumeOk("a"), m.BasicConsumeOk("b")]


@pytest.mark.parametrize(
    ("bound", "sent", "matches"),
    [
        (encode_field("pdf"), encode_field(b"pdf"), True),
        (encode_field(b"pdf"), encode_field("pdf"), True),
        (text_field(b"\xff"), encode_field(b"\xff"), True),
        (encode_field(1), b"b\1", True),
        (encode_field(1.5), b"f\x3f\xc0\0\0", True),
        (encode_field(None), encode_field(7), True),
        (encode_field("pdf"), encode_field(b"PDF"), False),
        (encode_field(1), encode_field("1"), False),
        (encode_field(1), encode_field(1.0), False),
        (encode_field(1), encode_field(True), False),
        (encode_field(["a"]), encode_field([b"a"]), False),
    ],
)
def test_a_header_matches_by_value_within_a_family_of_types(wire, queue, bound, sent, matches):
    wire.call(m.ExchangeDeclare(exchange=queue, type="headers"))
    wire.write(with_arguments(m.QueueBind(queue=queue, exchange=queue), {b"kind": bound}))
    wire.expect(m.QueueBindOk)

    assert routed(wire, queue, properties=header_properties({b"kind": sent})) is matches


@pytest.mark.parametrize("raw", BINARY_KEYS)
def test_a_routing_key_that_is_not_utf_8_arrives_as_it_was_sent(wire, queue, raw):
    wire.call(m.ExchangeDeclare(exchange=queue, type="topic"))
    wire.call(m.QueueBind(queue=queue, exchange=queue, routing_key="#"))
    address = bytes([len(queue)]) + queue.encode() + bytes([len(raw)]) + raw
    assert address in encode_method(m.BasicPublish(0, queue, decode_key(raw)))
    assert routed(wire, queue, decode_key(raw))

    for request in (m.BasicGet(queue=queue), m.BasicConsume(queue=queue, nowait=True)):
        wire.pipeline(m.BasicNack(0, multiple=True, requeue=True), request)
        assert address in wire.frame()[1]
        wire.content()


@pytest.mark.parametrize(("start", "matches"), [(b"S\0\0\0\3\xff", True), (b"x\0\0\0\3b", False)])
def test_a_cc_key_need_not_be_utf_8_but_must_be_a_string(wire, queue, start, matches):
    wire.call(m.ExchangeDeclare(exchange=queue, type="topic"))
    wire.call(m.QueueBind(queue=queue, exchange=queue, routing_key="*.a"))
    copies = header_properties({b"CC": b"A" + long_string(start + b".a")})

    assert routed(wire, queue, "elsewhere", copies) is matches


@pytest.mark.own
@pytest.mark.parametrize("raw", [*BINARY_KEYS, "é.ff".encode(), b""])
def test_a_binary_key_is_valid_text_inside_the_broker(raw):
    assert encode_key(decode_key(raw).encode().decode()) == raw


def test_unused_property_flags_are_cleared(wire, queue):
    wire.publish(queue, b"m", b"\x10\x03\x02")

    assert wire.get(queue) == (b"\x10\x00\x02", b"m")


@pytest.mark.parametrize("expiration", [b"-0", b"+5", b"007"])
def test_an_expiration_may_have_a_sign_or_leading_zeros(wire, queue, expiration):
    assert routed(wire, "", queue, p.join_properties({p.EXPIRATION: expiration}))


def test_an_empty_alternate_exchange_is_none(wire, queue):
    wire.call(m.ExchangeDeclare(exchange=queue, arguments={"alternate-exchange": ""}))

    assert not routed(wire, queue, key=queue)


def test_a_hash_exchange_is_redeclared_without_its_arguments_and_takes_a_signed_weight(wire, queue):
    for arguments in ({"hash-header": "h"}, {}):
        request = m.ExchangeDeclare(exchange=queue, type="x-consistent-hash", arguments=arguments)
        assert wire.call(request) == m.ExchangeDeclareOk()

    wire.call(m.QueueBind(queue=queue, exchange=queue, routing_key="+1"))

    assert routed(wire, queue, properties=header_properties({b"h": encode_field("x")}))


def test_a_name_of_only_line_breaks_does_not_stand_for_the_last_queue(wire, queue):
    wire.call(m.QueueDelete(queue="\n"))

    assert wire.call(m.QueueDeclare(queue=queue, passive=True)) == m.QueueDeclareOk(queue)
