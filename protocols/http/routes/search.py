"""Searching a topic's messages, with progress."""

from collections.abc import AsyncGenerator
from typing import Annotated, Final

from msgspec import Meta, Struct, json

from broker.access import Right
from broker.errors import Conflict
from broker.topics import Criteria, TopicSearch
from protocols.http.call import Call
from protocols.http.declarations import Count
from protocols.http.operation import JSON_LINES, Routes
from protocols.http.problems import invalid
from protocols.http.times import read_time
from protocols.http.translation import Stored, show_record

route = Routes("Topics")

# Progress is sent so often, which is also when a search notices that its reader has left.
PROGRESS_MS: Final = 200


class Search(Struct):
    """A message must meet all that is given."""

    key: Annotated[str | None, Meta(description="The whole key.")] = None
    key_hex: Annotated[str | None, Meta(description="The whole key, in hex.")] = None
    header: Annotated[str, Meta(description="A header's name, or `name=value`.")] = ""
    text: Annotated[str, Meta(description="In the body, key or a header, in any case.")] = ""
    since: Annotated[str, Meta(description="Start at this timestamp, in ISO 8601.")] = ""
    partition: Annotated[Count | None, Meta(description="By default, all.")] = None
    limit: Annotated[Count, Meta(description="End after so many matches; 0 is never.")] = 100


@route("GET /v1/topics/{topic}/search", media_type=JSON_LINES)
async def search_topic(call: Call, topic: str, query: Search) -> AsyncGenerator[bytes, None]:
    """Find committed messages by key, header or text, in each partition from its oldest.

    Each line is a message, or `{"searched": N, "total": N, "found": N}`, which counts offsets and
    matches. The last line also has `"done": true`, unless it is a problem document. To stop the
    search, close the connection.
    """
    client, clock = call.client, call.node.clock
    opened = client.namespace.topics.open(client, topic, Right.READ)
    only = None if query.partition is None else [opened.partition(query.partition)]
    search = TopicSearch(_criteria(query))
    since = read_time("since", query.since) if query.since else None
    await call.task(search.begin(only or list(opened.partitions), since))
    found, told_at = 0, clock.now()
    yield _progress(search, found)
    while not search.done and (not query.limit or found < query.limit):
        async with call.browsers:
            index, items = await call.task(search.step())
            await call.room_to_show(items)
        await call.streamed(sum(item.envelope.size for item in items))
        call.check_welcome()
        if client.namespace.topics.open(client, topic, Right.READ) is not opened:
            raise Conflict(f"topic {topic!r} was deleted and made again", "topic", topic)
        del items[query.limit - found if query.limit else len(items) :]
        found += len(items)
        if items or clock.now() - told_at >= PROGRESS_MS:
            told_at = clock.now()
            shown = (show_record(each, index, Stored) for each in items)
            lines = [json.encode(each) + b"\n" for each in await call.each(shown)]
            yield b"".join([*lines, _progress(search, found)])
        await call.pace()
    yield _progress(search, found, done=True)


def _criteria(query: Search) -> Criteria:
    key = None if query.key is None else query.key.encode()
    if query.key_hex is not None:
        if key is not None:
            raise invalid("key_hex", "give key or key_hex, not both")
        try:
            key = bytes.fromhex(query.key_hex)
        except ValueError:
            text = f"key_hex is {query.key_hex[:60]!r}; it must be pairs of hex digits"
            raise invalid("key_hex", text) from None
    name, equals, value = query.header.partition("=")
    if equals and not name:
        raise invalid("header", "header must be a name, or name=value")
    return Criteria(key, name, value.encode() if equals else None, query.text.casefold())


def _progress(search: TopicSearch, found: int, **more: bool) -> bytes:
    counts = {"searched": search.searched, "total": search.total, "found": found}
    return json.encode(counts | more) + b"\n"
