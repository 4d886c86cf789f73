"""A waiting request is woken by the event that ends it, with no time passing on the clock."""

import asyncio
from types import SimpleNamespace

import pytest

from broker.errors import LoginFailed, Unavailable
from broker.memory import Reservation
from protocols.http.call import Call, Service
from protocols.http.settings import HttpSettings
from tests.core.world import World


def outcome(wait, event):
    """Start `wait` in a new world, then cause `event`, and return how the wait ended."""
    world = World()
    service = Service(world.node, HttpSettings(), None)
    identity = SimpleNamespace(user=world.node.users.anonymous, expires_at=world.clock.now() + 1000)
    call = Call(service, identity, None)
    call.enter(call.namespace)

    async def scenario():
        waiting = asyncio.create_task(wait(call))
        await asyncio.sleep(0)
        assert not waiting.done()
        event(world, service)
        world.clock.run()
        return await asyncio.wait_for(waiting, 5)

    try:
        return asyncio.run(scenario())
    finally:
        assert not (world.node.rights_watchers or service.stop_watchers)


def require_logins(world, service):
    world.node.users.open = False
    world.node.rights_changed()


@pytest.mark.parametrize(
    "event, error",
    [
        (lambda world, service: world.namespace.shard.journal.close(), Unavailable),
        (lambda world, service: service.stop(), Unavailable),
        (lambda world, service: world.clock.advance(1000), LoginFailed),
        (require_logins, LoginFailed),
    ],
)
def test_a_long_poll_ends_with_its_namespace_its_broker_or_its_login(event, error):
    with pytest.raises(error):
        outcome(lambda call: call.linger(lambda done: None), event)


@pytest.mark.parametrize("freed", [True, False])
def test_a_publisher_waits_for_memory_until_it_is_freed_or_time_is_up(freed):
    reservation = Reservation(1 << 50, lambda: None)

    async def wait(call):
        call.node.memory.take(reservation)
        return await call.memory_unblocked(100)

    def event(world, service):
        if freed:
            world.node.memory.release(reservation)
        else:
            world.clock.advance(100)

    assert outcome(wait, event) is freed
