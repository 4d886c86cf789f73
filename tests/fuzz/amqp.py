"""AMQP connections, and field tables on their own."""

import struct

from protocols.amqp.codec import frames
from protocols.amqp.codec import methods as m
from protocols.amqp.codec import properties as p
from protocols.amqp.codec.errors import MalformedError
from protocols.amqp.codec.tables import (
    Timestamp,
    decode_table,
    encode_table,
    join_table,
    split_table,
)
from protocols.amqp.translation import plain_table
from tests.fuzz.stage import AMQP_OPENING, UNFRAMED, converse
from tests.fuzz.target import joined

VALUES = {"s": "text", "n": 5, "t": True, "f": 1.5, "x": b"\xff", "v": None, "T": Timestamp(1)}
RARE_TYPES = b"\1ab\xff\1bB\1\1cs\0\1\1du\0\1\1eI\0\0\0\1\1fi\0\0\0\1\1gf\x3f\0\0\0\1hD\2\0\0\1\0"
DEATH = {"queue": "a", "reason": "expired", "count": 1, "time": Timestamp(1), "routing-keys": ["a"]}


def check_frames(data):
    converse("amqp", data, _framed)


def _framed(part):
    """A part is a frame's type, its channel in one byte, and its payload."""
    if len(part) < 2 or part.startswith(b"AMQP"):
        return part
    return frames.frame(part[0], part[1], part[2:])


def _part(frame):
    return frame if frame == frames.PROTOCOL_HEADER else frame[:1] + frame[2:3] + frame[7:-1]


def _publish(key, exchange="", **headers):
    properties = {
        p.CONTENT_TYPE: b"text/plain",
        p.HEADERS: encode_table(headers) + RARE_TYPES,
        p.DELIVERY_MODE: p.PERSISTENT,
        p.PRIORITY: b"\1",
        p.CORRELATION_ID: b"id",
        p.REPLY_TO: b"back",
        p.EXPIRATION: b"3000",
        p.TIMESTAMP: struct.pack(">Q", 1_800_000_000),
    }
    return [
        frames.method_frame(1, m.BasicPublish(exchange=exchange, routing_key=key, mandatory=True)),
        frames.header_frame(1, p.join_properties(properties), 4),
        frames.frame(frames.BODY, 1, b"body"),
    ]


def _scripts():
    dying = {"x-dead-letter-exchange": "amq.topic", "x-message-ttl": 100, "x-max-priority": 2}
    limited = {"x-max-length": 1, "x-overflow": "reject-publish-dlx", "x-expires": 2000}
    retried = {"x-delivery-limit": 1, "x-redelivery-delay": 9, "x-redelivery-backoff": 1.5}
    retried |= {"x-ack-timeout": 500, "x-dead-message-queue": "q"}
    yield [m.ConfirmSelect(), *_publish("a.b", "amq.topic", **VALUES, nested=[VALUES])]
    yield _publish("q", **{"x-delay": 50, "x-tags": "a", "x-key": "k", "CC": ["a"], "BCC": ["b"]})
    for arguments in (dying, dying | limited, retried):
        yield [
            m.QueueDeclare(queue="a", durable=True, arguments=arguments),
            *_publish("a", **{"x-death": [DEATH], "x-dmq-eligible": True}) * 2,
            m.BasicGet(queue="a"),
            m.BasicNack(1, True, True),
            m.BasicConsume(queue="a", consumer_tag="c", arguments={"x-priority": 1}),
            m.BasicRecover(True),
            m.BasicCancel("c"),
        ]
    for kind in ("direct", "topic", "headers", "x-consistent-hash", "x-delayed-message"):
        arguments = {"x-delayed-type": "topic"} if "delayed" in kind else {}
        yield [
            m.ExchangeDeclare(exchange="e", type=kind, durable=True, arguments=arguments),
            m.QueueBind(queue="q", exchange="e", routing_key="1", arguments={"x-match": "any"}),
            m.ExchangeBind(destination="amq.topic", source="e", routing_key="2", arguments=VALUES),
            *_publish("1", "e", n=5),
            m.ExchangeDelete(exchange="e"),
        ]
    yield [m.TxSelect(), *_publish("q"), m.BasicGet(queue="q"), m.BasicAck(1), m.TxCommit()]
    for offset in ("first", 1, Timestamp(1), "1h"):
        stream = {"x-queue-type": "stream", "x-max-age": "1D"}
        yield [
            m.QueueDeclare(queue="s", durable=True, arguments=stream),
            *_publish("s"),
            m.BasicQos(0, 2),
            m.BasicConsume(queue="s", arguments={"x-stream-offset": offset}),
            m.BasicAck(1),
        ]
    yield [m.QueuePurge(queue="q"), m.ChannelFlow(False), m.ChannelClose(200, "done")]


def conversations():
    seeds = [bytes([UNFRAMED]) + b"".join([*AMQP_OPENING, *_publish("q")])]
    for script in _scripts():
        sent = [s if isinstance(s, bytes) else frames.method_frame(1, s) for s in script]
        seeds.append(b"\0" + joined(*map(_part, AMQP_OPENING + sent)))
    return seeds


def check_table(data):
    """Splitting and decoding accept the same bytes, and agree on what they mean."""
    outcomes = []
    for read in (decode_table, lambda raw: decode_table(join_table(split_table(raw)))):
        try:
            outcomes.append(repr(plain_table(read(data))))
        except MalformedError:
            outcomes.append(None)
    assert outcomes[0] == outcomes[1]


def tables():
    return [RARE_TYPES, encode_table(VALUES), encode_table({"a": [VALUES, [1]], "b": VALUES})]
