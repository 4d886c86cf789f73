"""Frames that no stock client sends, and frames whose exact bytes or order matter."""

import struct

import pytest

from protocols.amqp.codec import methods as m
from protocols.amqp.codec.engine import encode_method
from protocols.amqp.codec.frames import BODY, HEARTBEAT, METHOD, frame, method_frame
from protocols.amqp.codec.properties import (
    APP_ID,
    DELIVERY_MODE,
    HEADERS,
    PERSISTENT,
    TRANSIENT,
    join_properties,
    split_properties,
)
from protocols.amqp.codec.reader import long_string
from protocols.amqp.codec.tables import decode_table, encode_table, join_table, split_table
from tests.amqp.test_codec import EVERY_ENTRY
from tests.amqp.wire import content_header

PUBLISH = method_frame(1, m.BasicPublish())
IMMEDIATE = method_frame(1, m.BasicPublish(immediate=True))
NOT_UTF8 = encode_method(m.QueueDeclare(queue="??")).replace(b"??", b"\xff\xfe")


def own(*values, id):
    return pytest.param(*values, id=id, marks=pytest.mark.own)


def with_headers(entries):
    return join_properties({HEADERS: entries})


@pytest.mark.parametrize(
    ("data", "code"),
    [
        pytest.param(frame(9, 1, b""), 501, id="unknown frame type"),
        pytest.param(method_frame(1, m.BasicQos())[:-1] + b"\0", 501, id="wrong end marker"),
        pytest.param(struct.pack(">BHI", BODY, 1, 2**32 - 1), 501, id="huge frame"),
        pytest.param(frame(METHOD, 1, b"\0\x32\0\x0a\0"), 501, id="cut method"),
        pytest.param(frame(METHOD, 1, NOT_UTF8), 501, id="name not UTF-8"),
        pytest.param(method_frame(1, m.BasicQosOk()), 503, id="a server's method"),
        pytest.param(method_frame(0, m.BasicQos()), 504, id="basic on channel 0"),
        pytest.param(method_frame(2, m.BasicQos()), 504, id="unopened channel"),
        pytest.param(method_frame(1, m.ChannelOpen()), 504, id="second channel.open"),
        pytest.param(frame(HEARTBEAT, 1, b""), 505, id="heartbeat on a channel"),
        pytest.param(content_header(0), 505, id="header with no method"),
        pytest.param(frame(BODY, 1, b"x"), 505, id="body with no method"),
        pytest.param(PUBLISH + PUBLISH, 505, id="method inside content"),
        own(PUBLISH + content_header(1) + frame(BODY, 1, b"xx"), 505, id="long body"),
        pytest.param(IMMEDIATE + content_header(0), 540, id="immediate"),
        pytest.param(method_frame(1, m.BasicQos(prefetch_size=1)), 540, id="prefetch size"),
        pytest.param(method_frame(1, m.BasicRecover(requeue=False)), 540, id="recover in place"),
        own(frame(METHOD, 1, b""), 501, id="empty method"),
        own(frame(METHOD, 1, b"\0\x3c\0\x50\0"), 501, id="cut ack"),
        own(frame(METHOD, 1, b"\0\x3c\0\x28\0\0\xff"), 501, id="cut publish"),
        own(PUBLISH + frame(2, 1, b""), 501, id="empty header"),
        own(PUBLISH + content_header(0, b"\x80\0\xff"), 501, id="cut property"),
        own(PUBLISH + content_header(0, with_headers(b"\1kZ")), 501, id="unknown field type"),
        own(frame(METHOD, 1, b"\0\x3c\0\x63"), 503, id="unknown method"),
    ],
)
def test_a_bad_frame_closes_its_connection_and_no_other(dial, server, wire, data, code):
    offender = dial(server).open()

    offender.write(data)

    assert offender.expect(m.ConnectionClose).reply_code == code
    assert wire.call(m.BasicQos()) == m.BasicQosOk()


@pytest.mark.own
def test_a_closed_connection_gives_back_its_messages_before_it_answers(dial, server, wire, queue):
    offender = dial(server).open()
    offender.publish(queue, b"m")
    offender.get(queue)

    offender.write(frame(9, 1, b""))
    offender.expect(m.ConnectionClose)

    assert wire.get(queue)[1] == b"m"
    offender.send(m.ConnectionCloseOk(), 0)
    assert offender.frame() is None


def test_a_repeated_consumer_tag_is_530(wire, queue):
    wire.call(m.BasicConsume(queue=queue, consumer_tag="c"))

    assert wire.call(m.BasicConsume(queue=queue, consumer_tag="c")).reply_code == 530


def test_the_broker_names_a_consumer_that_has_no_tag(wire, queue):
    assert wire.call(m.BasicConsume(queue=queue)).consumer_tag.startswith("amq.ctag-")


def test_line_breaks_are_taken_out_of_a_name(wire, name):
    assert wire.call(m.QueueDeclare(queue=f"{name}\r\nx")).queue == f"{name}x"


@pytest.mark.own
def test_every_field_type_arrives_byte_for_byte_even_beside_added_headers(wire, queue):
    arguments = {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": queue}
    first = wire.call(m.QueueDeclare(exclusive=True, arguments=arguments)).queue
    wire.publish(first, b"m", with_headers(EVERY_ENTRY))
    assert wire.get(first) == (with_headers(EVERY_ENTRY), b"m")

    wire.send(m.BasicReject(1))

    headers = split_table(split_properties(wire.get(queue)[0])[HEADERS])
    assert split_table(EVERY_ENTRY).items() < headers.items()


def test_a_header_that_is_not_utf8_keeps_its_bytes(wire, queue):
    properties = with_headers(b"\1kS" + long_string(b"\xff\xfe"))
    wire.publish(queue, b"m", properties)

    assert wire.get(queue) == (properties, b"m")


def test_arguments_of_rare_integer_types_work_and_survive_a_restart(dial, launch):
    arguments = {
        b"x-max-length": b"U\x00\x01",
        b"x-max-priority": b"s\x00\x05",
        b"x-expires": b"L" + (600_000).to_bytes(8),
    }
    plain = encode_method(m.QueueDeclare(queue="q", durable=True))
    declare = frame(METHOD, 1, plain[:-4] + long_string(join_table(arguments)))
    broker = launch()
    wire = dial(broker).open()
    wire.write(declare)
    wire.expect(m.QueueDeclareOk)

    broker.restart()

    wire = dial(broker).open()
    wire.write(wire.publication("q", b"dropped") + wire.publication("q", b"kept") + declare)
    assert wire.method() == m.QueueDeclareOk("q", message_count=1)


@pytest.mark.own
def test_bodies_are_split_and_headers_left_out_to_fit_a_small_frame_max(dial, server, wire, queue):
    reader = dial(server).open(frame_max=4096)
    reader.call(m.BasicConsume(queue=queue, no_ack=True))

    wire.publish(queue, bytes(10_000), with_headers(encode_table({"big": "x" * 5000, "small": 1})))

    reader.expect(m.BasicDeliver)
    properties, body = reader.content()  # which checks the size of each frame
    assert decode_table(split_properties(properties)[HEADERS]) == {"small": 1}
    assert body == bytes(10_000)


def test_frames_may_arrive_a_byte_at_a_time(wire, queue):
    for byte in wire.publication(queue, b"slow"):
        wire.write(bytes([byte]))

    assert wire.get(queue)[1] == b"slow"


def test_the_content_of_two_channels_may_interleave(wire, queue):
    wire.call(m.ChannelOpen(), 2)
    wire.call(m.ConfirmSelect(), 2)
    wire.send(m.BasicPublish(routing_key=queue))
    wire.write(content_header(4) + frame(BODY, 1, b"sl"))
    wire.publish(queue, b"quick", channel=2)
    wire.expect(m.BasicAck)
    wire.write(frame(BODY, 1, b"ow"))

    assert [wire.get(queue)[1] for _ in range(2)] == [b"quick", b"slow"]


def test_half_a_message_is_never_stored(dial, launch):
    broker = launch()
    quitter, wire = dial(broker).open(), dial(broker).open()
    quitter.call(m.QueueDeclare(queue="q", durable=True))
    quitter.write(quitter.publication("q", bytes(300_000))[:200_000])
    quitter.close()
    wire.call(m.ConfirmSelect())
    wire.publish("q", b"whole")
    wire.expect(m.BasicAck)

    broker.restart()

    wire = dial(broker).open()
    assert wire.get("q")[1] == b"whole"
    assert wire.call(m.BasicGet(queue="q")) == m.BasicGetEmpty()


def test_messages_that_differ_in_one_part_each_arrive_as_sent(wire, queue):
    wire.call(m.QueueBind(queue=queue, exchange="amq.direct", routing_key=queue))
    wire.call(m.BasicConsume(queue=queue, no_ack=True))
    first, second = (join_properties({APP_ID: app}) for app in (b"a", b"b"))
    sent = [
        ("", first, b"x"),
        ("", first, b"y"),
        ("", second, b"y"),
        ("", second, b"yy"),
        ("amq.direct", second, b"yy"),
        ("amq.direct", second, b""),
    ]

    wire.write(b"".join(wire.publication(queue, b, p, exchange=e) for e, p, b in sent))

    assert [(wire.expect(m.BasicDeliver).exchange, *wire.content()) for _ in sent] == sent


def test_an_unroutable_message_is_returned_before_it_is_confirmed(wire, name):
    wire.call(m.ConfirmSelect())

    wire.publish(name, b"m", mandatory=True)

    assert wire.expect(m.BasicReturn).reply_code == 312
    assert wire.content() == (b"\0\0", b"m")
    assert wire.method() == m.BasicAck(1)


@pytest.mark.parametrize("mode", [TRANSIENT, PERSISTENT])
def test_each_pipelined_publish_is_answered_once(wire, queue, mode):
    limit = {"x-max-length": 0, "x-overflow": "reject-publish"}
    full = wire.call(m.QueueDeclare(exclusive=True, arguments=limit)).queue
    wire.call(m.ConfirmSelect())
    keys = {tag: full if tag % 70 == 0 else queue for tag in range(1, 301)}

    properties = join_properties({DELIVERY_MODE: mode})
    wire.write(b"".join(wire.publication(key, b"m", properties) for key in keys.values()))

    while keys:
        answer = wire.method()
        earlier = [tag for tag in keys if answer.multiple and tag < answer.delivery_tag]
        for tag in [*earlier, answer.delivery_tag]:
            assert isinstance(answer, m.BasicNack if keys.pop(tag) == full else m.BasicAck)


def test_pipelined_requests_are_answered_in_order(wire, name):
    requests = [
        method_frame(1, m.QueueDeclare(queue=name, durable=True)),
        method_frame(1, m.ExchangeDeclare(exchange=name, durable=True, nowait=True)),
        method_frame(1, m.QueueBind(queue=name, exchange=name, routing_key="k")),
        wire.publication("k", b"m", exchange=name),
        method_frame(1, m.QueuePurge(queue=name)),
        method_frame(1, m.ChannelClose()),
    ]

    wire.write(b"".join(requests))

    answers = [m.QueueDeclareOk(name), m.QueueBindOk(), m.QueuePurgeOk(1), m.ChannelCloseOk()]
    assert [wire.method() for _ in answers] == answers


def test_what_arrives_on_a_channel_that_the_broker_is_closing_is_dropped(wire, queue):
    wire.call(m.ChannelOpen(), 2)
    assert wire.call(m.BasicAck(99)).reply_code == 406

    for late in (m.BasicAck(1), m.BasicNack(2), m.BasicReject(3), m.BasicQos()):
        wire.send(late)
    wire.publish(queue, b"late")
    wire.send(m.ChannelCloseOk())

    assert wire.call(m.BasicGet(queue=queue), 2) == m.BasicGetEmpty()
    assert wire.call(m.ChannelOpen()) == m.ChannelOpenOk()


def test_closes_that_cross_are_both_answered(wire):
    assert wire.call(m.BasicAck(99)).reply_code == 406

    assert wire.call(m.ChannelClose()) == m.ChannelCloseOk()
    wire.send(m.ChannelCloseOk())

    assert wire.call(m.ChannelOpen()) == m.ChannelOpenOk()


def test_a_delivery_cut_off_in_the_socket_is_requeued_once(dial, server, wire, queue):
    reader = dial(server).open()
    reader.call(m.BasicConsume(queue=queue))
    wire.publish(queue, bytes(8_000_000))
    reader.expect(m.BasicDeliver)

    reader.close()

    assert len(wire.get(queue, no_ack=True)[1]) == 8_000_000
    assert wire.call(m.BasicGet(queue=queue)) == m.BasicGetEmpty()


@pytest.mark.own
def test_flow_pauses_and_resumes_a_channels_deliveries(wire, queue):
    wire.call(m.BasicConsume(queue=queue))
    assert wire.call(m.ChannelFlow(False)) == m.ChannelFlowOk(False)
    wire.publish(queue, b"m")
    assert wire.call(m.QueueDeclare(queue=queue, passive=True)).message_count == 1

    assert wire.call(m.ChannelFlow(True)) == m.ChannelFlowOk(True)

    wire.expect(m.BasicDeliver)


def test_a_client_that_cannot_understand_a_cancel_is_not_sent_one(dial, server, wire, queue):
    old = dial(server).open(capabilities={})
    old.call(m.BasicConsume(queue=queue))

    wire.call(m.QueueDelete(queue=queue))

    assert old.call(m.BasicQos()) == m.BasicQosOk()
