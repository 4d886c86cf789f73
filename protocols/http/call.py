"""One request as a route sees it: who asks, in which namespace, and how to wait for the core."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Final, TypeVar

from broker.access import User
from broker.errors import BrokerError, Denied, LoginFailed, Unavailable
from broker.memory import SHARED_BYTES
from broker.messages import HTTP, Item
from broker.node import Client, Node
from broker.shard import tasks
from broker.time import TURN_MS, TimerHandle
from protocols.http.pacing import output_room

if TYPE_CHECKING:
    from protocols.http.authentication import Identity
    from protocols.http.meter import Meter
    from protocols.http.settings import HttpSettings

T = TypeVar("T")
Ask = Callable[[Callable[[T], None]], object]

SWEEP_MS: Final = 250
# So many requests at once may each hold a page of messages that is not yet counted as output.
BROWSERS: Final = 4


class Waits:
    """Requests that wait for a callback, which never comes if their namespace fails meanwhile."""

    def __init__(self, node: Node) -> None:
        self._clock = node.clock
        self._checks: dict[asyncio.Future[Any], Callable[[], None]] = {}
        self._timer: TimerHandle | None = None

    async def answer(self, ask: Ask[T], check: Callable[[], None]) -> T:
        """What `ask` gives its callback, unless `check`, called now and then, raises first."""
        future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        ask(lambda value: None if future.done() else future.set_result(value))
        if future.done():
            return future.result()
        self._checks[future] = check
        self._timer = self._timer or self._clock.after(SWEEP_MS, self._sweep)
        try:
            return await future
        finally:
            del self._checks[future]

    def _sweep(self) -> None:
        self._timer = self._clock.after(SWEEP_MS, self._sweep) if self._checks else None
        for future, check in self._checks.items():
            try:
                check()
            except BrokerError as error:
                if not future.done():
                    future.set_exception(error)


class Service:
    """What all requests share."""

    def __init__(self, node: Node, settings: HttpSettings, meter: Meter) -> None:
        self.node = node
        self.settings = settings
        self.meter = meter
        self.waits = Waits(node)
        self.browsers = asyncio.Semaphore(BROWSERS)
        self.stopping = False


class Call:
    def __init__(self, service: Service, identity: Identity, namespace: str | None) -> None:
        self.node = service.node
        self.settings = service.settings
        self.meter = service.meter
        self.browsers = service.browsers
        self.identity = identity
        self.user: User = identity.user
        self.namespace = self.user.namespace if namespace is None else namespace
        self._service = service
        self._entered: dict[str, Client] = {}
        self._slice_end = self.node.clock.now() + TURN_MS

    @property
    def client(self) -> Client:
        return self.enter(self.namespace)

    def enter(self, namespace: str) -> Client:
        if namespace not in self._entered:
            self._entered[namespace] = self.node.enter(self.user, namespace).caller(HTTP, self.user)
        return self._entered[namespace]

    def everywhere(self) -> list[Client]:
        """The caller in each namespace that it may enter, of those that this node serves."""
        return [self.enter(name) for name in self.visible() if name in self.node.namespaces]

    def visible(self) -> list[str]:
        """The namespaces that the caller may know of."""
        return sorted(self.node.known) if self.user.admin else [self.user.namespace]

    async def pace(self) -> None:
        """Let others be served, if this request has had its slice. They may change anything."""
        if self.node.clock.now() >= self._slice_end:
            await asyncio.sleep(0)
            self._check_store()
            self._slice_end = self.node.clock.now() + TURN_MS

    async def each(self, work: Iterable[T]) -> list[T]:
        """Draw all the results of `work`, with `pace` between them."""
        results = []
        for result in work:
            results.append(result)
            await self.pace()
        return results

    async def wait(self, ask: Ask[T]) -> T:
        """Wait for the store."""
        return await self._service.waits.answer(ask, self._check_store)

    async def task(self, task: tasks.Task[T]) -> T:
        return await self.wait(lambda done: tasks.run(task, done))

    async def linger(self, ask: Ask[T], check: Callable[[], None]) -> T:
        """Wait for messages, while the login, the caller's rights and the broker last."""

        def check_all() -> None:
            self.check_welcome()
            check()

        return await self._service.waits.answer(ask, check_all)

    async def room_to_show(self, items: Iterable[Item]) -> None:
        """Wait until large messages may be put in an answer. Await nothing else before that."""
        memory = self.node.memory
        if memory.output_full and sum(item.envelope.size for item in items) >= SHARED_BYTES:
            await output_room(memory)
            self.check_welcome()

    async def durable(self) -> None:
        """Wait until all that the request has changed, or has seen, is on disk."""
        for client in self._entered.values():
            await self._commit(client)

    async def catalogue_durable(self) -> None:
        await self.succeed(self.node.after_catalogue)

    async def succeed(self, ask: Ask[BrokerError | None]) -> None:
        if error := await self.wait(ask):
            raise error

    def check_welcome(self) -> None:
        self._check_store()
        if self._service.stopping:
            raise Unavailable("the broker is shutting down")
        expires = self.identity.expires_at
        if not self.node.user_exists(self.user) or (expires and expires <= self.node.clock.now()):
            raise LoginFailed("the login is no longer valid")
        if not self.user.admin and self._entered.keys() - {self.user.namespace}:
            raise Denied(f"user {self.user.name!r} may no longer enter this namespace")

    async def _commit(self, client: Client) -> None:
        def ask(done: Callable[[None], None]) -> None:
            client.journal.when_durable(lambda: done(None))

        await self.wait(ask)

    def _check_store(self) -> None:
        for name, client in self._entered.items():
            if client.journal.closed:
                raise Unavailable(f"namespace {name!r} stopped; a change may or may not be stored")
