"""A request whose work grows with the namespace lets others be served, and bears what they do."""

import asyncio
from types import SimpleNamespace

import pytest

from broker.errors import Unavailable
from broker.shared_groups.group import GroupDefinition
from protocols.http.call import Call, Service
from protocols.http.management import call as management
from protocols.http.management.listing import Filter
from protocols.http.management.queues import rabbit_queues_in
from protocols.http.meter import Meter
from protocols.http.paging import Listing
from protocols.http.routes import (
    definitions,
    exchanges,
    groups,
    metrics,
    overview,
    queues,
    topics,
)
from protocols.http.settings import HttpSettings
from tests.core.world import World

NAMES = [f"n{number:02}" for number in range(40)]
REQUESTS = {
    "queues": lambda call: queues.list_queues(call, Listing(sort="-ready")),
    "topics": lambda call: topics.list_topics(call, topics.TopicListing()),
    "groups": lambda call: groups.list_groups(call, Listing()),
    "bindings": lambda call: exchanges.list_bindings(call, exchanges.BindingListing()),
    "rabbitmq": lambda call: rabbit_queues_in(as_management(call), "/", Filter()),
    "metrics": metrics.get_metrics,
    "overview": overview.get_overview,
    "export": lambda call: definitions.export_definitions(call, definitions.Scope()),
}
each_request = pytest.mark.parametrize("ask", REQUESTS.values(), ids=REQUESTS)


def as_management(call):
    request = SimpleNamespace(connection=SimpleNamespace(host=""), socket=None)
    return management.Call(call._service, call.identity, request, None)


@pytest.fixture
def world(monkeypatch):
    """Each look at its clock takes a millisecond."""
    world = World()
    for name in NAMES:
        world.queue(name, subscriptions=[name])
        world.namespace.shared_groups.create(
            world.client, world.topic(name), "s", GroupDefinition()
        )
        world.namespace.groups.reset(world.client, "k", name, {0: 0})

    def now():
        world.clock.time += 1
        return world.clock.time

    monkeypatch.setattr(world.clock, "now", now)
    return world


def serve(world, ask, between=lambda: None):
    """The answer, and the number of turns that it took."""
    service = Service(world.node, HttpSettings(), Meter(world.node))
    call = Call(service, SimpleNamespace(user=world.client.user), None)

    async def watch():
        request, turns = asyncio.create_task(ask(call)), 0
        while not request.done():
            await asyncio.sleep(0)
            between()
            turns += 1
        return request.result(), turns

    return asyncio.run(watch())


@each_request
def test_it_takes_many_turns(world, ask):
    _, turns = serve(world, ask)

    assert turns > 5


@each_request
def test_it_is_answered_while_what_it_shows_is_deleted(world, ask):
    doomed = list(NAMES)

    def delete():
        for name in doomed[-3:]:
            world.namespace.queues.delete(world.client, name)
            world.namespace.topics.delete(world.client, name)
        del doomed[-3:]

    answer, _ = serve(world, ask, delete)

    assert answer


def test_it_is_refused_if_its_namespace_stops(world):
    with pytest.raises(Unavailable):
        serve(world, REQUESTS["queues"], world.namespace.shard.journal.close)


def test_an_export_has_the_queue_of_every_binding_while_more_are_made(world):
    def make():
        world.queue(f"late{len(world.namespace.queues.by_name)}", subscriptions=["a"])

    exported, _ = serve(world, REQUESTS["export"], make)

    assert [each.destination for each in exported.subscriptions] == NAMES
    assert [each.name for each in exported.queues] == NAMES
