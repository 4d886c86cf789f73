"""One request as a route sees it: who asks, in which namespace, and how to wait for the core."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING, Final, TypeVar

from broker.access import CONSUME_QUOTA, Identity, User
from broker.errors import BrokerError, Denied, LoginFailed, Unavailable
from broker.memory import SHARED_BYTES
from broker.messages import HTTP, Headers, Item
from broker.node import NAMESPACE_KIND, Client, Node
from broker.settings import SECOND
from broker.shard import tasks
from broker.time import Timer, TurnBudget
from protocols.http.pacing import output_room
from protocols.http.waiting import Ask, Watchers, notify, wait
from protocols.pacing import RECHECK_MS

if TYPE_CHECKING:
    from protocols.http.controls import Controls, RequestSocket
    from protocols.http.meter import Meter
    from protocols.http.settings import HttpSettings

T = TypeVar("T")

# So many requests at once may each hold a page of messages that is not yet counted as output.
BROWSERS: Final = 4


class Service:
    """What all requests share."""

    def __init__(self, node: Node, settings: HttpSettings, meter: Meter) -> None:
        self.node = node
        self.settings = settings
        self.meter = meter
        self.browsers = asyncio.Semaphore(BROWSERS)
        self.traces: list[str] = []  # the user of each that is open
        self.stopping = False
        self.stop_watchers: Watchers = {}

    def stop(self) -> None:
        """End the long polls, and refuse new ones."""
        self.stopping = True
        notify(self.stop_watchers)


class Call:
    def __init__(
        self, service: Service, identity: Identity, namespace: str | None, host: str = ""
    ) -> None:
        self.node = service.node
        self.settings = service.settings
        self.meter = service.meter
        self.browsers = service.browsers
        self.traces = service.traces
        self.identity = identity
        self.user: User = identity.user
        self.namespace = self.user.namespace if namespace is None else namespace
        self.host = host
        self.controls: Controls | None = None  # these two only with the test kit
        self.socket: RequestSocket | None = None
        self._service = service
        self.trace_context: Headers = []  # for the messages that it sends
        self._entered: dict[str, Client] = {}
        self._definitions: dict[str, int] = {}  # each spread namespace's count, as it was entered
        self._budget = TurnBudget(1, self.node.clock)
        self._budget.begin(self.node.clock.now())

    @property
    def client(self) -> Client:
        return self.enter(self.namespace)

    def enter(self, namespace: str) -> Client:
        if namespace not in self._entered:
            entered = self.node.enter(self.user, namespace, protocol=HTTP, host=self.host)
            self._entered[namespace] = entered.caller(HTTP, self.user, self.host)
            self.node.user_quotas.apply(self._entered[namespace])
            if entered.home is not None:
                self._definitions[namespace] = entered.home.definitions
            self._entered[namespace].connection = self.socket
        return self._entered[namespace]

    def leave(self) -> None:
        """Stop depending on the namespaces entered so far, in which nothing has been changed."""
        self._entered.clear()

    def everywhere(self) -> list[Client]:
        """The caller in each namespace that it may enter, of those that this node serves."""
        return [self.enter(name) for name in self.visible() if name in self.node.namespaces]

    def visible(self) -> list[str]:
        """The namespaces that the caller may know of."""
        return self.node.visible(self.user)

    async def pace(self) -> None:
        """Let others be served, if this request has had its turn. They may change anything."""
        if self._budget.spend():
            await asyncio.sleep(0)
            self._check_store()
            self._budget.begin(self.node.clock.now())

    async def each(self, work: Iterable[T]) -> list[T]:
        """Collect all the results of `work`, with `pace` between them."""
        results = []
        for result in work:
            results.append(result)
            await self.pace()
        return results

    async def wait(self, ask: Ask[T]) -> T:
        """Wait for a callback, or raise `Unavailable` if a namespace stops first."""
        return await wait(ask, self._check_store, self._closings())

    async def task(self, task: tasks.Task[T]) -> T:
        outcome: T | Exception = await self.wait(lambda done: tasks.run(tasks.caught(task), done))
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    async def linger(self, ask: Ask[T], check: Callable[[], None] = lambda: None) -> T:
        """Wait for messages, while the login, the caller's rights and the broker last."""

        def check_all() -> None:
            self.check_welcome()
            check()

        expiry: Watchers = {}
        timer = Timer(self.node.clock, partial(notify, expiry))
        if self.identity.expires_at:
            timer.at(self.identity.expires_at)
        events = [expiry, self.node.rights_watchers, self._service.stop_watchers, *self._closings()]
        try:
            return await wait(ask, check_all, events)
        finally:
            timer.cancel()

    async def memory_unblocked(self, within_ms: int) -> bool:
        """Wait, for a limited time, until there is memory to publish. False if there is not."""
        memory, clock = self.node.memory, self.node.clock
        until = clock.now() + within_ms

        def ask(done: Callable[[None], None]) -> None:
            wake = partial(done, None)
            memory.when_unblocked(wake)
            undo.callback(memory.forget, wake)
            undo.callback(clock.after(until - clock.now(), wake).cancel)

        while memory.blocked and clock.now() < until:
            with ExitStack() as undo:
                await self.linger(ask)
            self.check_welcome()
        return not memory.blocked

    def check_quota(self, quota: str) -> None:
        """Refuse the request while its user is over a quota."""
        if self.client.allowance is not None:
            self.client.allowance.check(quota)

    async def browsed(self, items: list[Item]) -> None:
        """As `room_to_show`, for messages that no consumer has counted against the quota."""
        self.check_quota(CONSUME_QUOTA)
        self.client.charge(CONSUME_QUOTA, sum(item.envelope.size for item in items))
        await self.room_to_show(items)

    async def streamed(self, size: int) -> None:
        """Count what a stream has sent against the quota, and wait until it may send more."""
        while self.client.allowance and (ms := self.client.allowance.charge(CONSUME_QUOTA, size)):
            await asyncio.sleep(min(ms, RECHECK_MS) / SECOND)
            self.check_welcome()
            size = 0

    async def room_to_show(self, items: Iterable[Item]) -> None:
        """Wait until large messages may be put in an answer. Await nothing else before that."""
        memory = self.node.memory
        if memory.output_full and sum(item.envelope.size for item in items) >= SHARED_BYTES:
            await output_room(memory)
            self.check_welcome()

    async def durable(self) -> None:
        """Wait until all that the request has changed, or has seen, is on disk."""
        for client in self._entered.values():
            await self.task(tasks.committed(client.journal))
            self._check_store()  # a journal that failed to seal has no commit to wait for
            home = client.namespace.home
            if home and home.definitions != self._definitions.get(client.namespace.name, 0):
                await self.succeed(home.when_defined)

    async def catch_up(self, topic_name: str | None) -> None:
        """Wait until one spread topic, or all, show what has been acknowledged on other shards."""
        namespace = self.client.namespace
        home, topic = namespace.home, namespace.topics.get(topic_name or "")
        if home is not None and (topic is not None or topic_name is None):
            await self.wait(partial(home.refresh, topic))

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
        for name in self._entered:
            if not self.user.may_enter(name):
                text = f"user {self.user.name!r} may no longer enter this namespace"
                raise self.denied(text, "enter", NAMESPACE_KIND, name)

    def denied(self, text: str, action: str, kind: str, name: str = "") -> Denied:
        """Audit a refusal, and return the error to raise."""
        return self.user.denied(text, action, kind, name, protocol=HTTP, host=self.host)

    def _closings(self) -> list[Watchers]:
        return [client.journal.close_watchers for client in self._entered.values()]

    def _check_store(self) -> None:
        for name, client in self._entered.items():
            if client.journal.closed:
                raise Unavailable(f"namespace {name!r} stopped; a change may or may not be stored")
