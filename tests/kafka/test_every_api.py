"""Every API at every version, given requests made up from its table."""

import logging
import random

import pytest

from protocols.kafka.codec import decode, encode
from protocols.kafka.codec.table import Kind, fields_at
from protocols.kafka.codes import Code
from protocols.kafka.registry import handlers
from tests.core.world import World
from tests.kafka.fake_socket import Socket

ROUNDS = 12
BITS = {Kind.INT8: 7, Kind.INT16: 15, Kind.UINT16: 15, Kind.INT32: 31, Kind.INT64: 63}

each_handler = pytest.mark.parametrize("handler", handlers().values(), ids=lambda it: it.api.name)


class Inventor:
    """Makes up values: mostly ones that name what exists, some at the edges of their type."""

    def __init__(self, seed, version, topic_id=bytes(16)):
        self._chance = random.Random(seed)
        self._version = version
        self._topic_id = topic_id

    def struct(self, table):
        fields = [it for it in fields_at(table, self._version) if it.present or it.required]
        return table(
            **{it.name: self._value(it.shape) if it.present else it.default for it in fields}
        )

    def _value(self, shape):
        pick = self._chance.choice
        if shape.nullable and pick([True, False, False]):
            return None
        if shape.kind is Kind.STRUCT:
            return self.struct(shape.struct)
        if shape.kind is Kind.ARRAY:
            return [self._value(shape.item) for _ in range(pick([0, 1, 1, 2]))]
        if shape.kind in BITS:
            edge = 2 ** BITS[shape.kind]
            signed = [] if shape.kind is Kind.UINT16 else [-1, -1, -2, -edge]
            return pick([0, 0, 0, 1, 1, 2, min(10_000, edge - 1), edge - 1, *signed])
        return pick(
            {
                Kind.BOOL: [True, False],
                Kind.FLOAT64: [0.0, -1.5],
                Kind.UUID: [self._topic_id, bytes(16), b"u" * 16],
                Kind.STRING: ["t", "t", "t", "g", "", "consumer", "a\0\né", "x" * 32_767],
                Kind.BYTES: [b"", b"\0" * 70, b"\xff" * 9],
                Kind.CHUNKS: [[b""], [b"chunk"]],
            }[shape.kind]
        )


@each_handler
def test_requests_and_responses_read_back_as_written(handler):
    api = handler.api
    for version in api.versions:
        for table in (api.request, api.response):
            value, flexible = Inventor(version, version).struct(table), version >= api.flexible

            assert decode(table, encode(value, version, flexible), version, flexible) == value


@each_handler
def test_any_request_can_be_refused_in_its_own_version(handler):
    api = handler.api
    for version in api.versions:
        request, flexible = Inventor(version, version).struct(api.request), version >= api.flexible

        refusal = encode(
            handler.refuse(request, Code.UNKNOWN_SERVER_ERROR, "why"), version, flexible
        )

        assert isinstance(decode(api.response, refusal, version, flexible), api.response)


@each_handler
def test_no_well_formed_request_is_an_internal_error(handler, caplog):
    world = World()
    topic_id = world.topic("t", partitions=2).uuid
    world.broadcast("t", "one", "two")

    for version in handler.api.versions:
        for seed in range(ROUNDS):
            request = Inventor(seed, version, topic_id).struct(handler.api.request)
            socket = Socket(world)
            socket.send(handler.api, request, version=version)
            world.clock.advance(20)
            socket.connection.connection_lost(None)

            assert not [it for it in caplog.records if it.levelno >= logging.ERROR], (version, seed)
    world.restart()
