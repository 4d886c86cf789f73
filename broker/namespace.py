"""A namespace: one shard of the store, and everything that lives in it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Final

from broker import keys
from broker.access.user import User
from broker.client import Client, Traffic
from broker.clock import Clock
from broker.delivery.delays import SCRATCH_KIND
from broker.delivery.receivers import Receivers
from broker.errors import BrokerError, Busy, LimitReached
from broker.formats import check_format
from broker.groups.registry import OffsetGroups
from broker.journal import Journal
from broker.log import Log
from broker.queues.registry import Queues
from broker.queues.streams import Streams
from broker.quotas import Limits, Quotas
from broker.routing.exchanges import Exchanges
from broker.routing.mesh import PROTOCOLS
from broker.routing.router import Router
from broker.sessions.registry import Sessions
from broker.shared_groups.registry import SharedGroups
from broker.store.changes import DeleteLog
from broker.store.interface import Shard, Span
from broker.throttle import Throttle
from broker.topics.registry import Topics

if TYPE_CHECKING:
    from broker.node import Node

RUNNING_KEY: Final = keys.key("running")  # left behind by a crash
IDS_KEY: Final = keys.key("ids")
# Ids are reserved so many at a time, so that making a transient queue seldom needs a commit.
ID_BLOCK: Final = 1 << 14
# A log's id is its owner's, then so many bits for the partition or the priority.
INDEX_BITS: Final = 20
# However short memory is, a namespace may have so many things of each kind.
LEAST_ENTITIES: Final = 1000


class Namespace:
    def __init__(
        self, node: Node, name: str, shard: str, limits: Limits, opened: Shard, clock: Clock
    ) -> None:
        self.node = node
        self.name = name
        self.shard = shard
        self.settings = node.settings
        self.clock = clock
        self.cache = node.cache
        self.memory = node.memory
        self.pager = node.pager
        self.journal = Journal(opened, clock, lambda error: node.failed(self, error))
        self.throttle = Throttle(self.journal)
        self.quotas = Quotas(name, limits, clock)
        self.clients: dict[int, Client] = {}
        self.refusal = ""  # why nothing more can be stored, if so
        self.crashed = False
        self.closing = False

        self.traffic = {protocol: Traffic() for protocol in PROTOCOLS}
        self.discards: Counter[str] = Counter()  # messages lost or skipped, by reason
        self.dead_lettered: Counter[str] = Counter()
        self.unrouted = 0

        self._spans: dict[int, Span] = {}
        self._next_id = self._reserved = 2
        self.router = Router(self)
        self.queues = Queues(self)
        self.streams = Streams(self)
        self.topics = Topics(self)
        self.exchanges = Exchanges(self)
        self.shared_groups = SharedGroups(self)
        self.groups = OffsetGroups(self)
        self.sessions = Sessions(self)
        self.receivers = Receivers(self)

    def load(self) -> Iterator[None]:
        """Yields between short steps. Its clock must run nothing until all of them are done."""
        journal = self.journal
        check_format(journal, f"namespace {self.name!r}")
        self.crashed = journal.get(RUNNING_KEY) is not None
        journal.put(RUNNING_KEY, b"1")
        journal.erase(keys.under(SCRATCH_KIND))
        reserved = journal.get(IDS_KEY)
        if reserved is not None:
            self._next_id = self._reserved = keys.unpack(reserved, int)
        self._spans = journal.shard.logs()
        for id in self._spans:
            if id >> INDEX_BITS & 1:
                journal.change(DeleteLog(id))
        yield from self.queues.load()
        yield from self.sessions.load()
        self.streams.load()
        yield from self.topics.load()
        yield from self.exchanges.load()
        self.shared_groups.load()
        yield
        self.groups.load()
        self._spans = {}

    def new_id(self, durable: bool) -> int:
        """An id that is never used again. Odd ones own logs that end with the process."""
        if self._next_id == self._reserved:
            self._reserved += ID_BLOCK
            self.journal.put(IDS_KEY, keys.pack(self._reserved))
        self._next_id += 2
        return self._next_id - 2 + (not durable)

    def has_log(self, owner: int, index: int) -> bool:
        """While loading: whether the store has this log."""
        return (owner << INDEX_BITS | index) in self._spans

    def open_log(self, owner: int, index: int, cached: bool) -> Log:
        id = owner << INDEX_BITS | index
        return Log(id, self.journal, self._spans.get(id), self.cache if cached else None)

    def author(self, name: str) -> User:
        """The user that a stored name stands for. What was made while open has every right."""
        users = self.node.users
        user = users.by_name.get(name) if name else users.anonymous
        return user if user and (user.admin or user.namespace == self.name) else users.nobody

    def caller(self, protocol: str, user: User) -> Client:
        """A client with no connection, such as a REST request or a will."""
        return Client(self, protocol, user)

    def check_room(self, kind: str, count: int) -> None:
        """Refuse to come to hold so many of one kind of thing, each of which takes memory."""
        limit = self.settings.max_entities
        if count > limit:
            text = f"{count} {kind} in namespace {self.name!r} are over {limit} (max_entities)"
            raise LimitReached(text, "quota", "max_entities")
        if count > LEAST_ENTITIES and self.memory.exhausted:
            raise Busy("max_memory_bytes", f"it has no memory for more {kind}")

    def stored_bytes(self) -> int:
        queues = self.queues.by_id.values()
        return (
            sum(partition.log.size for topic in self.topics for partition in topic.partitions)
            + sum(cursor.log.size for queue in queues for cursor in queue.cursors)
            + sum(queue.delays.size for queue in queues if queue.delays is not None)
            + self.sessions.census.stored_bytes()
        )

    def set_refusal(self, reason: str) -> None:
        if reason != self.refusal:
            self.refusal = reason
            for client in list(self.clients.values()):
                if client.on_refusal is not None:
                    client.on_refusal()

    def close(self, why: BrokerError, done: Callable[[], None]) -> None:
        """Send every client away, and stop once what that changes is durable."""

        def finish() -> None:
            self.abandon(why)
            done()

        self._drop_clients(why)
        self.journal.delete(RUNNING_KEY)
        self.journal.when_durable(finish)

    def abandon(self, why: BrokerError) -> None:
        """Stop at once, writing nothing more."""
        self.journal.close()
        self._drop_clients(why)
        self.receivers.close()
        self.sessions.close()
        self.groups.close()
        self.shared_groups.close()
        self.exchanges.close()
        self.topics.close()
        self.queues.close()

    def _drop_clients(self, why: BrokerError) -> None:
        self.closing = True
        for client in list(self.clients.values()):
            if client.drop is not None:
                client.drop(why)
            client.close()
