"""A dry run: the import itself, into a copy of the definitions that lives only in memory."""

import logging
from collections import deque
from collections.abc import Callable
from contextvars import ContextVar
from typing import Final, TypeVar

from broker.access import User
from broker.errors import BrokerError, Unavailable
from broker.messages import HTTP
from broker.node import Client, Node
from broker.store import MemoryStore
from protocols.http.call import Call
from protocols.http.declarations import NamespaceFields, shared_fields
from protocols.http.definitions.document import CONTENT_SECTIONS, Definitions
from protocols.http.definitions.export import export_contents
from protocols.http.definitions.importer import Importer
from protocols.http.definitions.report import Report
from protocols.http.waiting import Ask

T = TypeVar("T")

# Nothing that happens to a copy belongs in the audit log.
_in_copy: Final = ContextVar("in_copy", default=False)
logging.getLogger("triwire.audit").addFilter(lambda _: not _in_copy.get())


class _StoppedClock:
    """Its time never moves, and its deferred work waits until `_Copy` runs it."""

    def __init__(self, now: int) -> None:
        self.deferred: deque[Callable[[], None]] = deque()
        self.slow: deque[tuple[Callable[[], object], Callable[..., None]]] = deque()
        self._now = now

    def now(self) -> int:
        return self._now

    def soon(self, action: Callable[[], None]) -> None:
        self.deferred.append(action)

    def after(self, delay_ms: int, action: Callable[[], None]) -> "_StoppedClock":
        return self

    def cancel(self) -> None:
        """It is also the handle of its timers, which never run."""

    def run_in_executor(self, work: Callable[[], T], done: Callable[[T], None]) -> None:
        self.slow.append((work, done))


class _Copy:
    """A node with no sockets and no messages, as the `Target` of an import."""

    def __init__(self, call: Call) -> None:
        self._call = call
        self._clock = _StoppedClock(call.node.clock.now())
        store = MemoryStore(self._clock.soon)
        self.node = Node(call.node.settings, self._clock, store, resident_bytes=lambda: 0)
        self.user: User = self.node.users.anonymous
        self.namespace = call.namespace

    def enter(self, namespace: str) -> Client:
        return self.node.enter(self.user, namespace).caller(HTTP, self.user)

    async def pace(self) -> None:
        await self._call.pace()

    async def succeed(self, ask: Ask[BrokerError | None]) -> None:
        outcomes: list[BrokerError | None] = []
        ask(outcomes.append)
        while self._clock.deferred or self._clock.slow:
            if self._clock.deferred:
                self._clock.deferred.popleft()()
                await self.pace()
            else:
                work, done = self._clock.slow.popleft()
                done(await self._in_executor(work))
        if error := outcomes[0] if outcomes else Unavailable("the dry run could not go on"):
            raise error

    async def fill(self, file: Definitions) -> None:
        """Copy what the file could meet: the contents that it names, namespaces and users."""
        real, users = self._call.node, self.node.users
        named = {
            record.vhost or self.namespace
            for section in CONTENT_SECTIONS
            for record in getattr(file, section)
        }
        # Users may have rights anywhere. Otherwise a run for each vhost would copy them all.
        of_users = file.users or file.permissions or file.topic_permissions or file.roles
        wanted = named | {each.name for each in file.vhosts}
        wanted |= {each.vhost or self.namespace for each in file.parameters}
        for record in [each for each in real.known.values() if of_users or each.name in wanted]:
            details = shared_fields(record, NamespaceFields)
            self.node.put_namespace(self.user, record.name, record.limits, **details)
            await self.pace()
        await self.succeed(self.node.after_catalogue)
        contents = Definitions()
        for name in named & real.namespaces.keys():
            await export_contents(self._call, contents, self._call.enter(name).namespace)
        await Importer(self, contents).run()
        users.roles.by_name = dict(real.users.roles.by_name)
        if of_users:
            for account in list(real.users.accounts.values()):
                users.save(account)
                await self.pace()
        users.open = real.users.open
        self.user = users.by_name.get(self._call.user.name, self.user)
        self.user = self.user if self.user.admin else users.anonymous

    async def empty(self) -> None:
        """Delete what it holds, since the collector is slow to find cycles that have lasted."""
        for namespace in self.node.namespaces.values():
            client = namespace.caller(HTTP, self.node.users.anonymous)
            for queue in list(namespace.queues.by_id.values()):
                namespace.queues.remove(queue)
                await self.pace()
            for policy in namespace.policies.defined(False) + namespace.policies.defined(True):
                namespace.policies.delete(client, policy.name, policy.operator)
                await self.pace()
        await self.succeed(self.node.after_catalogue)

    def close(self) -> None:
        self.node.closing = True
        for namespace in self.node.namespaces.values():
            namespace.abandon(Unavailable("the dry run has ended"))
        self.node.catalogue.close()

    async def _in_executor(self, work: Callable[[], T]) -> T:
        return await self._call.wait(lambda done: self._call.node.clock.run_in_executor(work, done))


async def dry_run(call: Call, file: Definitions, **options: bool) -> Report:
    """The report that `Importer` would give with these options. Nothing is changed."""
    token = _in_copy.set(True)
    copy = _Copy(call)
    try:
        await copy.fill(file)
        report = await Importer(copy, file, None, **options).run()
        await copy.empty()
        return report
    finally:
        copy.close()
        _in_copy.reset(token)
