"""Moves a node's time on for the test kit, and waits for what is due or has been sent."""

import asyncio
import select
from collections.abc import Iterator
from typing import Final

from broker.node import Node
from broker.shard import Journal, Shard
from broker.time import Timer
from protocols.connection import Connection
from triwire._server.clock import LoopClock

# Time stops at each deadline, so that one that sets another is followed. After this many stops,
# the rest of the way is covered in as many more.
STOPS: Final = 1000
# Clients that never pause could keep the node busy for ever, so the waits have this limit in all.
SETTLE_SECONDS: Final = 60
# A control waits at most this long for input that was sent before it, for the same reason.
INPUT_SECONDS: Final = 3
DISK_POLL_SECONDS: Final = 0.001


async def advance(node: Node, clock: LoopClock, ms: int) -> None:
    until = asyncio.get_running_loop().time() + SETTLE_SECONDS
    await settle(node, clock, until)
    began, left, stops = clock.now(), ms, 0
    while left:
        soonest = min((timer.due for timer in _timers(node)), default=clock.now() + left)
        step = min(left, max(soonest - clock.now(), 1, ms // STOPS if stops >= STOPS else 0))
        _leap(node, clock, step, began)
        left, stops = left - step, stops + 1
        await _ring(node, clock, until)
    for timer in list(_timers(node)):
        timer.at(timer.due)  # the loop still counts the wait from before the leaps
    if clock.timekeeper.on_step is not None:
        clock.timekeeper.on_step()  # so that a restart goes on from the new time
    await settle(node, clock, until)


async def settle(node: Node, clock: LoopClock, until: float) -> None:
    """Wait until the node has no work left and all is durable, or the loop's time is `until`."""
    loop = asyncio.get_running_loop()
    while loop.time() < until:
        unsettled = _unsettled(node)
        if clock.idle and not unsettled:
            return
        for journal in unsettled:
            journal.mark()
        await asyncio.sleep(0 if clock.has_actions else DISK_POLL_SECONDS)


async def read_input(node: Node, clock: LoopClock, transports: list[asyncio.Transport]) -> None:
    """Wait until each client's input has been handled, so that a control does not overtake it.

    A connection that is not being read is waited for only while the node has work to do.
    """
    loop = asyncio.get_running_loop()
    until = loop.time() + INPUT_SECONDS
    while loop.time() < until:
        busy = not clock.idle or bool(_unsettled(node))
        transports = [
            each
            for each in transports
            if not each.is_closing() and (_is_readable(each) if each.is_reading() else busy)
        ]
        if not transports:
            return
        await asyncio.sleep(0)


def _is_readable(transport: asyncio.Transport) -> bool:
    poll = select.poll()
    poll.register(transport.get_extra_info("socket"), select.POLLIN)
    return bool(poll.poll(0))


def _unsettled(node: Node) -> list[Journal]:
    return [each for each in _journals(node) if each.reading or not each.idle]


def _leap(node: Node, clock: LoopClock, ms: int, began: int) -> None:
    clock.leap(ms, began)
    for namespace in node.namespaces.values():
        for client in namespace.clients.values():
            if isinstance(client.connection, Connection):
                client.connection.now += ms  # so that the leap is no silence of the client's


async def _ring(node: Node, clock: LoopClock, until: float) -> None:
    """Ring the timers that are due, and those that fall due as a result."""
    while due := sorted((t for t in _timers(node) if t.due <= clock.now()), key=lambda t: t.due):
        for timer in due:
            timer.ring_if_due()
        await asyncio.sleep(0)
        await settle(node, clock, until)
        if asyncio.get_running_loop().time() >= until:
            return


def _shards(node: Node) -> list[Shard]:
    spread = () if node.spreading is None else node.spreading.shards()
    return [*(each.shard for each in node.namespaces.values()), *(each.shard for each in spread)]


def _timers(node: Node) -> Iterator[Timer]:
    return (timer for shard in _shards(node) for timer in shard.timers)


def _journals(node: Node) -> list[Journal]:
    journals = [node.catalogue, *(shard.journal for shard in _shards(node))]
    return [journal for journal in journals if not journal.closed]
