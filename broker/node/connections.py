"""Lists and closes a namespace's connections for an operator, whichever node has them."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from broker.errors import BrokerError, Unavailable
from broker.node.client import Client
from broker.shard import Future, pause
from broker.time import TurnBudget

if TYPE_CHECKING:
    from broker.spread import ListedConnection

# The connections of each outpost that has answered, by its node's id, and whether all have.
Answers = tuple[dict[int, list["ListedConnection"]], bool]


async def connections_seen_by(by: Client) -> list[Client]:
    """The connections that a client may see, but for those of a node that does not answer."""
    return (await _visible(by))[0]


async def close_matching(
    by: Client, wanted: Callable[[Client], bool], why: BrokerError, unique: bool = False
) -> int:
    """Close the visible connections that are `wanted`, and count them.

    Another user's takes an admin. Raises `Unavailable` if one may be left, which is not so once a
    `unique` one has been closed.
    """
    visible, whole = await _visible(by)
    clients, budget = list(filter(wanted, visible)), TurnBudget(1, by.shard.clock)
    if any(each.user.name != by.user.name for each in clients):
        by.namespace.node.require_admin(by.user)
    whole = whole or (unique and bool(clients))
    ids: dict[int, list[int]] = {}
    for client in clients:
        if client.elsewhere:
            ids.setdefault(client.elsewhere, []).append(client.id)
        elif client.drop is not None:
            client.drop(why)
        if budget.spend():
            await pause(by.journal)
            budget.begin(by.shard.clock.now())
    if ids and (home := by.namespace.home) is not None:
        whole &= (await Future[Answers](lambda done: home.outposts.close(ids, done)))[1]
    if not whole:
        raise Unavailable("a node does not answer, so Kafka connections there may still be open")
    return len(clients)


async def _visible(by: Client) -> tuple[list[Client], bool]:
    home = by.namespace.home
    if home is None:
        return by.visible_connections(), True
    by_node, whole = await Future[Answers](home.outposts.list_connections)
    others, budget = [], TurnBudget()
    for node, listed in by_node.items():
        for each in listed:
            other = by.namespace.kafka_caller(each.user)
            other.elsewhere, other.id, other.name, other.peer = node, each.id, each.name, each.peer
            other.connected_at = each.connected_at
            other.published, other.delivered = each.published, each.delivered
            if by.sees_connections_of(other.user.name):
                others.append(other)
            if budget.spend():
                await pause(by.journal)
    return by.visible_connections() + others, whole
