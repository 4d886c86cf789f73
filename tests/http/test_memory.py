"""Large REST requests and answers count in the memory budget."""

import asyncio
import socket
from types import SimpleNamespace

import aiohttp
import pytest

from broker.settings.declaration import MB
from protocols.http.adapter import HttpAdapter
from protocols.http.settings import HttpSettings
from protocols.input import STALL_MS
from protocols.listener import Listener
from tests.core.world import World

BODY = "x" * (8 * MB)  # more than the sockets' buffers hold


@pytest.fixture
async def site():
    world, sockets = World(max_memory_bytes=24 * MB), []
    world.node.memory.review = lambda *_, review=world.node.memory.review: review(0, 0)
    adapter = HttpAdapter(world.node, HttpSettings(), None)
    server = await asyncio.get_running_loop().create_server(
        lambda: adapter.connection(Listener("http")), "127.0.0.1", 0
    )
    address = server.sockets[0].getsockname()

    def stall(request, length=0):
        """Send the head of a request, and then neither send nor read."""
        sockets.append(socket.create_connection(address))
        head = f"{request} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n\r\n"
        sockets[-1].sendall(head.encode())

    async def until(condition):
        async with asyncio.timeout(60):
            while not condition():
                world.clock.run()
                await asyncio.sleep(0.001)

    async with aiohttp.ClientSession("http://{}:{}".format(*address)) as session:

        async def ask(method, path, **fields):
            async with session.request(method, path, json=fields or None) as response:
                return await response.json()

        memory = world.node.memory
        yield SimpleNamespace(world=world, memory=memory, stall=stall, until=until, ask=ask)
    for each in sockets:
        each.close()
    server.close()
    await adapter.stop()


@pytest.mark.parametrize("stalled", ["/v1/queues/q/messages", "/v1/tail?pattern=news"])
async def test_a_reader_that_stalls_holds_large_answers_back_until_it_is_dropped(site, stalled):
    world, memory = site.world, site.memory
    world.queue()
    world.publish(BODY)
    site.stall(f"GET {stalled}")
    await site.until(lambda: memory.output_full or world.namespace.router.mesh.trie.match("news"))
    world.broadcast("news", BODY)
    await site.until(lambda: memory.output_full and memory.evictors)

    large = asyncio.ensure_future(site.ask("GET", "/v1/queues/q/messages"))
    await site.until(lambda: memory._readers)
    small = asyncio.ensure_future(site.ask("GET", "/v1/queues/q"))
    await site.until(small.done)
    assert (small.result()["ready"], large.done()) == (1, False)

    world.clock.advance(STALL_MS + 1000)
    await site.until(large.done)
    assert [each["body"] == BODY for each in large.result()["messages"]] == [True]
    await site.until(lambda: memory.output.size == 0)


async def test_a_large_request_waits_for_room_until_a_stalled_sender_is_dropped(site):
    world, memory = site.world, site.memory
    queue = world.queue()
    site.stall("POST /v1/publish", 3 * MB)
    await site.until(lambda: memory.intake == 3 * MB)

    messages = [{"body": "x" * 400_000}]
    sent = asyncio.ensure_future(site.ask("POST", "/v1/queues/q/messages", messages=messages))
    await site.until(lambda: memory.intake_crowds)
    assert queue.ready == 0

    world.clock.advance(STALL_MS + 1000)
    await site.until(sent.done)
    assert (sent.result()["routed"], memory.intake) == (1, 0)
