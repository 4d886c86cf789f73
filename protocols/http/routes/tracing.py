"""Tracing: a stream of what happens to messages, as they pass."""

import asyncio
from collections.abc import AsyncGenerator, Iterator
from contextlib import closing, contextmanager, suppress
from typing import Annotated, Final

from msgspec import Meta, Struct, json

from broker.errors import LimitReached
from broker.messages import check_depth, mesh_pattern
from broker.tracing import Filter, Watch
from protocols.http.call import Call
from protocols.http.declarations import Count, Text
from protocols.http.operation import JSON_LINES, Routes
from protocols.http.problems import about

route = Routes("Tracing")

# An idle trace sends an empty line so often, which is also when it notices a revoked login.
IDLE_SECONDS: Final = 1
# The other nodes of a namespace with partition shards hear of a trace within this time.
OUTPOSTS_SECONDS: Final = 1.2
MOST_TRACES: Final = 32  # of one user
CHUNK_LINES: Final = 200
# After each chunk the trace rests for this many times as long as the chunk took to write, so that
# a busy one takes a bounded share of the processor from the clients, and misses events instead.
REST: Final = 3
_FEW: Final = Meta(max_length=100)


class Trace(Struct):
    pattern: Annotated[list[Text], _FEW, Meta(description="Subjects, or routing keys.")] = []
    queue: Annotated[list[Text], _FEW] = []
    topic: Annotated[list[Text], _FEW] = []
    exchange: Annotated[list[Text], _FEW] = []
    header: Annotated[list[Text], _FEW, Meta(description="`name=value`, or a name alone.")] = []
    limit: Annotated[Count, Meta(description="End after so many events; 0 is never.")] = 0


@route("GET /v1/trace", media_type=JSON_LINES)
async def trace(call: Call, query: Trace) -> AsyncGenerator[bytes, None]:
    """Follow messages as they are published, routed, delivered and settled.

    Each line is an event, `{"skipped": N}` if the reader fell behind, or empty. The first line is
    empty, and means that the watch has begun. A problem document may be the last.
    """
    client, filled = call.client, asyncio.Event()
    left = query.limit or -1
    router, wanted = client.namespace.router, _filter(call, query)
    with _counted(call), closing(Watch(client, router, wanted, filled.set)) as watch:
        if call.node.cluster is not None and client.namespace.home is not None:
            await asyncio.sleep(OUTPOSTS_SECONDS)
        yield b"\n"
        while left:
            with suppress(TimeoutError):
                async with asyncio.timeout(IDLE_SECONDS):
                    await filled.wait()
            filled.clear()
            call.check_welcome()
            idle = True
            async for lines in _chunks(watch):
                call.check_welcome()
                lines = lines[:left] if left > 0 else lines
                left, idle = left - len(lines), False
                yield b"".join(lines)
                if not left:
                    return
            if skipped := watch.take_skipped():
                yield json.encode({"skipped": skipped}) + b"\n"
            elif idle:
                yield b"\n"


@contextmanager
def _counted(call: Call) -> Iterator[None]:
    name = call.user.name
    if call.traces.count(name) >= MOST_TRACES:
        raise LimitReached(f"user {name!r} has {MOST_TRACES} traces open, which is the limit")
    call.traces.append(name)
    try:
        yield
    finally:
        call.traces.remove(name)


def _filter(call: Call, query: Trace) -> Filter:
    with about("pattern"):
        for text in query.pattern:
            check_depth(text, call.node.settings.max_subject_levels)
    pairs = [text.partition("=") for text in query.header]
    headers = [(name, value.encode() if equals else None) for name, equals, value in pairs]
    patterns = [mesh_pattern(text) for text in query.pattern]
    return Filter(patterns, query.exchange, headers, query.queue, query.topic)


async def _chunks(watch: Watch) -> AsyncGenerator[list[bytes], None]:
    """Encode the events that are waiting now, a few at a time."""
    loop = asyncio.get_running_loop()
    lines: list[bytes] = []
    began = loop.time()
    for count, line in enumerate(watch.read(watch.waiting), 1):
        if line is not None:
            lines.append(json.encode(line) + b"\n")
        if count % CHUNK_LINES == 0:
            took = loop.time() - began
            if lines:
                yield lines
            await asyncio.sleep(REST * took)
            lines, began = [], loop.time()
    if lines:
        yield lines
