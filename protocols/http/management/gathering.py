"""Collects an answer from every vhost, or every node, of a cluster.

The node that a client reaches sends the same request to the others, marked as asking for a part.
Each checks the login again, and answers with what it has itself.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from typing import Any, Final, TypeVar

from broker.errors import NotFound, Unavailable
from broker.node import Client, NotOwner
from protocols.http.management.call import Call
from protocols.http.relaying import ask_for_part, wants_part

T = TypeVar("T")

# A vhost that is new, or has just moved, is served a moment after its owner is known.
ATTEMPTS: Final = 25
RETRY_SECONDS: Final = 0.2


class Part(Exception):
    """Ends a request that another node made for this one's part, with that part."""

    def __init__(self, value: Any) -> None:
        super().__init__()
        self.value = value


async def from_vhosts(
    call: Call,
    collect: Callable[[Client], Awaitable[T]],
    vhost: str | None = None,
    awaited: Iterable[str | None] = (),
) -> dict[str, T]:
    """The results by vhost, for one or else all that the caller may enter. They must be JSON.

    A vhost that is down is left out, as on RabbitMQ. A node that does not answer is an error.
    One that is changing nodes is waited for, as are the `awaited` while they are down, so another
    node may be asked to `collect` again.
    """
    if vhost is not None:
        return {vhost: await collect(call.vhost(vhost))}
    found: dict[str, T] = {}
    wanted = set(call.visible()).intersection(awaited)
    for _ in range(ATTEMPTS):
        moved = await _add_missing(call, collect, found)
        if not moved and wanted <= found.keys():
            break
        await asyncio.sleep(RETRY_SECONDS)
    if moved:
        raise Unavailable(f"vhost {moved[0]!r} is moving to another node; try again")
    return dict(sorted(found.items()))


async def _add_missing(
    call: Call, collect: Callable[[Client], Awaitable[T]], found: dict[str, T]
) -> list[str]:
    """Collect what `found` lacks, and return the vhosts that were not at their known owners."""
    owners: dict[int, NotOwner] = {}
    elsewhere = []
    for name in [each for each in call.visible() if each not in found]:
        try:
            client = call.enter(name)
        except NotOwner as not_owner:
            owners[not_owner.owner.id] = not_owner
            elsewhere.append(name)
        except (NotFound, Unavailable):
            continue
        else:
            found[name] = await collect(client)
    if wants_part(call.request):
        raise Part(found)
    for part in await from_owners(call, owners.values()):
        found.update(part | found)
    return [name for name in elsewhere if name not in found and name in call.node.known]


async def from_owners(call: Call, owners: Iterable[NotOwner]) -> list[Any]:
    return await asyncio.gather(*(ask_for_part(call.node, each, call.request) for each in owners))


async def from_nodes(call: Call, own: T) -> list[T]:
    """This node's result, then those of the other nodes that answer."""
    if wants_part(call.request):
        raise Part(own)
    found = [own]

    async def ask(other: NotOwner) -> None:
        with suppress(Unavailable):
            found.append(await ask_for_part(call.node, other, call.request))

    cluster = call.node.cluster
    members = [] if cluster is None else cluster.view.members.values()
    others = [each for each in members if each.live and each.info.link and each.id != call.node.id]
    await asyncio.gather(*(ask(NotOwner("", each)) for each in others))
    return found
