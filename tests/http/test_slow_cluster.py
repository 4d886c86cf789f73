"""A request that a 503 would leave half done goes on when other nodes are slow to catch up."""

import asyncio
from functools import partial
from types import SimpleNamespace

import msgspec
import pytest

from broker.errors import Unavailable
from broker.node import BarrierTimeout
from protocols.http.call import Call, Service
from protocols.http.definitions.document import Definitions
from protocols.http.meter import Meter
from protocols.http.routes.definitions import Options, import_definitions
from protocols.http.routes.users import add_key
from protocols.http.settings import HttpSettings
from tests.core.world import World
from tests.http.rest import PASSWORD

FILE = {
    "vhosts": [{"name": "team"}],
    "queues": [{"name": "q", "vhost": "team"}],
    "users": [{"name": "root", "password": PASSWORD, "tags": "administrator"}],
}


def serve(world, user, route, argument, error):
    """Call a route while every change to users or namespaces ends with `error`."""
    world.node.after_catalogue = lambda done: done(error)
    service = Service(world.node, HttpSettings(), Meter(world.node))
    call = Call(service, SimpleNamespace(user=user, expires_at=None), None)

    async def run():
        request = asyncio.create_task(route(call, argument))
        while not request.done():
            await asyncio.sleep(0)
            world.clock.run()
        return request.result()

    return asyncio.run(run())


def import_file(world, error):
    file = msgspec.convert(Definitions.tidied(FILE), Definitions)
    route = partial(import_definitions, query=Options())
    return serve(world, world.client.user, route, file, error)


def test_an_import_goes_on_and_reports_what_was_stored():
    world = World()

    report = import_file(world, BarrierTimeout("slow"))

    assert (report.imported, report.skipped) == ({"vhosts": 1, "queues": 1, "users": 1}, [])
    assert "q" in world.node.namespaces["team"].queues.by_name


def test_an_import_stops_if_its_namespaces_could_not_be_stored():
    with pytest.raises(Unavailable, match="failed"):
        import_file(World(), Unavailable("failed"))


def test_the_secret_of_a_stored_signing_key_is_shown():
    world = World()
    import_file(world, None)
    users = world.node.users

    key = serve(world, users.by_name["root"], add_key, "root", BarrierTimeout("slow"))

    assert list(users.accounts["root"].access_keys) == [key.access_key]
