"""Well-formed requests in no sensible order are answered or refused, and never break the broker."""

import os
import random

import msgspec

from broker.arguments import POLICY_FIELDS
from protocols.amqp.codec import methods as m
from protocols.amqp.codec import properties as p
from protocols.amqp.codec.frames import method_frame
from protocols.amqp.codec.tables import Timestamp, encode_table
from protocols.amqp.method_handlers import HANDLERS

REQUESTS = int(os.environ.get("AMQP_REQUESTS", "3000"))
# An access.request marks the end of the answers, so it is not among the random ones.
KINDS = [kind for kind in HANDLERS if kind is not m.AccessRequest]
KINDS += [m.BasicAck, *[m.QueueDeclare, m.BasicConsume] * 3]
NAMES = ["", "a", "a", "b", "b", "s", "#", "1", "amq.topic", "amq.mesh", "amq.rabbitmq.reply-to"]
TYPES = ["direct", "fanout", "topic", "headers", "x-consistent-hash", "x-delayed-message"]
KEYS = [*POLICY_FIELDS, "x-priority", "x-stream-offset", "x-match"]
KEYS += ["x-delayed-type", "alternate-exchange", "x-delay", "x-tags", "x-key", "CC", "BCC"]
VALUES = [0, 1, 5, -1, 2**63 - 1, True, None, float("inf"), b"\xff", ["a"], {"k": Timestamp(1)}]
VALUES += [Timestamp(2**64 - 1), "a", "b", "first", "1h", "topic"]
STREAM = m.QueueDeclare(queue="s", durable=True, arguments={"x-queue-type": "stream"})


def table(chance):
    return {chance.choice(KEYS): chance.choice(VALUES) for _ in range(chance.choice([0, 0, 1, 2]))}


def field(chance, name, default):
    if name == "type":
        return chance.choice(TYPES)
    if isinstance(default, bool):
        return chance.random() < 0.25
    if isinstance(default, int):
        return 0 if name == "prefetch_size" else chance.randrange(3)
    return table(chance) if isinstance(default, dict) else chance.choice(NAMES)


def request(chance, wire):
    if chance.random() < 0.3:
        properties = {p.HEADERS: encode_table(table(chance)), p.PRIORITY: chance.randbytes(1)}
        key, exchange = chance.choice(NAMES), chance.choice(["", *NAMES])
        return wire.publication(key, b"m", p.join_properties(properties), exchange=exchange)
    kind = chance.choice(KINDS)
    fields = msgspec.structs.asdict(kind())
    return method_frame(1, kind(*(field(chance, name, value) for name, value in fields.items())))


def survived(wire):
    """Whether the connection outlives what was sent. A channel that does not is reopened."""
    wire.send(m.AccessRequest())
    while True:
        method = wire.method()
        if isinstance(method, m.BasicDeliver | m.BasicGetOk | m.BasicReturn):
            wire.content()
        elif isinstance(method, m.ChannelClose):
            wire.send(m.ChannelCloseOk())
            return wire.call(m.ChannelOpen()) == m.ChannelOpenOk()
        elif isinstance(method, m.ConnectionClose | m.ChannelCloseOk | m.AccessRequestOk):
            return isinstance(method, m.AccessRequestOk)


def test_no_request_causes_an_internal_error(dial, launch):
    broker, chance = launch(), random.Random(1)
    wire = None
    for _ in range(REQUESTS):
        if wire is None:
            wire = dial(broker).open()
            wire.write(method_frame(1, STREAM) + method_frame(1, m.BasicQos(0, 2)))
            survived(wire)
        wire.write(request(chance, wire))
        if not survived(wire):
            wire.close()
            wire = None

    assert broker.stop() == 0
    assert "Traceback" not in broker.log()
