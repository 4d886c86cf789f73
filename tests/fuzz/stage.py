"""A node in memory with other clients on it, to which one connection sends the fuzzer's bytes."""

import logging
from contextlib import contextmanager
from types import SimpleNamespace

from protocols.amqp.adapter import AmqpAdapter
from protocols.amqp.codec import frames
from protocols.amqp.codec import methods as m
from protocols.amqp.settings import AmqpSettings
from protocols.kafka.adapter import KafkaAdapter
from protocols.kafka.settings import KafkaSettings
from protocols.listener import Listener
from tests.fuzz.target import SEPARATOR
from tests.kafka.batches import records
from tests.kafka.test_records import wire_batch
from tests.mqtt.rig import Pipe, Rig

# The bits of an input's first byte.
UNFRAMED = 1  # the rest is sent as it is
TRICKLED = 2  # a few bytes at a time
CRASH = 4  # the node crashes afterwards, where it would stop
TRICKLE_BYTES = 7
TOPIC_ID = b"topic-for-fuzzer"

AMQP_OPENING = [
    frames.PROTOCOL_HEADER,
    frames.method_frame(0, m.ConnectionStartOk({}, "PLAIN", b"\0guest\0guest")),
    frames.method_frame(0, m.ConnectionTuneOk(10, 4096, 0)),
    frames.method_frame(0, m.ConnectionOpen("/")),
    frames.method_frame(1, m.ChannelOpen()),
]


class Stage(Rig):
    """What is published on the mesh goes to the queue `q`, the topic `t` and an MQTT client."""

    def __init__(self):
        # Small limits keep a request that makes many things quick.
        super().__init__(max_partitions=20, mqtt_sys_interval_ms=0)
        self.queue("q", [">"])
        self.captured = self.topic("t", partitions=2)
        self.namespace.exchanges.set_subscriptions(self.client, self.captured, [">"])
        self.broadcast("t", "one", "two")
        self.subscriber = self.subscribed("#", 0)
        self._first_commits = self._commits()

    def pipe(self, protocol, adapter=None, kind=Pipe):
        if protocol == "amqp":
            adapter = AmqpAdapter(self.node, AmqpSettings())
        elif protocol == "kafka":
            adapter = KafkaAdapter(self.node, KafkaSettings())
        elif protocol == "mqtt":
            adapter = self.adapter
        shared = {"clock": self.clock, "pipes": self.pipes, "stepping": False}
        door = SimpleNamespace(adapter=adapter, listener=Listener(protocol), **shared)
        self.pipes.append(kind(door))
        return self.pipes[-1]

    def conclude(self, crash):
        """Most inputs are refused before they change anything, and are spared the costly part."""
        if self._commits() == self._first_commits and not self.subscriber.socket.unread:
            self.subscriber.ping()
            return
        self.read_back()
        self.crash() if crash else self.restart()
        self.clock.advance(4000)
        assert self.node.ready

    def read_back(self):
        """Check that whatever the broker accepted can be delivered on every protocol."""
        consume = frames.method_frame(1, m.BasicConsume(queue="q", no_ack=True))
        self.pipe("amqp").sendall(b"".join([*AMQP_OPENING, consume]))
        for partition in self.captured.partitions:
            for entry in partition.log.cached(partition.log.start, 2**30) or []:
                records(wire_batch(entry, 0))
        self.subscriber.ping()

    def _commits(self):
        return self.namespace.shard.journal.durable, self.node.catalogue.durable


def converse(protocol, data, framed):
    """`framed` makes a frame, with the right length, of each part of the input."""
    mode, rest = (data[0], data[1:]) if data else (0, b"")
    with no_errors_logged():
        stage = Stage()
        rest = rest.replace(TOPIC_ID, stage.captured.uuid)
        pieces = [rest] if mode & UNFRAMED else [framed(part) for part in rest.split(SEPARATOR)]
        if mode & TRICKLED:
            whole = b"".join(pieces)
            pieces = [whole[at : at + TRICKLE_BYTES] for at in range(0, len(whole), TRICKLE_BYTES)]
        pipe = stage.pipe(protocol)
        for piece in pieces:
            pipe.sendall(piece)
        stage.clock.advance(4000)
        pipe.shutdown(None)
        stage.conclude(mode & CRASH)


class _Errors(logging.Handler):
    def __init__(self):
        super().__init__(logging.ERROR)
        self.records = []

    def emit(self, record):
        self.records.append(record)


@contextmanager
def no_errors_logged():
    """Fail on any logged error. The broker survives its own bugs, so only its log shows them."""
    errors, logger = _Errors(), logging.getLogger("triwire")
    logger.addHandler(errors)
    try:
        yield
    finally:
        logger.removeHandler(errors)
    for record in errors.records:
        raise AssertionError(record.getMessage()) from (record.exc_info or [None] * 3)[1]
