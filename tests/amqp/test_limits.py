"""Each stated limit refuses the client that passes it, by name, while another is served."""

import struct

import pytest

from compat.launched import Launched
from protocols.amqp.codec import methods as m
from protocols.amqp.codec.frames import BODY, METHOD, frame, method_frame
from protocols.amqp.codec.properties import HEADERS, join_properties
from protocols.amqp.codec.tables import encode_table
from tests.amqp.test_codec import nested
from tests.amqp.wire import content_header

pytestmark = pytest.mark.own

LIMITS = """
amqp_max_channels = 2
amqp_max_consumers = 2
amqp_max_table_depth = 4
amqp_max_pending_bytes = 10000
max_message_bytes = 8000
max_login_bytes = 4096
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Launched(tmp_path_factory.mktemp("limits"), ["--memory"], LIMITS) as broker:
        yield broker


@pytest.fixture(autouse=True)
def bystander(dial, server):
    wire = dial(server).open()
    yield
    assert wire.call(m.BasicQos()) == m.BasicQosOk()


def assert_closed(wire, kind, code, setting):
    close = wire.expect(kind)
    assert close.reply_code == code
    assert setting in close.reply_text


def test_a_frame_before_login(dial, server):
    wire = dial(server)
    wire.greet()

    wire.write(struct.pack(">BHI", METHOD, 0, 4097))

    assert_closed(wire, m.ConnectionClose, 501, "max_login_bytes")


def test_a_frame_after_login(wire):
    wire.write(struct.pack(">BHI", METHOD, 1, 131073))

    assert_closed(wire, m.ConnectionClose, 501, "amqp_max_frame_bytes")


def test_a_message(wire):
    wire.publish("", bytes(8001))

    assert_closed(wire, m.ChannelClose, 406, "max_message_bytes")


def test_a_message_whose_body_never_comes(wire):
    wire.write(method_frame(1, m.BasicPublish()) + content_header(2**64 - 1))

    assert_closed(wire, m.ChannelClose, 406, "max_message_bytes")


def test_channels(wire):
    assert wire.call(m.ChannelOpen(), 2) == m.ChannelOpenOk()

    wire.send(m.ChannelOpen(), 3)

    assert_closed(wire, m.ConnectionClose, 530, "amqp_max_channels")


def test_consumers(wire, queue):
    for _ in range(3):
        wire.send(m.BasicConsume(queue=queue, nowait=True))

    assert_closed(wire, m.ConnectionClose, 530, "amqp_max_consumers")


def test_nested_arguments(wire):
    assert wire.call(m.QueueDeclare(exclusive=True, arguments=nested(4))).queue

    wire.send(m.QueueDeclare(arguments=nested(5)))

    assert_closed(wire, m.ConnectionClose, 501, "amqp_max_table_depth")


def test_nested_headers(wire):
    wire.publish("", properties=join_properties({HEADERS: encode_table(nested(5))}))

    assert_closed(wire, m.ConnectionClose, 501, "amqp_max_table_depth")


def test_an_open_transaction(wire, queue):
    wire.call(m.TxSelect())
    for ending in (m.TxCommit(), m.TxRollback()):  # each frees what the transaction held
        wire.publish(queue, bytes(6000))
        wire.call(ending)

    wire.publish(queue, bytes(6000))
    assert wire.call(m.BasicQos()) == m.BasicQosOk()
    wire.publish(queue, bytes(6000))

    assert_closed(wire, m.ChannelClose, 406, "amqp_max_pending_bytes")


def test_half_sent_messages(wire):
    wire.call(m.ChannelOpen(), 2)

    for channel in (1, 2):
        wire.send(m.BasicPublish(), channel)
        wire.write(content_header(6000, channel=channel) + frame(BODY, channel, b"x"))

    assert_closed(wire, m.ChannelClose, 406, "amqp_max_pending_bytes")


def test_a_consumer_that_does_not_read_leaves_the_backlog_in_the_queue(dial, server, wire, queue):
    dial(server).open().call(m.BasicConsume(queue=queue, no_ack=True))

    wire.write(wire.publication(queue, bytes(8000)) * 4000)

    assert wire.call(m.QueueDeclare(queue=queue, passive=True)).message_count > 2000


def test_tags_that_have_timed_out_by_the_thousand_may_still_be_acknowledged(wire, name):
    arguments = {"x-ack-timeout": 1, "x-delivery-limit": 49}
    wire.call(m.QueueDeclare(queue=name, arguments=arguments))
    wire.call(m.BasicConsume(queue=name))
    wire.write(wire.publication(name) * 100)
    for _ in range(5000):
        wire.expect(m.BasicDeliver)
        wire.content()

    wire.send(m.BasicAck(1))
    wire.send(m.BasicAck(5000, multiple=True))

    assert wire.call(m.BasicQos()) == m.BasicQosOk()
