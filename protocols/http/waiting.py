"""The one bridge from the core's callbacks to asyncio."""

import asyncio
from collections.abc import Callable, Collection
from typing import TypeVar

from broker.errors import BrokerError
from broker.shard import Action

T = TypeVar("T")
Ask = Callable[[Callable[[T], None]], object]
Watchers = dict[Action, None]


def notify(watchers: Watchers) -> None:
    for watcher in watchers:
        watcher()


async def wait(ask: Ask[T], check: Action = lambda: None, events: Collection[Watchers] = ()) -> T:
    """Return what `ask` gives its callback, unless `check` raises first.

    `check` runs as the wait begins, and whenever one of the `events` calls its watchers.
    """
    future: asyncio.Future[T] = asyncio.get_running_loop().create_future()

    def recheck() -> None:
        try:
            if not future.done():
                check()
        except BrokerError as error:
            future.set_exception(error)

    ask(lambda value: None if future.done() else future.set_result(value))
    recheck()
    for watchers in events:
        watchers[recheck] = None
    try:
        return await future
    finally:
        for watchers in events:
            watchers.pop(recheck, None)
