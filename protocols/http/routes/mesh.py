"""A live tail of what passes on the mesh."""

import asyncio
from collections.abc import AsyncGenerator
from typing import Annotated, Final

from msgspec import Meta, Struct, json

from broker.memory import SHARED_BYTES, MemoryBudget, Tally
from broker.messages import Item, mesh_pattern
from broker.routing import EVERY_PROTOCOL, Tap
from broker.settings import MB
from protocols.http.call import Call
from protocols.http.declarations import Count, Text
from protocols.http.operation import JSON_LINES, Routes
from protocols.http.problems import about
from protocols.http.translation import Shown, show

route = Routes("Routing")

# A tail that is further behind than either of these skips messages, and says how many.
TAIL_MESSAGES: Final = 1000
TAIL_BYTES: Final = 4 * MB
# An idle tail sends an empty line so often, which is also when it notices a revoked login.
TAIL_IDLE_SECONDS: Final = 1


class Tail(Struct):
    pattern: Annotated[list[Text], Meta(min_length=1, max_length=100)]
    limit: Annotated[Count, Meta(description="End after so many messages; 0 is never.")] = 0


@route("GET /v1/tail", media_type=JSON_LINES)
async def tail(call: Call, query: Tail) -> AsyncGenerator[bytes, None]:
    """Watch what passes on the mesh, taking nothing from anyone.

    Each line is a message, `{"skipped": N}` if the reader fell behind, or empty. The first line
    is empty, and means that the watch has begun. A problem document may be the last.
    """
    router, patterns = call.client.namespace.router, [mesh_pattern(text) for text in query.pattern]
    with about("pattern"):
        for pattern in patterns:
            router.check_subscriber(call.client, pattern)
    buffer = _TailBuffer(call.node.memory)
    tap = Tap("tail", buffer.add)
    bindings = [router.subscribe(tap, each, call.client.key, EVERY_PROTOCOL) for each in patterns]
    left = query.limit or None
    try:
        yield b"\n"
        while left != 0:
            await buffer.filled()
            await call.durable()
            call.check_welcome()
            shown, skipped = buffer.take(left)
            left = left and left - len(shown)
            size = sum(item.envelope.size for item in shown)
            yield _lines(shown, 0 if left == 0 else skipped)
            await call.streamed(size)
    finally:
        buffer.close()
        for binding in bindings:
            router.unsubscribe(binding)


def _lines(items: list[Item], skipped: int) -> bytes:
    """Empties `items`, so that only the lines stay in memory while the reader takes them."""
    lines = [json.encode(show(item, Shown)) for item in items]
    items.clear()
    if skipped:
        lines.append(json.encode({"skipped": skipped}))
    return b"\n".join(lines) + b"\n"


class _TailBuffer:
    """A tail's unsent messages. They count as output, and are skipped if there is no room."""

    def __init__(self, memory: MemoryBudget) -> None:
        self._memory = memory
        self._items: list[Item] = []
        self._held = Tally(memory.output)
        self._ready = 0  # how many of the items `take` gives
        self._skipped = 0
        self._filled = asyncio.Event()

    def add(self, item: Item) -> None:
        full = len(self._items) >= TAIL_MESSAGES or self._held.size >= TAIL_BYTES
        if full or self._no_room(item):
            self._skipped += 1
        else:
            self._items.append(item)
            self._held.add(item.envelope.data)
            self._filled.set()

    async def filled(self) -> None:
        timer = asyncio.get_running_loop().call_later(TAIL_IDLE_SECONDS, self._filled.set)
        await self._filled.wait()
        timer.cancel()
        self._filled.clear()
        self._ready = len(self._items)

    def take(self, most: int | None) -> tuple[list[Item], int]:
        """Return the messages that had come when `filled` returned, and the number skipped."""
        items, self._items = self._items[: self._ready], self._items[self._ready :]
        for item in items:
            self._held.remove(item.envelope.data)
        self._memory.output_shrank()
        shown = [item for item in items if not self._no_room(item)]
        skipped, self._skipped = self._skipped + len(items) - len(shown), 0
        return shown[:most], skipped

    def close(self) -> None:
        self._held.detach()
        self._memory.output_shrank()

    def _no_room(self, item: Item) -> bool:
        return item.envelope.size >= SHARED_BYTES and self._memory.output_full
