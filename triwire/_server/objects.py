"""Puts the configured object store under the node's store."""

import asyncio
import os
from contextlib import AsyncExitStack

from broker.settings import CoreSettings
from broker.store import NEEDS_OBJECT_STORE, Lasting, ObjectSettings, Store
from broker.time import run
from triwire._server.clock import LoopClock
from triwire._server.config import Config
from triwire._server.keys import SetupError


def check_object_store(config: Config) -> None:
    """Refuse a bad URL or missing keys, and send no request."""
    if url := config.section(CoreSettings).object_store:
        from broker.store.objects import locate

        locate(url, config.section(ObjectSettings).object_store_instance_role, os.environ).connect()


async def with_object_store(
    config: Config, base: Store, clock: LoopClock, running: AsyncExitStack
) -> Store:
    """The store that the node is to use."""
    url, settings = config.section(CoreSettings).object_store, config.section(ObjectSettings)
    if not url:
        if isinstance(base, Lasting) and base.has_pointers():
            raise SetupError(NEEDS_OBJECT_STORE)
        return base
    from broker.store.objects import attach, locate

    bucket = locate(url, settings.object_store_instance_role, os.environ).connect()
    attached: asyncio.Future[Store] = asyncio.Future()

    async def attempt() -> None:
        try:
            attached.set_result(await attach(base, bucket, clock, clock.post, settings))
        except Exception as error:
            attached.set_exception(error)

    run(attempt(), lambda _: None)
    store = await asyncio.shield(attached)
    running.callback(store.close)
    return store
